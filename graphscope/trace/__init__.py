"""A compilation as data: the first graph plus steps, in memory and in a file."""
