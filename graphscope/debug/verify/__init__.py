"""From a wrong output to the guilty rewrite. docs/finding-a-bug.md explains the method."""
