"""Rules that remove ops whose result equals their operand."""

from __future__ import annotations

from graphscope.ir.records import Value
from graphscope.ir.steps import Refusal
from graphscope.ir.types import format_type, static_shape
from graphscope.ops.operands import attr_or_operand
from graphscope.passes.rules.layout import permutation
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.guards import broadcasts_to, require_no_growth
from graphscope.rewrite.matcher import Match
from graphscope.rewrite.pattern import P
from graphscope.rewrite.refusals import QuietRefusal
from graphscope.rewrite.rules import rule

_NEUTRAL = {"Add": 0, "Sub": 0, "Or": 0, "Xor": 0, "Mul": 1, "Div": 1, "Pow": 1, "And": 1}
_OPTIONAL = [P.optional(f"operand{n}") for n in range(4)]
_TO_THE_END = 2**31 - 1  # exporters write this or more for "the rest of the axis"


@rule("neutral-operand", P.op(tuple(_NEUTRAL), "x", P.const("c")))
def neutral_operand(m: Match, b: Builder) -> Value | Refusal:
    """x + 0, x - 0, x * 1, x / 1, x to the power 1, and the like → x"""
    c, neutral = m.array("c"), _NEUTRAL[m.root.kind]
    if c.size and (c.flat[0] != neutral or (c != neutral).any()):
        found = f"{c.flat[0]:.7g}, not" if c.size == 1 else "not all"
        return QuietRefusal("not-neutral", f"{m['c'].name} is {found} {neutral}")
    require_no_growth(m["c"], m["x"])
    return m["x"]


@rule("neutral-dropout", P.op("Dropout", "x", *_OPTIONAL[:2]))
def neutral_dropout(m: Match, b: Builder) -> Value | Refusal:
    """Dropout(x) → x, outside training"""
    if any(attr_or_operand(m.graph, m.root, "training_mode", 2) or ()):
        return Refusal("training", f"{m.root.name} is in training mode")
    return m["x"]


@rule("neutral-cast", P.op(("Cast", "CastLike"), "x", P.optional("like")))
def neutral_cast(m: Match, b: Builder) -> Value | Refusal:
    """A Cast to the type that x has → x"""
    dtype = m["x"].dtype or "float8"  # which a Cast may saturate
    same = dtype == m.graph.value(m.root.outputs[0]).dtype and not dtype.startswith("float8")
    return m["x"] if same else _not_neutral(m)


@rule("neutral-single", P.op(("Concat", "Max", "Mean", "Min", "Split", "Sum"), "x"))
def neutral_single(m: Match, b: Builder) -> Value | Refusal:
    """A Concat, Sum, Mean, Min or Max of x alone, or a Split into one part → x"""
    return m["x"] if len(m.root.outputs) == 1 else _not_neutral(m)


@rule("neutral-transpose", P.op("Transpose", "x"))
def neutral_transpose(m: Match, b: Builder) -> Value | Refusal:
    """A Transpose that moves no axis → x"""
    perm = permutation(m, m.root)
    return m["x"] if perm == sorted(perm) else QuietRefusal("not-neutral", f"its order is {perm}")


@rule(
    "neutral-reshape", P.op(("Expand", "Flatten", "Reshape", "Squeeze", "Tile"), "x", _OPTIONAL[0])
)
def neutral_reshape(m: Match, b: Builder) -> Value | Refusal:
    """A Reshape, Flatten, Squeeze, Expand or Tile to the shape that x has → x"""
    op, shape = m.root, m["x"].shape
    if shape is None:
        return _not_neutral(m)
    if static_shape(shape) is not None and shape == m.graph.value(op.outputs[0]).shape:
        return m["x"]
    to = attr_or_operand(m.graph, op, "shape", 1) or []
    if op.kind == "Reshape" and len(to) == len(shape):
        copies = not op.attr("allowzero")
        same = all(a in (-1, b) or (a == 0 and copies) for a, b in zip(to, shape, strict=True))
    elif op.kind == "Flatten":
        same = len(shape) == 2 and op.attr("axis", 1) in (1, -1)
    elif op.kind == "Expand":
        same = broadcasts_to(tuple(to), shape)
    else:
        same = op.kind == "Tile" and set(to) == {1}
    return m["x"] if same else _not_neutral(m)


@rule("neutral-slice", P.op("Slice", "x", *_OPTIONAL))
def neutral_slice(m: Match, b: Builder) -> Value | Refusal:
    """A Slice that takes everything, in order → x"""
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = (
        attr_or_operand(m.graph, m.root, n, i) for i, n in enumerate(names, 1)
    )
    if starts is None or ends is None or any(step != 1 for step in steps or ()):
        return QuietRefusal("not-neutral", f"{m.root.name} skips or reverses elements")
    shape = m["x"].shape
    for start, end, axis in zip(starts, ends, axes or range(len(starts)), strict=True):
        size = shape[axis] if shape else None
        size = size if isinstance(size, int) else _TO_THE_END
        if end < size or (start and start > -size):
            return _not_neutral(m)
    return m["x"]


@rule("neutral-pad", P.op("Pad", "x", *_OPTIONAL[:3]))
def neutral_pad(m: Match, b: Builder) -> Value | Refusal:
    """A Pad by nothing → x"""
    pads = attr_or_operand(m.graph, m.root, "pads", 1) or []
    return QuietRefusal("not-neutral", f"its pads are {pads}") if any(pads) else m["x"]


def _not_neutral(m: Match) -> Refusal:
    """Make the refusal for a root that changes the type or shape of x."""
    was, now = (format_type(m.graph.value(v).type) for v in (m["x"], m.root.outputs[0]))
    return QuietRefusal("not-neutral", f"{m.root.name} turns {was} into {now}")
