"""A builder for the ONNX function that implements one of our ops. Importing it imports onnx."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import FunctionProto, NodeProto, helper, numpy_helper

from graphscope.base.errors import GraphscopeError
from graphscope.ir.graph import Graph
from graphscope.ir.records import OWN_DOMAIN, Op
from graphscope.ir.types import is_tensor, numpy_dtype
from graphscope.ops.proto import DTYPE_CODES


class FunctionBuilder:
    """Builds an ONNX function for one op, from nodes that are valid at the model's opset.

    Methods emit nodes, and return the name of the result.
    """

    def __init__(self, graph: Graph, op: Op) -> None:
        self.graph, self.op = graph, op
        self.opset = graph.opset() or 0
        self.x = graph.value(op.inputs[0])
        self.dtype = self.x.dtype or "float32"
        self.operands = ["" if value is None else f"x{n}" for n, value in enumerate(op.inputs)]
        self.nodes: list[NodeProto] = []

    def build(self, expansion: Callable[..., str]) -> FunctionProto:
        """Run `expansion` on the op's operands, and return the function, named after the kind."""
        if len(self.op.outputs) != 1 or not is_tensor(self.x.dtype):
            raise GraphscopeError(f"{self.op.name} needs one result and a tensor of known type.")
        result = expansion(self, *self.operands)
        formals = [f"x{n}" for n in range(len(self.operands))]
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_function(
            OWN_DOMAIN, self.op.kind, formals, [result], self.nodes, opsets, list(self.op.attrs)
        )

    def __call__(self, kind: str, *operands: str | float, **attrs: Any) -> str:
        """Emit one node. An operand that is a number becomes a constant."""
        inputs = [x if isinstance(x, str) else self.constant(x, self.dtype) for x in operands]
        result = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [result], **attrs))
        return result

    def constant(self, data: Any, dtype: str) -> str:
        return self("Constant", value=numpy_helper.from_array(np.array(data, numpy_dtype(dtype))))

    def in_float32(self, x: str, compute: Callable[[str], str]) -> str:
        """Emit `compute(x)`, in float32 if `x` is a 16-bit float, as the fused op does."""
        narrow = self.dtype
        if narrow not in ("float16", "bfloat16"):
            return compute(x)
        self.dtype = "float32"
        y = compute(self.cast(x, narrow, "float32"))
        self.dtype = narrow
        return self.cast(y, "float32", narrow)

    def cast(self, x: str, given: str | None, dtype: str) -> str:
        """Emit a Cast of `x` from the dtype `given` to `dtype`, unless they are the same."""
        return x if given == dtype else self("Cast", x, to=DTYPE_CODES[dtype])

    def reduce(self, kind: str, x: str, axes: Sequence[int]) -> str:
        """Emit a Reduce op that keeps the rank. Before opset 11 an axis may not be negative."""
        if not axes:  # which to ONNX would mean all of them
            return x
        if self.opset < 11 and min(axes) < 0:
            axes = [axis % self.rank() for axis in axes]
        if self.opset < (13 if kind == "ReduceSum" else 18):
            return self(kind, x, axes=axes)
        return self(kind, x, self.constant(axes, "int64"))

    def rank(self) -> int:
        """The rank of the op's first operand. Raises GraphscopeError if it is unknown."""
        if self.x.shape is None:
            raise GraphscopeError(f"{self.op.name} needs an operand of known rank.")
        return len(self.x.shape)

    def where(self, condition: str, a: str | float, b: str | float) -> str:
        """Emit Where; before opset 9, a weighted sum, which makes a NaN of an infinity."""
        if self.opset >= 9:
            return self("Where", condition, a, b)
        weight = self.cast(condition, "bool", self.dtype)
        return self("Add", self("Mul", weight, a), self("Mul", self("Sub", 1, weight), b))

    def round(self, x: str) -> str:
        """Emit rounding to the nearest integer, with halves going to even."""
        if self.opset >= 11:
            return self("Round", x)
        # Over 0.5 the ceiling steps up, and from 1.5 the floor does; this repeats every 2.
        half = self("Mul", x, 0.5)
        floor, ceiling = self("Add", half, 0.25), self("Sub", half, 0.25)
        return self("Add", self("Floor", floor), self("Ceil", ceiling))
