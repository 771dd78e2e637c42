"""The answers of `why`, as pages and as JSON."""
