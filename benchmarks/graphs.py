"""Synthetic models of any size. `npu` takes their Add and Relu, and not their Transpose."""

import random
from collections.abc import Callable, Sequence

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

Node = tuple[str, Sequence[int]]  # a kind, and its operands by number; 0 is the input


def chain(size: int) -> list[Node]:
    return [("Transpose" if n % 10 == 9 else "Relu", [n]) for n in range(size)]


def residual_blocks(size: int) -> list[Node]:
    """Blocks of five, every other one with a host op that its skip goes round."""
    nodes: list[Node] = []
    for n in range(size):
        kind = "Transpose" if n % 10 == 2 else "Relu"
        nodes.append(("Add", [n, n - 4]) if n % 5 == 4 else (kind, [n]))
    return nodes


def nested_skips(size: int) -> list[Node]:
    """As in a U-Net: the second half reads its mirror image in the first."""
    return _with_skips(size, lambda n: size - n if 2 * n > size else n - 1)


def one_long_source(size: int) -> list[Node]:
    """As with a transformer's mask: an early value is read all the way down."""
    return _with_skips(size, lambda n: 1)


def random_skips(size: int) -> list[Node]:
    """The worst case that we know: each skip starts anywhere before it."""
    return _with_skips(size, random.Random(0).randrange)


def _with_skips(size: int, start: Callable[[int], int]) -> list[Node]:
    """A chain in which every fourth op also reads an earlier value."""
    nodes = enumerate(chain(size))
    return [("Add", [n, start(n)]) if n % 4 == 3 else node for n, node in nodes]


SHAPES: dict[str, Callable[[int], list[Node]]] = {
    "chain": chain,
    "residual blocks": residual_blocks,
    "long skips, nested": nested_skips,
    "long skips, from one op": one_long_source,
    "long skips, at random": random_skips,
}


def as_model(nodes: Sequence[Node]) -> ModelProto:
    protos = [
        helper.make_node(kind, [f"v{k}" for k in operands], [f"v{n}"])
        for n, (kind, operands) in enumerate(nodes, start=1)
    ]
    ends = [
        [helper.make_tensor_value_info(f"v{n}", TensorProto.FLOAT, [8, 8])] for n in (0, len(nodes))
    ]
    graph = helper.make_graph(protos, "synthetic", *ends)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def wide_concat(size: int) -> ModelProto:
    """A Concat of an input and of `size` ops that can be folded."""
    nodes = [helper.make_node("Neg", [f"w{n}"], [f"c{n}"]) for n in range(size)]
    nodes.append(helper.make_node("Concat", ["x", *(f"c{n}" for n in range(size))], ["y"], axis=0))
    weights = [helper.make_tensor(f"w{n}", TensorProto.FLOAT, [1], [n]) for n in range(size)]
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [length])
        for name, length in (("x", 1), ("y", size + 1))
    )
    graph = helper.make_graph(nodes, "wide", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def conv_blocks(size: int) -> ModelProto:
    """Conv, BatchNormalization and Relu in turn, which every compiler fuses."""
    random, nodes, weights = np.random.default_rng(0), [], []
    for n in range(size):
        kind = ("Conv", "BatchNormalization", "Relu")[n % 3]
        shapes = {"Conv": [(4, 4, 1, 1)], "BatchNormalization": [(4,)] * 4}.get(kind, [])
        arrays = [random.uniform(0.2, 0.6, shape).astype("f") for shape in shapes]
        own = [numpy_helper.from_array(each, f"w{n}_{k}") for k, each in enumerate(arrays)]
        operands = [f"v{n}", *(each.name for each in own)]
        nodes.append(helper.make_node(kind, operands, [f"v{n + 1}"], f"n{n}"))
        weights += own
    ends = (
        [helper.make_tensor_value_info(f"v{n}", TensorProto.FLOAT, [1, 4, 8, 8])] for n in (0, size)
    )
    graph = helper.make_graph(nodes, "convs", *ends, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
