"""What float16 or int8 did to a model: the error, its culprit and cause, and a mended model."""
