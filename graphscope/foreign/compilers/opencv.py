"""OpenCV's dnn module, which has two states: unfused and fused."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from graphscope.foreign.compilers.base import Compiler

FUSION = "layer fusion"


class OpenCV(Compiler):
    name = extra = "opencv"
    module, tested, has_kernels = "cv2", "4.14", True
    repro = """
def run(path, feeds):
    import cv2

    net = cv2.dnn.readNetFromONNX(path)
    for name, array in feeds.items():
        net.setInput(array, name)
    return {k: net.forward(k).astype(y.dtype).reshape(y.shape) for k, y in EXPECTED.items()}
"""

    def start(self) -> str:
        import cv2

        return str(cv2.__version__)

    def switches(self, model: str) -> dict[str, list[str]]:
        return {FUSION: []}

    def run(
        self, model: str, feeds: Mapping[str, Any], outputs: Sequence[str], disabled: Sequence[str]
    ) -> dict[str, Any]:
        import cv2

        net = cv2.dnn.readNetFromONNX(model)
        net.enableFusion(FUSION not in disabled)
        for name, array in feeds.items():
            net.setInput(array, name)
        return dict(zip(outputs, net.forward(list(outputs)), strict=True))
