"""`run`: the summary of a model's outputs, and the cost of each island."""
