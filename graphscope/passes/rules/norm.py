"""Rules that fuse the norms that exporters spell out in several ops.

Each norm is made with a scale of ones, and then absorbs the Mul and Add that follow it.
"""

from __future__ import annotations

import numpy as np

from graphscope.ir.records import Value
from graphscope.ir.steps import Refusal
from graphscope.ir.types import Array, format_shape, numpy_dtype, static_shape
from graphscope.rewrite import guards
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.matcher import Match
from graphscope.rewrite.pattern import ConstPattern, EitherPattern, P, Pattern
from graphscope.rewrite.refusals import declined
from graphscope.rewrite.rules import rule


def _over_root_mean_square(data: Pattern) -> EitherPattern:
    """Make a pattern for data / Sqrt(Mean(data²) + ε), in each of its usual spellings."""
    square = P.either(P.op("Pow", data, P.const("two")), P.op("Mul", data, data))
    mean = P.op("ReduceMean", square, P.optional("variance_axes"), name="variance")
    padded = P.op("Add", mean, P.const("epsilon"))
    root = P.either(P.op("Sqrt", padded), P.op("Pow", padded, P.const("half")))
    inverse = P.either(
        P.op("Reciprocal", root),
        P.op("Div", P.const("one"), root),
        P.op("Pow", padded, P.const("minus_half")),
    )
    return P.either(P.op("Div", data, root), P.op("Mul", data, inverse))


_MEAN = P.op("ReduceMean", "x", P.optional("mean_axes"), name="mean")


@rule("layer-norm", _over_root_mean_square(P.op("Sub", "x", _MEAN, name="centred")))
def layer_norm(m: Match, b: Builder) -> Value | Refusal:
    """d / Sqrt(Mean(d²) + ε), where d = x - Mean(x) → LayerNormalization(x)"""
    mean, variance = m.op("mean"), m.op("variance")
    if guards.reduced_axes(m, mean) != guards.reduced_axes(m, variance):
        return Refusal("axes", f"{mean.name} and {variance.name} reduce different axes")
    return _build_norm(m, b, "LayerNormalization", "layernorm")


@rule("rms-norm", _over_root_mean_square("x"))
def rms_norm(m: Match, b: Builder) -> Value:
    """x / Sqrt(Mean(x²) + ε) → RMSNormalization(x)"""
    return _build_norm(m, b, "RMSNormalization", "rmsnorm")


def _build_norm(m: Match, b: Builder, kind: str, stem: str) -> Value:
    """Check a matched norm's constants and axes, and build it as one op with a scale of ones."""
    x, variance = m["x"], m.op("variance")
    dtype = guards.require_dtype(x, guards.FUSED_FLOATS, kind)
    guards.require_constants(m, x, two=2, half=0.5, minus_half=-0.5, one=1)
    epsilon = guards.scalar_value(m, "epsilon", x)
    shape, axes = guards.known_shape(x), guards.reduced_axes(m, variance)
    if m["variance"].shape is None or len(m["variance"].shape or ()) != len(shape):
        raise declined("broadcasts", f"{variance.name} does not have the rank of {x.name}")
    if axes != list(range(axes[0], len(shape))):
        text = f"{kind} covers trailing axes, and {variance.name} reduces {axes} of {len(shape)}"
        raise declined("axes", text)
    sizes = static_shape(shape[axes[0] :])
    if sizes is None or 0 in sizes:
        raise declined("unknown-shape", f"the size that {variance.name} reduces is unknown or 0")
    guards.require_budget(m, dtype, sizes)
    name = f"{m.root.name}_{stem}"
    ones = b.const(np.ones(sizes, numpy_dtype(dtype)), f"{name}_scale")
    return b.op(kind, x, ones, name=name, axis=-len(axes), epsilon=float(epsilon))


_C = ConstPattern("c", quiet=True)
_BIAS = P.optional(P.const("bias"))
_NORMS = ("LayerNormalization", "RMSNormalization")


@rule("norm-mul", P.op("Mul", P.op(_NORMS, "x", P.const("scale"), _BIAS, name="norm"), _C))
def norm_mul(m: Match, b: Builder) -> Value:
    """Norm(x, scale, bias) * c → Norm(x, scale', bias')"""
    c = _along_normalized_axes(m)
    names = [name for name in ("scale", "bias") if name in m]
    for name in names:
        guards.require_budget(m, _folded_dtype(m), m.array(name).shape, c.shape, reads=[name, "c"])
    return _rebuild_norm(m, b, **{name: m.array(name) * c for name in names})


@rule("norm-add", P.op("Add", P.op(_NORMS[0], "x", "scale", _BIAS, name="norm"), _C))
def norm_add(m: Match, b: Builder) -> Value:
    """LayerNormalization(x, scale, bias) + c → LayerNormalization(x, scale, bias')"""
    c = _along_normalized_axes(m)
    old = m.array("bias").shape if "bias" in m else ()
    guards.require_budget(m, _folded_dtype(m), old, c.shape, reads=["bias", "c"])
    return _rebuild_norm(m, b, bias=m.array("bias") + c if "bias" in m else c)


def _along_normalized_axes(m: Match) -> Array:
    """Return the constant c in the shape of the norm's axes, or decline if it varies on others."""
    c, norm = m.array("c"), m.op("norm")
    guards.require_no_growth(m["c"], m["norm"])
    sizes = static_shape(guards.known_shape(m["norm"])[norm.attr("axis", -1) :])
    if sizes is None:
        raise declined("unknown-shape", f"the size that {norm.name} covers is unknown")
    outer = max(0, c.ndim - len(sizes))
    if any(size != 1 for size in c.shape[:outer]):
        text = f"{m['c'].name} ({format_shape(c.shape)}) varies outside the axes of {norm.name}"
        raise declined("not-per-channel", text)
    guards.require_sole_reader(m, "norm")
    return np.broadcast_to(c.reshape(c.shape[outer:]).astype(np.float64), sizes)


def _folded_dtype(m: Match) -> str:
    """Return the dtype for the norm's new weights, or decline if it is not a float."""
    return guards.require_dtype(m["c"], guards.FLOATS, "a folded norm")


def _rebuild_norm(m: Match, b: Builder, **weights: Array) -> Value:
    """Build a copy of the matched norm with a new `scale`, a new `bias` or both."""
    norm, dtype = m.op("norm"), _folded_dtype(m)
    name = f"{norm.name}_{m.root.kind.lower()}"
    new = {k: b.const(guards.cast_weights(w, dtype), f"{name}_{k}") for k, w in weights.items()}
    scale = new.get("scale", m["scale"])
    return b.op(norm.qualified_kind, m["x"], scale, new.get("bias"), name=name, **norm.attrs)
