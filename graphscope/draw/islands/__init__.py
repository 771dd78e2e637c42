"""The islands view of a large model: how it is cut, what repeats, and each island in turn."""
