"""`why`: the causes of a partition or of a missed rewrite, and fixes that were tried."""
