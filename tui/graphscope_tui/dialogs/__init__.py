"""What opens over the panes: sheets to read, and lists to pick from."""
