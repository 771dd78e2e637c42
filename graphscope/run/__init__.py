"""`run`: the summary of a model's outputs, and the cost of each op, module and island."""
