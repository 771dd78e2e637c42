"""Reading the parameters that are attributes in old opsets and operands in new ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.types import numpy_dtype
from graphscope.ops.kernels.table import dtype_limits


class NotConstant(Exception):
    """An operand that must be constant is computed at run time. `value` is its id."""

    def __init__(self, value: int) -> None:
        super().__init__(value)
        self.value = value


def attr_or_operand(graph: Graph, op: Op, name: str, position: int) -> list[Any] | None:
    """The attribute `name`, or else the constant operand at `position`, as a flat list.

    None if both are omitted. Raises NotConstant if the operand is not constant.
    """
    if name in op.attrs:
        return list(np.ravel(op.attrs[name]).tolist())
    value = op.operands[position] if position < len(op.operands) else None
    if value is None:
        return None
    tensor = graph.constant(value)
    if tensor is None:
        raise NotConstant(value)
    return list(tensor.array().ravel().tolist())


def clip_bounds(graph: Graph, op: Op) -> tuple[float, float]:
    """The lower and upper bound of a Clip, at any opset.

    An omitted bound is the dtype's finite extreme, so a Clip lets no infinity through.
    """
    dtype = graph.value(op.inputs[0]).dtype if (graph.opset() or 0) >= 11 else None
    lowest, highest = dtype_limits(numpy_dtype(dtype or "float32"))
    (low,) = attr_or_operand(graph, op, "min", 1) or [lowest]
    (high,) = attr_or_operand(graph, op, "max", 2) or [highest]
    return min(low, high), high  # crossed bounds give the upper one everywhere
