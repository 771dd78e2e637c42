"""The adapters of the external compilers that `--with` can name."""

from __future__ import annotations

from graphscope.external.adapters.base import CompilerAdapter
from graphscope.external.adapters.onnxoptimizer import OnnxOptimizer
from graphscope.external.adapters.onnxruntime import OnnxRuntime
from graphscope.external.adapters.onnxscript import OnnxScript
from graphscope.external.adapters.onnxslim import OnnxSlim
from graphscope.external.adapters.opencv import OpenCV
from graphscope.external.adapters.openvino import OpenVINO
from graphscope.external.adapters.ort_transformers import OrtTransformers

COMPILERS: dict[str, CompilerAdapter] = {
    each.name: each
    for each in (
        OnnxRuntime(),
        OpenVINO(),
        OnnxScript(),
        OnnxOptimizer(),
        OpenCV(),
        OnnxSlim(),
        OrtTransformers(),
    )
}
