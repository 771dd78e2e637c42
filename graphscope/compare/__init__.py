"""`diff A B`: comparing two graphs, or the decisions of two traces."""
