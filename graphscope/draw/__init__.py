"""Drawing graphs, in the terminal and through Graphviz."""
