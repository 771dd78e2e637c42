"""Rules that fold a neighbour into a convolution."""

from __future__ import annotations

import numpy as np

from graphscope.ir.records import OUTPUT, Value
from graphscope.ir.steps import Refusal
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.pattern import Match, P
from graphscope.rewrite.rules import rule

_CONV = P.op("Conv", "x", P.const("w"), P.optional(P.const("b")), name="conv")
_STATISTICS = ("scale", "shift", "mean", "variance")


@rule("conv-bn", P.op("BatchNormalization", _CONV, *map(P.const, _STATISTICS)))
def conv_bn(m: Match, b: Builder) -> Value | Refusal:
    """BatchNorm(Conv(x, w, b)) → Conv(x, w', b')"""
    conv, norm = m.op("conv"), m.root
    if norm.attr("training_mode") or any(value is not None for value in norm.outputs[1:]):
        return Refusal("training", f"{norm.name} is in training mode, so its statistics vary")
    if others := [reader for reader in m.graph.readers(m["conv"]) if reader.id != norm.id]:
        role = "a graph output" if others[0].is_a(OUTPUT) else f"read by {others[0].name}"
        text = f"the result of {conv.name} is also {role}, so the Conv would have to run twice"
        return Refusal("shared-result", text, readers=[reader.id for reader in others])
    w = m.array("w")
    bias = m.array("b") if "b" in m else np.zeros(w.shape[:1])
    vectors = [array.astype(np.float64) for array in (bias, *map(m.array, _STATISTICS))]
    if w.ndim < 3 or any(vector.shape != w.shape[:1] for vector in vectors):
        return Refusal("not-per-channel", f"{norm.name} does not have one value for each channel")
    bias, scale, shift, mean, variance = vectors
    with np.errstate(all="ignore"):
        gain = scale / np.sqrt(variance + norm.attr("epsilon", 1e-5))
        new_w = (w * gain.reshape(-1, *[1] * (w.ndim - 1))).astype(w.dtype)
        new_b = ((bias - mean) * gain + shift).astype(w.dtype)
    if not (np.isfinite(new_w).all() and np.isfinite(new_b).all()):
        return Refusal("not-finite", f"the folded weights would not be finite in {w.dtype}")
    name = f"{conv.name}_bn"
    weights = b.const(new_w, f"{name}_w"), b.const(new_b, f"{name}_b")
    return b.op("Conv", m["x"], *weights, name=name, **conv.attrs)
