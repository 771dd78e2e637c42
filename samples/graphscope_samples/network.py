"""A shorthand for building small ONNX models with seeded weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

OPSET = 17


class Network:
    """Builds an ONNX graph op by op. Each op has one result, which takes the op's name."""

    def __init__(self, name: str, seed: int) -> None:
        self._name = name
        self._random = np.random.RandomState(seed)  # numpy promises never to change this stream
        self._nodes: list[NodeProto] = []
        self._weights: list[TensorProto] = []

    def op(self, kind: str, name: str, *inputs: str, **attributes: Any) -> str:
        """Add an ONNX op, and return its result's name."""
        self._nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def layer(self, kind: str, name: str, *inputs: str, **attributes: Any) -> str:
        """Add an op of graphscope's own domain, and return its result's name."""
        return self.op(kind, name, *inputs, domain="graphscope", **attributes)

    def constant(self, name: str, data: ArrayLike) -> str:
        """Add an initializer, and return its name."""
        self._weights.append(numpy_helper.from_array(np.asarray(data), name))
        return name

    def weight(self, name: str, *shape: int, gain: float = 1) -> str:
        """Add an initializer of random, He-scaled weights, and return its name."""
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
        """Add a square, padded Conv with random weights. `channels` is (in, out)."""
        w = self.weight(f"{name}_w", channels[1], channels[0] // group, size, size)
        window = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [stride] * 2}
        return self.op("Conv", name, x, w, group=group if group > 1 else None, **window)

    def batch_norm(self, name: str, x: str, channels: int) -> str:
        """Add a BatchNormalization with random statistics."""
        ranges = {"scale": (0.5, 1.5), "shift": (-0.2, 0.2), "mean": (-0.2, 0.2), "var": (0.5, 1.5)}
        statistics = []
        for role, (low, high) in ranges.items():
            data = self._random.uniform(low, high, channels).astype(np.float32)
            statistics.append(self.constant(f"{name}_{role}", data))
        return self.op("BatchNormalization", name, x, *statistics)

    def max_pool(self, name: str, x: str, stride: int = 1) -> str:
        """Add a padded 3×3 MaxPool."""
        return self.op("MaxPool", name, x, kernel_shape=[3, 3], pads=[1] * 4, strides=[stride] * 2)

    def model(
        self, inputs: dict[str, Sequence[int]], outputs: dict[str, Sequence[int]]
    ) -> ModelProto:
        """Finish the model, given the shapes of its float inputs and outputs by name."""
        ins = [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in inputs.items()]
        outs = [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in outputs.items()]
        graph = helper.make_graph(self._nodes, self._name, ins, outs, self._weights)
        domains = {node.domain: 1 for node in self._nodes} | {"": OPSET}
        opsets = [helper.make_opsetid(*each) for each in domains.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)
