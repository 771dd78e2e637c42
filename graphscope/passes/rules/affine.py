"""Rules that fold a per-channel scale and shift into the weights of a Conv or Gemm."""

from __future__ import annotations

import math

import numpy as np

from graphscope.ir.records import Value
from graphscope.ir.types import Array, format_shape
from graphscope.passes.rules.gemm import require_matrices
from graphscope.rewrite import guards
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.matcher import Match
from graphscope.rewrite.pattern import ConstPattern, EitherPattern, OpPattern, P
from graphscope.rewrite.refusals import declined
from graphscope.rewrite.rules import rule

_C = ConstPattern("c", quiet=True)
_BIAS = P.optional(P.const("b"))
_CONVS = ("Conv", "ConvTranspose")
_STATISTICS = ("scale", "shift", "mean", "variance")


def _normalized(source: OpPattern) -> OpPattern:
    """Make a pattern for a BatchNormalization of `source` with constant statistics."""
    return P.op("BatchNormalization", source, *map(P.const, _STATISTICS))


def _scaled(source: OpPattern) -> EitherPattern:
    """Make a pattern for source * c, source / c or c - source."""
    return P.either(P.op("Mul", source, _C), P.op("Div", source, _C), P.op("Sub", _C, source))


def _shifted(source: OpPattern) -> EitherPattern:
    """Make a pattern for source + c or source - c."""
    return P.either(P.op("Add", source, _C), P.op("Sub", source, _C))


@rule("conv-bn", _normalized(P.op(_CONVS, "x", P.const("w"), _BIAS, name="source")))
def conv_bn(m: Match, b: Builder) -> Value:
    """BatchNorm(Conv(x, w, b)) → Conv(x, w', b'), and the same for ConvTranspose"""
    return _fold_into_conv(m, b)


@rule("conv-mul", _scaled(P.op(_CONVS, "x", P.const("w"), _BIAS, name="source")))
def conv_mul(m: Match, b: Builder) -> Value:
    """Conv(x, w, b) * c → Conv(x, w', b'), and the same for / c and c - Conv"""
    return _fold_into_conv(m, b)


@rule("conv-add", _shifted(P.op(_CONVS, "x", "w", _BIAS, name="source")))
def conv_add(m: Match, b: Builder) -> Value:
    """Conv(x, w, b) ± c → Conv(x, w, b')"""
    return _fold_into_conv(m, b)


@rule("gemm-bn", _normalized(P.op(("Gemm", "MatMul"), "x", P.const("w"), _BIAS, name="source")))
def gemm_bn(m: Match, b: Builder) -> Value:
    """BatchNorm(Gemm(x, w, b)) → Gemm(x, w', b'), and the same for a MatMul of matrices"""
    return _fold_into_gemm(m, b)


@rule("gemm-mul", _scaled(P.op("Gemm", "x", P.const("w"), _BIAS, name="source")))
def gemm_mul(m: Match, b: Builder) -> Value:
    """Gemm(x, w, b) * c → Gemm(x, w', b'), and the same for / c and c - Gemm"""
    return _fold_into_gemm(m, b)


@rule("gemm-add", _shifted(P.op("Gemm", "x", "w", _BIAS, name="source")))
def gemm_add(m: Match, b: Builder) -> Value:
    """Gemm(x, w, b) ± c → Gemm(x, w, b')"""
    return _fold_into_gemm(m, b)


