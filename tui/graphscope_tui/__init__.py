"""The terminal user interface. Nothing in this package is public."""
