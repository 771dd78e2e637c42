"""The TUI's state with no UI: the cursor, breakpoints, and work in child processes."""
