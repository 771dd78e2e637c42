"""`report`: a model's answers, graph and steps as one file that opens anywhere."""
