"""What opens over the panes: pages to read, and lists to pick from."""
