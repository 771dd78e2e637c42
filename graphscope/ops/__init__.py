"""What ops mean: their schemas, the types of their results, and their kernels."""
