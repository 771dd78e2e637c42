"""The graph: frozen records in tables, and the views derived from them."""
