"""PyTorch's graphs: exported programs, and what torch notes on a node of its origin."""
