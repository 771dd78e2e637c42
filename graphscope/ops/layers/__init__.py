"""Layers of Caffe and OpenVINO that ONNX lacks, as ops of the `graphscope` domain."""

# Importing a module registers its layers.
# ruff: noqa: F401
from graphscope.ops.layers import ctc, detection, norms, priors, proposal, quantize, roi, yolo
from graphscope.ops.layers.base import LAYERS as LAYERS
