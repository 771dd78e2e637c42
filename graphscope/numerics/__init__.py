"""Probing tensors, and measuring how far two of them differ."""
