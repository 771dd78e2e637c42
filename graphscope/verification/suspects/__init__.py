"""What `verify` can check: our compiler, an external one, or a second model."""
