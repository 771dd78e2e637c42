"""Answers to "why", worked out from a trace."""
