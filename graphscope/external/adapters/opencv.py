"""The adapter for OpenCV's dnn module."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphscope.external.adapters import base
from graphscope.external.adapters.base import (
    Arrays,
    CompilerAdapter,
    LoadedModel,
    PassFailed,
    Settings,
)
from graphscope.external.events import Snapshot
from graphscope.ir.binding import LARGER_SIZES, SizeBinding, named_dims
from graphscope.ir.types import Shape

FUSION = "layer fusion"


class OpenCV(CompilerAdapter):
    """Traces OpenCV's dnn module, which shows only two states: unfused and fused."""

    name, requirement = "opencv", "opencv-python-headless>=4.14,<5"
    tested_version, has_kernels, keeps_types = "4.14", True, False

    def start(self) -> str:
        import cv2

        return str(cv2.__version__)

    def switches(self, model: str | None) -> dict[str, list[str]]:
        return {FUSION: []}

    def compile(self, model: str, off: Sequence[str], options: Settings) -> LoadedModel:
        net, names = _read_net(model, options, fused=FUSION not in off), _input_shapes(model)

        def run(feeds: Arrays, outputs: Sequence[str]) -> Arrays:
            for name, array in feeds.items():
                net.setInput(array, name)
            return dict(zip(outputs, net.forward(list(outputs)), strict=True))

        return LoadedModel(run, optional=names)

    def cures(self, culprits: Collection[str]) -> Sequence[Settings]:
        return [{"winograd": "False"}]

    def python_for(self, off: Sequence[str], options: Settings) -> list[str]:
        settings = base.typed_options(options) | ({"fusion": False} if off else {})
        return [f"net.enable{key.title()}({value!r})" for key, value in settings.items()]

    def repro(self) -> str:
        return base.repro_function(
            "import cv2",
            "",
            "net = cv2.dnn.readNetFromONNX(path)",
            *self.python_for((), self.options),
            "",
            "def run(feeds):",
            "    for name, array in feeds.items():",
            "        net.setInput(array, name)",
            "    results = {k: net.forward(k).astype(y.dtype) for k, y in EXPECTED.items()}",
            "    fitting = (k for k, y in results.items() if y.size == EXPECTED[k].size)",
            "    return results | {k: results[k].reshape(EXPECTED[k].shape) for k in fitting}",
            "",
            "return run",
        )

    def events(self, model: str, folder: str) -> Iterator[Snapshot]:
        for n, name in enumerate(("", FUSION)):
            self.announce(name)
            (path := Path(folder, f"{n}.dot")).write_text(self._dump(model, name), "utf-8")
            yield Snapshot(name, str(path))

    def _dump(self, model: str, pass_name: str) -> str:
        """The net as DOT, at the first sizes that it takes: OpenCV fuses only with inputs set."""
        import cv2

        declared, causes = _input_shapes(model), []
        for size in (0, *LARGER_SIZES):
            binding = SizeBinding.of(declared, other=size)
            try:
                net = _read_net(model, self.options, fused=bool(pass_name))
                for key, shape in declared.items():
                    sizes = [binding.size_of(dim) or 1 for dim in named_dims(key, shape)]
                    net.setInput(np.zeros(sizes, np.float32), key)
                return str(net.dump())
            except cv2.error as error:
                causes.append(
                    " ".join(str(error).rpartition("error: ")[2].replace("> ", "").split())
                )
        raise PassFailed(pass_name or "loading", causes[0])


def _read_net(model: str, options: Settings, *, fused: bool) -> Any:
    """Read a model into a net with these settings."""
    import cv2

    settings = base.typed_options(options, ["fusion", "winograd"])
    net = cv2.dnn.readNetFromONNX(model)
    net.enableFusion(fused and settings.get("fusion", True))
    net.enableWinograd(settings.get("winograd", True))
    return net


def _input_shapes(model: str) -> dict[str, Shape]:
    """The declared shape of each input that is read. OpenCV drops the others."""
    import onnx

    graph = onnx.load(model, load_external_data=False).graph
    read = {name for node in graph.node for name in node.input} | {y.name for y in graph.output}
    read -= {tensor.name for tensor in graph.initializer}
    return {
        x.name: tuple(
            dim.dim_value or dim.dim_param or None for dim in x.type.tensor_type.shape.dim
        )
        for x in graph.input
        if x.name in read
    }
