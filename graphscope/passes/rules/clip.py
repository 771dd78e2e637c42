"""The rule that merges two clamps in a row into one Clip."""

from __future__ import annotations

import math

import numpy as np

from graphscope.ir.records import Op, Value
from graphscope.ir.steps import Refusal
from graphscope.ir.types import numpy_dtype
from graphscope.ops.kernels.table import dtype_limits
from graphscope.ops.operands import clip_bounds
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.guards import require_dtype, require_sole_reader, scalar_value
from graphscope.rewrite.matcher import Match
from graphscope.rewrite.pattern import ConstPattern, EitherPattern, P, Pattern
from graphscope.rewrite.rules import rule


def _clamp(operand: Pattern, name: str) -> EitherPattern:
    """Make a pattern for a Relu, Clip, Min or Max of `operand` with constant bounds."""
    bounds = (P.optional(P.const(f"{name}_{end}")) for end in ("min", "max"))
    return P.either(
        P.op(("Relu", "Clip"), operand, *bounds, name=name),
        P.op(("Min", "Max"), operand, ConstPattern(f"{name}_bound", quiet=True), name=name),
    )


@rule("relu-clip", _clamp(_clamp("x", "inner"), "outer"))
def relu_clip(m: Match, b: Builder) -> Value | Refusal:
    """Any two of Relu, Clip, Min and Max with constant bounds → one Clip"""
    inner, outer = m.op("inner"), m.root
    require_sole_reader(m, "inner")
    if inner.kind == outer.kind == "Relu":
        return m["inner"]
    # Only a Clip in the model shows that runtimes have one for this type.
    any_type = "Clip" in (inner.kind, outer.kind) and m["x"].dtype
    dtype = require_dtype(m["x"], [any_type or "float32"], "Clip")
    first, (floor, ceiling) = _bounds(m, inner, "inner"), _bounds(m, outer, "outer")
    if any(map(math.isnan, (*first, floor, ceiling))):
        return Refusal("not-finite", "a bound is NaN")
    low, high = (min(max(bound, floor), ceiling) for bound in first)
    name = f"{inner.name}_clip"
    if (m.graph.opset() or 0) < 11:
        return b.op("Clip", m["x"], name=name, min=float(low), max=float(high))
    operands = (
        None if bound == default else b.const(np.array(bound, numpy_dtype(dtype)), f"{name}_{end}")
        for bound, default, end in zip(
            (low, high), dtype_limits(numpy_dtype(dtype)), ("min", "max"), strict=True
        )
    )
    return b.op("Clip", m["x"], *operands, name=name)


def _bounds(m: Match, op: Op, name: str) -> tuple[float, float]:
    """Return the lower and upper bounds of the clamp that was matched as `name`."""
    if op.kind == "Clip":
        return clip_bounds(m.graph, op)
    bound = 0 if op.kind == "Relu" else scalar_value(m, f"{name}_bound", m["x"])
    return (-math.inf, bound) if op.kind == "Min" else (bound, math.inf)
