"""The trace file: writing it, reading it, and validating what was read."""
