"""Ops, steps and passes in words and as JSON."""
