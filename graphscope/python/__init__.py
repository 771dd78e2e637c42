"""The verbs as Python functions, and how their results show in a notebook."""
