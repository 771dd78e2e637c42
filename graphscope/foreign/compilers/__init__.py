"""One small adapter for each compiler. Their methods run in the child process."""

from __future__ import annotations

from graphscope.foreign.compilers.base import Compiler
from graphscope.foreign.compilers.onnxoptimizer import OnnxOptimizer
from graphscope.foreign.compilers.onnxruntime import OnnxRuntime
from graphscope.foreign.compilers.onnxscript import OnnxScript
from graphscope.foreign.compilers.opencv import OpenCV
from graphscope.foreign.compilers.openvino import OpenVINO

COMPILERS: dict[str, Compiler] = {
    each.name: each for each in (OnnxRuntime(), OpenVINO(), OnnxScript(), OnnxOptimizer(), OpenCV())
}
