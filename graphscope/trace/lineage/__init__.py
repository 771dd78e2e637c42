"""Where an op came from, and what became of it."""
