"""Whether an op is safe and cheap enough to compute at compile time."""
