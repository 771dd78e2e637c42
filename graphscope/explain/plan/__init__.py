"""A plan of changes to the model that cure its cuts, each tried against the partitioner."""
