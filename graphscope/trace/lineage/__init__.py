"""Where an op came from, and what became of it.

`op_lineage` holds the rule and the data. The other modules are queries on it.
"""
