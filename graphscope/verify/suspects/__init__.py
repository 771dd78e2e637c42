"""What `verify` can question: our compiler, another one, or a second model."""
