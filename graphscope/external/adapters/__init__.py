"""One small adapter for each compiler. Their methods run in the child process."""

from __future__ import annotations

from graphscope.external.adapters.base import Compiler
from graphscope.external.adapters.onnxoptimizer import OnnxOptimizer
from graphscope.external.adapters.onnxruntime import OnnxRuntime
from graphscope.external.adapters.onnxscript import OnnxScript
from graphscope.external.adapters.opencv import OpenCV
from graphscope.external.adapters.openvino import OpenVINO

COMPILERS: dict[str, Compiler] = {
    each.name: each for each in (OnnxRuntime(), OpenVINO(), OnnxScript(), OnnxOptimizer(), OpenCV())
}
