"""`verify`: from a wrong output to its culprit, a small model and a bug report."""
