"""Synthetic models of any size. `npu` takes their Add and Relu, and not their Transpose."""

import random
from collections.abc import Callable, Sequence

from onnx import ModelProto, TensorProto, helper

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


def long_skips(size: int) -> list[Node]:
    """Every fourth op also reads a value from anywhere before it."""
    rng = random.Random(0)
    return [
        ("Add", [n, rng.randrange(n)]) if n % 4 == 3 else node for n, node in enumerate(chain(size))
    ]


SHAPES: dict[str, Callable[[int], list[Node]]] = {
    "chain": chain,
    "residual blocks": residual_blocks,
    "long skips": long_skips,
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
