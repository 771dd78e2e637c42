"""`diff A B`: matching two graphs, or the decisions of two traces."""
