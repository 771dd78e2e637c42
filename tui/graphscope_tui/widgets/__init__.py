"""The panes and bars. Each shows the session's one cursor."""
