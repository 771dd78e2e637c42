"""A few lines of shorthand for writing small networks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

OPSET = 17


class Network:
    """Each op's result has the op's name."""

    def __init__(self, name: str, seed: int) -> None:
        self._name = name
        self._random = np.random.RandomState(seed)  # numpy promises never to change this stream
        self._nodes: list[NodeProto] = []
        self._weights: list[TensorProto] = []

    def op(self, kind: str, name: str, *inputs: str, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def layer(self, kind: str, name: str, *inputs: str, **attributes: Any) -> str:
        """An op of graphscope's own domain."""
        return self.op(kind, name, *inputs, domain="graphscope", **attributes)

    def constant(self, name: str, data: ArrayLike) -> str:
        self._weights.append(numpy_helper.from_array(np.asarray(data), name))
        return name

    def weight(self, name: str, *shape: int, gain: float = 1) -> str:
        spread = math.sqrt(2 / math.prod(shape[1:])) if len(shape) > 1 else 0.1
        return self.constant(name, self._random.normal(0, gain * spread, shape).astype(np.float32))

    def conv(
        self,
        name: str,
        x: str,
        channels: tuple[int, int],
        size: int,
        stride: int = 1,
        group: int = 1,
    ) -> str:
        w = self.weight(f"{name}_w", channels[1], channels[0] // group, size, size)
        window = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [stride] * 2}
        return self.op("Conv", name, x, w, group=group if group > 1 else None, **window)

    def batch_norm(self, name: str, x: str, channels: int) -> str:
        ranges = {"scale": (0.5, 1.5), "shift": (-0.2, 0.2), "mean": (-0.2, 0.2), "var": (0.5, 1.5)}
        statistics = [
            self.constant(
                f"{name}_{role}", self._random.uniform(*span, channels).astype(np.float32)
            )
            for role, span in ranges.items()
        ]
        return self.op("BatchNormalization", name, x, *statistics)

    def max_pool(self, name: str, x: str, stride: int = 1) -> str:
        return self.op("MaxPool", name, x, kernel_shape=[3, 3], pads=[1] * 4, strides=[stride] * 2)

    def model(
        self, inputs: dict[str, Sequence[int]], outputs: dict[str, Sequence[int]]
    ) -> ModelProto:
        ins, outs = (
            [
                helper.make_tensor_value_info(n, TensorProto.FLOAT, shape)
                for n, shape in side.items()
            ]
            for side in (inputs, outputs)
        )
        graph = helper.make_graph(self._nodes, self._name, ins, outs, self._weights)
        domains = {node.domain: 1 for node in self._nodes} | {"": OPSET}
        opsets = [helper.make_opsetid(*each) for each in domains.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)
