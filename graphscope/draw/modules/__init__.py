"""The modules view: closed modules, equal layers drawn once, and an op to a row."""
