"""Changing a graph: the editor, passes, patterns and rules."""
