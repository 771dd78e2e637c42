"""Pages as data, and their renderers."""
