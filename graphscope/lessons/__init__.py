"""Interactive lessons: TOML files whose pages are played on real compilations."""
