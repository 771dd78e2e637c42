"""The panes and bars. Each draws a Cursor, and none changes it."""
