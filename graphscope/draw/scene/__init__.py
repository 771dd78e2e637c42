"""What to draw: a graph as boxes and wires."""
