"""Layers of Caffe and OpenVINO that ONNX lacks, as ops of our own domain."""

from __future__ import annotations

from graphscope.ops.layers.base import Layer
from graphscope.ops.layers.norms import MVN, NormalizeL2

LAYERS: dict[str, type[Layer]] = {
    layer.__name__: layer
    for layer in (
        MVN,
        NormalizeL2,
    )
}
