"""An estimate of how much work an op is, by which two partitions are compared."""

from __future__ import annotations

import math

from graphscope.ir.binding import SizeBinding
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op

_READS_ALL = ("Reduce", "Global", "Arg", "TopK", "MaxPool", "AveragePool", "NonMaxSuppression")


def work_of(graph: Graph, op: Op, binding: SizeBinding) -> int:
    """The multiply-adds of a product or a convolution, or else the elements that an op handles.

    A size that is not known counts as 1.
    """

    def sizes(value: int | None) -> list[int]:
        shape = () if value is None else graph.value(value).shape or ()
        return [binding.size_of(dim) or 1 for dim in shape]

    if op.bodies:
        return sum(
            work_of(graph, each, binding)
            for each in graph.nested_nodes(op)
            if each.computes and not each.bodies
        )
    if all(value is None or graph.constant(value) for value in op.inputs):
        return 0
    operands = [sizes(value) for value in op.operands]
    written = sum(math.prod(sizes(value)) for value in op.outputs if value is not None)
    kind = op.kind.removeprefix("QLinear").removeprefix("Fused").removesuffix("Integer")
    first = operands[0] if operands else []
    second = (
        operands[3 if op.kind.startswith("QLinear") else 1]
        if operands[3 * op.kind.startswith("QLinear") or 1 :]
        else []
    )
    if kind == "Conv":
        return written * math.prod(second[1:])
    if kind == "ConvTranspose":
        return math.prod(first) * math.prod(second[1:])
    if kind in ("MatMul", "MatMulNBits", "Gemm"):
        return written * (first[0 if op.attr("transA") else -1] if first else 1)
    if kind in ("LSTM", "GRU", "RNN"):
        return math.prod(first[:2]) * sum(map(math.prod, operands[1:3]))
    if kind == "Einsum":
        terms = str(op.attr("equation")).replace(" ", "").partition("->")[0].split(",")
        pairs = (
            zip(term[::-1], shape[::-1], strict=False)
            for term, shape in zip(terms, operands, strict=False)
        )
        return max(written, math.prod(dict(pair for each in pairs for pair in each).values()))
    return max(written, math.prod(first)) if kind.startswith(_READS_ALL) else written
