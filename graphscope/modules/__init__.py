"""The modules of a model: which one each op is in, and which of them repeat."""
