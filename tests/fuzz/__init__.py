"""Random models shaped like the rules' patterns, compared with unoptimised ONNX Runtime."""
