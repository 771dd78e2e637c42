"""ONNX Runtime's execution providers as partitioners: asked in a child, or read from a log."""
