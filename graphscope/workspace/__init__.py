"""What the command line and the TUI share: opening sources, recording, and a place in a trace."""