@np.errstate(all="ignore")
def _fold_into_conv(m: Match, b: Builder) -> Value:
    """Build a convolution whose weights and bias include the root's scale and shift."""
    conv, w_shape = m.op("source"), guards.known_shape(m["w"])
    groups, transposed = conv.attr("group", 1), conv.kind == "ConvTranspose"
    channels = w_shape[transposed] if len(w_shape) > 2 else None
    if not isinstance(channels, int):
        raise declined("unknown-shape", f"the number of channels of {conv.name} is unknown")
    channels *= groups if transposed else 1
    dtype = guards.require_dtype(m["w"], guards.FLOATS, "a folded Conv")
    gain, shift = (
        None if part is None else _per_channel(m, part, len(w_shape), channels)
        for part in _gain_and_shift(m, len(w_shape), channels)
    )
    guards.require_sole_reader(m, "source")
    name, weights = _fused_name(m), m["w"]
    if gain is not None:
        w = m.array("w")
        guards.require_budget(m, dtype, w.shape, reads=["w"])
        # A ConvTranspose's weights are [input channel, output channel within its group, ...].
        blocks = w.reshape(groups, len(w) // groups, w.shape[1], math.prod(w.shape[2:]))
        within = (1, 3) if transposed else (2, 3)
        along = np.expand_dims(gain.reshape(groups, channels // groups), within)
        scaled = guards.cast_weights(blocks * along, dtype, within)
        weights = b.const(scaled.reshape(w.shape), f"{name}_w")
    biases = _new_biases(m, b, m.array("b") if "b" in m else None, gain, shift)
    return b.op(conv.kind, m["x"], weights, *biases, name=name, **conv.attrs)


@np.errstate(all="ignore")
def _fold_into_gemm(m: Match, b: Builder) -> Value:
    """Build a Gemm whose weights and bias include the root's scale and shift."""
    gemm = m.op("source")
    require_matrices(m, gemm)
    dtype = guards.require_dtype(m["w"], guards.FLOATS, "a folded Gemm")
    transposed = int(bool(gemm.attr("transB")))
    columns = guards.known_shape(m["w"])[0 if transposed else 1]
    gain, shift = _gain_and_shift(m, 2, columns)
    if "c" in m:
        guards.require_no_growth(m["c"], m["source"])
    guards.require_sole_reader(m, "source")
    name, weights = _fused_name(m), m["w"]
    if gain is not None:
        w = m.array("w")
        gain = _per_channel(m, gain, 2, len(w) if transposed else w.shape[1])
        guards.require_budget(m, dtype, w.shape, reads=["w"])
        scaled = guards.cast_weights(w * np.expand_dims(gain, transposed), dtype, (transposed,))
        weights = b.const(scaled, f"{name}_w")
    old = m.array("b").astype(np.float64) * gemm.attr("beta", 1.0) if "b" in m else None
    biases = _new_biases(m, b, old, gain, shift)
    attrs = {key: value for key, value in gemm.attrs.items() if key != "beta"}
    return b.op("Gemm", m["x"], weights, *biases, name=name, **attrs)


def _gain_and_shift(m: Match, rank: int, channels: object) -> tuple[Array | None, Array | None]:
    """Express the root as source * gain + shift, with None for a part that it lacks."""
    root = m.root
    if root.kind == "BatchNormalization":
        if root.attr("training_mode") or any(value is not None for value in root.outputs[1:]):
            raise declined("training", f"{root.name} is in training mode, so its statistics vary")
        if any(m.array(name).shape != (channels,) for name in _STATISTICS):
            text = f"{root.name} does not have one value for each channel"
            raise declined("not-per-channel", text)
        scale, shift, mean, variance = (
            m.array(name).astype(np.float64).reshape(-1, *[1] * (rank - 2)) for name in _STATISTICS
        )
        gain = scale / np.sqrt(variance + root.attr("epsilon", 1e-5))
        return gain, shift - mean * gain
    c = m.array("c").astype(np.float64)
    if root.kind in ("Mul", "Div"):
        return np.asarray(c if root.kind == "Mul" else 1 / c), None
    if root.kind == "Sub" and root.inputs[0] == m["c"].id:
        return np.array(-1.0), c
    return None, np.asarray(c if root.kind == "Add" else -c)


def _per_channel(m: Match, array: Array, rank: int, channels: int) -> Array:
    """Flatten an array to one value per channel, or decline if it varies along another axis.

    Broadcasting aligns axes from the right, so a plain vector runs along the last one.
    """
    shape = (1,) * (rank - array.ndim) + array.shape
    if shape not in ((1,) * rank, (1, channels, *[1] * (rank - 2))):
        sizes = format_shape(array.shape)
        text = f"{m['c'].name} ({sizes}) is not one value for each channel of {m.op('source').name}"
        raise declined("not-per-channel", text)
    return np.broadcast_to(array.ravel(), channels)


def _new_biases(
    m: Match, b: Builder, bias: Array | None, gain: Array | None, shift: Array | None
) -> list[Value]:
    """Create the constant bias * gain + shift, in a list that is empty if there is no bias."""
    if bias is None and shift is None:
        return []
    dtype, parts = str(m["w"].dtype), (part for part in (bias, gain, shift) if part is not None)
    guards.require_budget(m, dtype, *(part.shape for part in parts), reads=["b", "c"])
    if bias is not None:
        shift = bias * (1.0 if gain is None else gain) + (0.0 if shift is None else shift)
    return [b.const(guards.cast_weights(np.asarray(shift), dtype), f"{_fused_name(m)}_b")]


def _fused_name(m: Match) -> str:
    """Return the name for the fused op, such as conv1_bn."""
    suffix = "bn" if m.root.kind == "BatchNormalization" else m.root.kind.lower()
    return f"{m.op('source').name}_{suffix}"
