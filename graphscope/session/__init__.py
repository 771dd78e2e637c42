"""The TUI's state, without any UI: the cursor, breakpoints, and work in child processes."""
