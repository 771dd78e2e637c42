"""Where to draw it: boxes and wires placed on a grid of cells."""
