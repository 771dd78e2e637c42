"""Norms that exporters write out. Each is made with a scale of ones, then takes in what follows."""

from __future__ import annotations

import numpy as np

from graphscope.ir.records import Value
from graphscope.ir.steps import Refusal
from graphscope.ir.types import Array, format_shape, numpy_dtype, static_shape
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.guards import (
    FLOATS,
    FUSED_FLOATS,
    narrowed,
    reduced_axes,
    require_constants,
    require_dtype,
    require_fit,
    require_room,
    require_sole_reader,
    scalar,
    shape_of,
)
from graphscope.rewrite.matcher import Match
from graphscope.rewrite.pattern import ConstPattern, EitherPattern, P, Pattern
from graphscope.rewrite.refusals import declined
from graphscope.rewrite.rules import rule


def _over_root_mean_square(data: Pattern) -> EitherPattern:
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
    if reduced_axes(m, mean) != reduced_axes(m, variance):
        return Refusal("axes", f"{mean.name} and {variance.name} reduce different axes")
    return _norm(m, b, "LayerNormalization", "layernorm")


@rule("rms-norm", _over_root_mean_square("x"))
def rms_norm(m: Match, b: Builder) -> Value:
    """x / Sqrt(Mean(x²) + ε) → RMSNormalization(x)"""
    return _norm(m, b, "RMSNormalization", "rmsnorm")


def _norm(m: Match, b: Builder, kind: str, stem: str) -> Value:
    x, variance = m["x"], m.op("variance")
    dtype = require_dtype(x, FUSED_FLOATS, kind)
    require_constants(m, x, two=2, half=0.5, minus_half=-0.5, one=1)
    epsilon, shape, axes = scalar(m, "epsilon", x), shape_of(x), reduced_axes(m, variance)
    if m["variance"].shape is None or len(m["variance"].shape or ()) != len(shape):
        raise declined("broadcasts", f"{variance.name} does not have the rank of {x.name}")
    if axes != list(range(axes[0], len(shape))):
        text = f"{kind} covers trailing axes, and {variance.name} reduces {axes} of {len(shape)}"
        raise declined("axes", text)
    sizes = static_shape(shape[axes[0] :])
    if sizes is None or 0 in sizes:
        raise declined("unknown-shape", f"the size that {variance.name} reduces is unknown or 0")
    require_room(m, dtype, sizes)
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
        require_room(m, _folded_dtype(m), m.array(name).shape, c.shape, reads=[name, "c"])
    return _with(m, b, **{name: m.array(name) * c for name in names})


@rule("norm-add", P.op("Add", P.op(_NORMS[0], "x", "scale", _BIAS, name="norm"), _C))
def norm_add(m: Match, b: Builder) -> Value:
    """LayerNormalization(x, scale, bias) + c → LayerNormalization(x, scale, bias')"""
    c = _along_normalized_axes(m)
    old = m.array("bias").shape if "bias" in m else ()
    require_room(m, _folded_dtype(m), old, c.shape, reads=["bias", "c"])
    return _with(m, b, bias=m.array("bias") + c if "bias" in m else c)


def _along_normalized_axes(m: Match) -> Array:
    c, norm = m.array("c"), m.op("norm")
    require_fit(m["c"], m["norm"])
    sizes = static_shape(shape_of(m["norm"])[norm.attr("axis", -1) :])
    if sizes is None:
        raise declined("unknown-shape", f"the size that {norm.name} covers is unknown")
    outer = max(0, c.ndim - len(sizes))
    if any(size != 1 for size in c.shape[:outer]):
        text = f"{m['c'].name} ({format_shape(c.shape)}) varies outside the axes of {norm.name}"
        raise declined("not-per-channel", text)
    require_sole_reader(m, "norm")
    return np.broadcast_to(c.reshape(c.shape[outer:]).astype(np.float64), sizes)


def _folded_dtype(m: Match) -> str:
    return require_dtype(m["c"], FLOATS, "a folded norm")


def _with(m: Match, b: Builder, **weights: Array) -> Value:
    norm, dtype = m.op("norm"), _folded_dtype(m)
    name = f"{norm.name}_{m.root.kind.lower()}"
    new = {key: b.const(narrowed(array, dtype), f"{name}_{key}") for key, array in weights.items()}
    scale = new.get("scale", m["scale"])
    return b.op(norm.qualified_kind, m["x"], scale, new.get("bias"), name=name, **norm.attrs)


RULES = (layer_norm, rms_norm, norm_mul, norm_add)
