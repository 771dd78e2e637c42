"""The built-in passes and rules."""
