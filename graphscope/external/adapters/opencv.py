"""The adapter for OpenCV's dnn module."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from graphscope.external.adapters.base import Arrays, CompilerAdapter, PassFailed
from graphscope.external.events import Snapshot

FUSION = "layer fusion"


class OpenCV(CompilerAdapter):
    """Traces OpenCV's dnn module, which shows only two states: unfused and fused."""

    name, requirement = "opencv", "opencv-python-headless>=4.14,<5"
    tested_version, has_kernels, keeps_types = "4.14", True, False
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

    def switches(self, model: str | None) -> dict[str, list[str]]:
        return {FUSION: []}

    def run(self, model: str, feeds: Arrays, outputs: Sequence[str], off: Sequence[str]) -> Arrays:
        import cv2

        net = cv2.dnn.readNetFromONNX(model)
        net.enableFusion(FUSION not in off)
        for name, array in feeds.items():
            net.setInput(array, name)
        return dict(zip(outputs, net.forward(list(outputs)), strict=True))

    def events(self, model: str, folder: str) -> Iterator[Snapshot]:
        import cv2

        shapes = _input_shapes(model)
        for n, name in enumerate(("", FUSION)):
            try:
                net = cv2.dnn.readNetFromONNX(model)
                net.enableFusion(bool(name))
                for key, shape in shapes.items():
                    net.setInput(np.zeros(shape, np.float32), key)
                text = net.dump()
            except cv2.error as error:
                cause = " ".join(str(error).rpartition("error: ")[2].replace("> ", "").split())
                raise PassFailed(name or "loading", cause) from None
            (path := Path(folder, f"{n}.dot")).write_text(text, "utf-8")
            yield Snapshot(name, str(path))


def _input_shapes(model: str) -> dict[str, list[int]]:
    """The shape of each input, with dynamic dimensions as 1; OpenCV fuses only with inputs set."""
    import onnx

    graph = onnx.load(model, load_external_data=False).graph
    given = {tensor.name for tensor in graph.initializer}
    fed = (each for each in graph.input if each.name not in given)
    return {x.name: [max(dim.dim_value, 1) for dim in x.type.tensor_type.shape.dim] for x in fed}
