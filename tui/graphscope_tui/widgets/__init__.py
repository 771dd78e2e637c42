"""The panes and bars, each a view of the one Cursor."""
