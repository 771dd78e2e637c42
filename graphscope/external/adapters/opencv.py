"""OpenCV's dnn module, which has two states: unfused and fused."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphscope.external.adapters.base import Compiler, PassFailed, Snapshot

FUSION = "layer fusion"


class OpenCV(Compiler):
    name, requirement = "opencv", "opencv-python-headless>=4.14,<5"
    tested, has_kernels, keeps_types = "4.14", True, False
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

    def run(
        self, model: str, feeds: Mapping[str, Any], outputs: Sequence[str], disabled: Sequence[str]
    ) -> dict[str, Any]:
        import cv2

        net = cv2.dnn.readNetFromONNX(model)
        net.enableFusion(FUSION not in disabled)
        for name, array in feeds.items():
            net.setInput(array, name)
        return dict(zip(outputs, net.forward(list(outputs)), strict=True))

    def snapshots(self, model: str, folder: str) -> Iterator[Snapshot]:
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
                said = " ".join(str(error).rpartition("error: ")[2].replace("> ", "").split())
                raise PassFailed(name or "loading", said) from None
            (path := Path(folder, f"{n}.dot")).write_text(text, "utf-8")
            yield Snapshot(name, str(path))


def _input_shapes(model: str) -> dict[str, list[int]]:
    """It fuses only once it has inputs. A free size is taken as 1."""
    import onnx

    graph = onnx.load(model, load_external_data=False).graph
    given = {tensor.name for tensor in graph.initializer}
    fed = (each for each in graph.input if each.name not in given)
    return {x.name: [max(dim.dim_value, 1) for dim in x.type.tensor_type.shape.dim] for x in fed}
