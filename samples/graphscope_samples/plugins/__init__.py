"""Plugins with a planted bug each, for `--plugin sample:NAME` on `sample:deep`."""
