"""Rules that shorten chains of Transposes and Reshapes."""

from __future__ import annotations

import numpy as np

from graphscope.ir.records import Op, Value
from graphscope.ir.steps import Refusal
from graphscope.ir.types import Dim
from graphscope.ops.operands import attr_or_operand
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.guards import known_shape, require_budget, require_sole_reader
from graphscope.rewrite.matcher import Match
from graphscope.rewrite.pattern import ConstPattern, P
from graphscope.rewrite.refusals import QuietRefusal, declined
from graphscope.rewrite.rules import rule

_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_SQUEEZES = ("Squeeze", "Unsqueeze")
_ELEMENTWISE = (
    *("Abs", "Cast", "Ceil", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish"),
    *("LeakyRelu", "Log", "Neg", "Not", "Reciprocal", "Relu", "Selu", "Sigmoid", "Softplus"),
    *("Sqrt", "Tanh"),
)
_TRANSPOSED = P.op("Transpose", "x", name="inner")


@rule("transpose-chain", P.op("Transpose", _TRANSPOSED))
def transpose_chain(m: Match, b: Builder) -> Value:
    """Transpose(Transpose(x)) → one Transpose, or x"""
    return _compose_transposes(m, b)


_ARITHMETIC, _C = ("Add", "Div", "Max", "Min", "Mul", "Pow", "Sub"), ConstPattern("c", quiet=True)
_BETWEEN = P.either(
    P.op(_ELEMENTWISE, _TRANSPOSED, name="between"),
    P.op("Clip", _TRANSPOSED, P.optional("min"), P.optional("max"), name="between"),
    P.op(_ARITHMETIC, _TRANSPOSED, _C, name="between"),
    P.op(("Div", "Sub"), _C, _TRANSPOSED, name="between"),
)


@rule("transpose-through", P.op("Transpose", _BETWEEN))
def transpose_through(m: Match, b: Builder) -> Value:
    """Transpose(f(Transpose(x))) → f of one Transpose, or f(x), for an elementwise f"""
    require_sole_reader(m, "between")
    if "c" in m and len(known_shape(m["c"])) > len(permutation(m, m.op("inner"))):
        raise declined("broadcasts", f"{m['c'].name} adds axes to {m['inner'].name}")
    between, moved = m.op("between"), {m["inner"].id: _compose_transposes(m, b)}
    if "c" in m and m["c"].shape:
        order, c = permutation(m, m.root), m.array("c")
        require_budget(m, str(m["c"].dtype), c.shape, reads=["c"])
        moved[m["c"].id] = b.const(c[(None,) * (len(order) - c.ndim)].transpose(order).copy())
    operands = (moved.get(value or -1, value) for value in between.inputs)
    return b.op(between.qualified_kind, *operands, name=between.name, **between.attrs)


def _compose_transposes(m: Match, b: Builder) -> Value:
    """Build the one Transpose of x that equals both matched ones, or return x if they cancel."""
    first, second = permutation(m, m.op("inner")), permutation(m, m.root)
    both = [first[axis] for axis in second]
    return m["x"] if both == sorted(both) else b.op("Transpose", m["x"], perm=both)


def permutation(m: Match, op: Op) -> list[int]:
    """Return a Transpose's permutation, which without `perm` reverses the axes."""
    if perm := op.attr("perm"):
        return [axis % len(perm) for axis in perm]
    return list(range(len(known_shape(m.graph.value(op.inputs[0]), quiet=True))))[::-1]


@rule(
    "squeeze-chain",
    P.op(_SQUEEZES, P.op(_SQUEEZES, "x", P.optional("axes1"), name="inner"), P.optional("axes2")),
)
def squeeze_chain(m: Match, b: Builder) -> Value | Refusal:
    """Two Squeezes or Unsqueezes → one, or x"""
    rank = len(known_shape(m["x"]))
    origins: list[int | None] = list(range(rank))  # of each axis in x; None for a new one
    for op in (m.op("inner"), m.root):
        axes = attr_or_operand(m.graph, op, "axes", 1)
        if not axes:
            return QuietRefusal("axes", f"{op.name} does not name its axes")
        count = len(origins) + (len(axes) if op.kind == "Unsqueeze" else 0)
        named, rest = {axis % count for axis in axes}, iter(origins)
        if op.kind == "Unsqueeze":
            origins = [None if n in named else next(rest) for n in range(count)]
        else:
            origins = [origin for n, origin in enumerate(origins) if n not in named]
    added = [n for n, origin in enumerate(origins) if origin is None]
    dropped = [n for n in range(rank) if n not in origins]
    if added and dropped:
        return QuietRefusal("axes", "together they both add and drop axes")
    if not (added or dropped):
        return m["x"]
    kind, axes = ("Unsqueeze", added) if added else ("Squeeze", dropped)
    if (m.graph.opset() or 0) < 13:
        return b.op(kind, m["x"], axes=axes)
    return b.op(kind, m["x"], b.const(np.array(axes, np.int64)))


@rule(
    "reshape-chain",
    P.op(_RESHAPES, P.op(_RESHAPES, "x", P.optional("to1"), name="inner"), P.optional("to2")),
)
def reshape_chain(m: Match, b: Builder) -> Value:
    """Reshape(Reshape(x)) → one Reshape, and the same with Flatten, Squeeze and Unsqueeze"""
    outer = m.root
    if outer.kind == "Reshape":
        if outer.attr("allowzero"):
            return b.op("Reshape", m["x"], m["to2"], allowzero=1)
        target = attr_or_operand(m.graph, outer, "shape", 1) or []
        if 0 not in target:  # a 0 would copy a size of the inner result, which is about to go
            return b.op("Reshape", m["x"], m["to2"])
    sizes = list(known_shape(m.graph.value(outer.outputs[0])))
    for axis in _copied_axes(m, m.op("inner")) & _copied_axes(m, outer):
        sizes[axis] = _COPY
    return b.op("Reshape", m["x"], b.const(np.array(_reshape_target(m, sizes), np.int64)))


_COPY = "#copy"


def _copied_axes(m: Match, op: Op) -> set[int]:
    """Return the axes on which a Reshape's constant target has a 0, which copies the size."""
    if op.kind != "Reshape" or op.attr("allowzero") or not m.graph.constant(op.inputs[1]):
        return set()
    return {n for n, size in enumerate(attr_or_operand(m.graph, op, "shape", 1) or ()) if size == 0}


def _reshape_target(m: Match, sizes: list[Dim]) -> list[int]:
    """Write a shape as a Reshape's constant target, using 0 and -1, or decline if it cannot be.

    A -1 is ambiguous beside a copied size that turns out to be 0, unless the model had one.
    """
    dynamic = [size for size in sizes if not isinstance(size, int) and size != _COPY]
    had_one = m.root.kind == "Reshape" and -1 in (
        attr_or_operand(m.graph, m.root, "shape", 1) or ()
    )
    if 0 in sizes or len(dynamic) > 1 or (dynamic and _COPY in sizes and not had_one):
        text = f"the sizes that {m.root.name} gives cannot be written as a constant target"
        raise declined("unknown-shape", text)
    return [size if isinstance(size, int) else 0 if size == _COPY else -1 for size in sizes]
