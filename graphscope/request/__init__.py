"""Sources, options and inputs, as the command line, the TUI and the API all take them."""
