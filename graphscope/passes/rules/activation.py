"""Rules that fuse the activations that exporters spell out in several ops."""

from __future__ import annotations

import math

from graphscope.ir.records import Value
from graphscope.ir.steps import Refusal
from graphscope.ops.operands import clip_bounds
from graphscope.rewrite import guards
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.matcher import Match
from graphscope.rewrite.pattern import EitherPattern, P, Pattern
from graphscope.rewrite.rules import rule


def _divided(operand: Pattern, divisor: str) -> EitherPattern:
    """Make a pattern for a division by the constant `divisor`, or a product with its inverse."""
    return P.either(
        P.op("Div", operand, P.const(divisor)), P.op("Mul", operand, P.const(f"by_{divisor}"))
    )


def _gated(gate: Pattern, divisor: str) -> EitherPattern:
    """Make a pattern for x * gate / divisor, in any order."""
    return P.either(
        _divided(P.op("Mul", "x", gate), divisor),
        P.op("Mul", _divided("x", divisor), gate),
        P.op("Mul", "x", _divided(gate, divisor)),
    )


def _gelu_of(curve: Pattern) -> EitherPattern:
    """Make a pattern for x * (curve + 1) / 2."""
    return _gated(P.op("Add", curve, P.const("one")), "two")


@rule("gelu", _gelu_of(P.op("Erf", _divided("x", "root2"))))
def gelu(m: Match, b: Builder) -> Value:
    """x * (Erf(x / √2) + 1) / 2 → Gelu(x)"""
    x = m["x"]
    guards.require_dtype(x, guards.FUSED_FLOATS, "Gelu")
    guards.require_constants(
        m, x, root2=math.sqrt(2), by_root2=math.sqrt(0.5), one=1, two=2, by_two=0.5
    )
    return b.op("Gelu", x)


_CUBE = P.either(P.op("Pow", "x", P.const("three")), P.op("Mul", "x", P.op("Mul", "x", "x")))
_CUBIC = P.op("Add", "x", P.op("Mul", _CUBE, P.const("weight")))


@rule("gelu-tanh", _gelu_of(P.op("Tanh", P.op("Mul", _CUBIC, P.const("slope")))))
def gelu_tanh(m: Match, b: Builder) -> Value:
    """x * (Tanh(√(2/π) * (x + 0.044715 x³)) + 1) / 2 → Gelu(x), approximated by tanh"""
    x, slope = m["x"], math.sqrt(2 / math.pi)
    guards.require_dtype(x, guards.FUSED_FLOATS, "Gelu")
    guards.require_constants(m, x, three=3, weight=0.044715, slope=slope, one=1, two=2, by_two=0.5)
    return b.op("Gelu", x, approximate="tanh")


_BOUNDS = (P.optional(P.const("min")), P.optional(P.const("max")))
_RELU6 = P.op("Clip", P.op("Add", "x", P.const("three")), *_BOUNDS, name="clip")


@rule(
    "hard-swish",
    P.either(P.op("Mul", "x", P.op("HardSigmoid", "x", name="gate")), _gated(_RELU6, "six")),
)
def hard_swish(m: Match, b: Builder) -> Value:
    """x * HardSigmoid(x), or x * Clip(x + 3, 0, 6) / 6 → HardSwish(x)"""
    x = m["x"]
    dtype = guards.require_dtype(x, guards.FUSED_FLOATS, "HardSwish")
    if "gate" in m:
        gate = m.op("gate")
        guards.require_close(f"the alpha of {gate.name}", gate.attr("alpha", 0.2), 1 / 6, dtype)
        guards.require_close(f"the beta of {gate.name}", gate.attr("beta", 0.5), 0.5, dtype)
    else:
        clip = m.op("clip")
        guards.require_constants(m, x, three=3, six=6, by_six=1 / 6)
        low, high = clip_bounds(m.graph, clip)
        guards.require_close(f"the lower bound of {clip.name}", low, 0, dtype)
        guards.require_close(f"the upper bound of {clip.name}", high, 6, dtype)
    return b.op("HardSwish", x)


_PEAK = P.op("ReduceMax", "x", P.optional("peak_axes"), name="peak")
_EXP = P.op("Exp", P.either(P.op("Sub", "x", _PEAK, name="shifted"), "x"), name="exp")


@rule("softmax", P.op("Div", _EXP, P.op("ReduceSum", _EXP, P.optional("axes"), name="sum")))
def softmax(m: Match, b: Builder) -> Value | Refusal:
    """Exp(x) / ReduceSum(Exp(x)) → Softmax(x), whether or not the maximum is taken off first"""
    guards.require_dtype(m["x"], guards.FLOATS, "Softmax")
    axes, rank = guards.reduced_axes(m, m.op("sum")), len(guards.known_shape(m["exp"]))
    if "peak" in m and guards.reduced_axes(m, m.op("peak")) != axes:
        return Refusal("axes", f"{m.op('peak').name} and {m.op('sum').name} reduce different axes")
    # Before opset 13, Softmax takes all the axes from `axis` on as one.
    flat = (m.graph.opset() or 0) < 13
    if axes != (list(range(axes[0], rank)) if flat else axes[:1]):
        covers = "trailing axes" if flat else "one axis"
        return Refusal("axes", f"at this opset Softmax covers {covers}, not {axes} of {rank}")
    return b.op("Softmax", m["x"], axis=axes[0])
