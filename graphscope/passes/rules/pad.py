"""Rules that fold a Pad into the padding of the Conv or pool that reads it."""

from __future__ import annotations

import math

import numpy as np

from graphscope.ir.records import Op, Value
from graphscope.ir.steps import Refusal
from graphscope.ops.operands import attr_or_operand
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.guards import known_shape
from graphscope.rewrite.matcher import Match
from graphscope.rewrite.pattern import P
from graphscope.rewrite.refusals import declined
from graphscope.rewrite.rules import rule

_PAD = P.op("Pad", "x", *map(P.optional, ("pads", "fill", "axes")), name="pad")
_NEVER_NEGATIVE = ("Relu", "Sigmoid")


@rule("pad-conv", P.op("Conv", _PAD, "w", P.optional("b")))
def pad_conv(m: Match, b: Builder) -> Value:
    """Conv(Pad(x), w) → Conv(x, w) with more padding"""
    pads = _combined_pads(m)
    _require_zeros(m)
    attrs = {**m.root.attrs, "auto_pad": None, "pads": pads}
    return b.op("Conv", m["x"], m["w"], m["b"] if "b" in m else None, name=_fused_name(m), **attrs)


@rule("pad-pool", P.op(("AveragePool", "MaxPool"), _PAD))
def pad_pool(m: Match, b: Builder) -> Value | Refusal:
    """Pool(Pad(x)) → Pool(x) with more padding"""
    pool, pads = m.root, _combined_pads(m)
    attrs = {**pool.attrs, "auto_pad": None, "pads": pads}
    if pool.kind == "MaxPool":
        _require_lowest_fill(m)
    else:
        _require_zeros(m)
        if any(_own_pads(pool)) and not pool.attr("count_include_pad"):
            return Refusal("own-padding", f"{pool.name} has padding that it does not count")
        attrs["count_include_pad"] = 1
    if pool.attr("ceil_mode"):
        return Refusal("ceil-mode", f"{pool.name} would drop a window that starts in its padding")
    if any(map(m.graph.is_used, pool.outputs[1:])):
        return Refusal("shared-result", f"the indices of {pool.name} count the padding")
    dilated = any(dilation > 1 for dilation in pool.attr("dilations", ()))
    if dilated or any(p >= k for p, k in zip(pads, pool.attr("kernel_shape") * 2, strict=True)):
        return Refusal("pad-too-wide", f"a window of {pool.name} could hold nothing but padding")
    _require_data_under_windows(m, pads)
    return b.op(pool.kind, m["x"], name=_fused_name(m), **attrs)


def _combined_pads(m: Match) -> list[int]:
    """Return the sum of the Pad's and the root's padding, as the root's `pads` attribute.

    Declines if the root cannot express it.
    """
    pad, root = m.op("pad"), m.root
    if (mode := pad.attr("mode", "constant")) != "constant":
        raise declined("pad-mode", f"{pad.name} pads by {mode}, not with a constant")
    if root.attr("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        raise declined("auto-pad", f"{root.name} works out its own padding")
    given, axes = (
        attr_or_operand(m.graph, pad, "pads", 1) or [],
        attr_or_operand(m.graph, pad, "axes", 3),
    )
    widths = np.reshape(given, (2, -1))
    if axes is not None:
        widths, listed = np.zeros((2, len(known_shape(m["x"]))), np.int64), widths
        widths[:, axes] = listed
    if (widths < 0).any():
        raise declined("pad-negative", f"{pad.name} crops, which {root.kind} cannot")
    if widths[:, :2].any():
        raise declined("pad-axes", f"{pad.name} pads the batch or the channels")
    return list((widths[:, 2:].ravel() + (_own_pads(root) or 0)).tolist())


def _own_pads(op: Op) -> tuple[int, ...]:
    """Return the explicit padding of a Conv or pool."""
    return () if op.attr("auto_pad") == "VALID" else op.attr("pads", ())


def _fill_value(m: Match) -> float:
    """Return the value that the matched Pad pads with."""
    return float((attr_or_operand(m.graph, m.op("pad"), "value", 2) or [0])[0])


def _require_zeros(m: Match) -> None:
    """Decline unless the Pad pads with 0."""
    if _fill_value(m) != 0:
        raise declined("pad-value", f"{m.op('pad').name} pads with {_fill_value(m):g}, not 0")


def _require_lowest_fill(m: Match) -> None:
    """Decline if the Pad's value could exceed the data, as a MaxPool's own padding never does."""
    dtype = m["x"].dtype or ""
    lowest = np.iinfo(dtype).min if dtype in ("int8", "uint8") else -math.inf
    if not _fill_value(m) <= (0 if m.op("x").qualified_kind in _NEVER_NEGATIVE else lowest):
        text = f"{m.op('pad').name} pads with {_fill_value(m):g}, which beats smaller values"
        raise declined("pad-value", text)


def _require_data_under_windows(m: Match, pads: list[int]) -> None:
    """Decline if a spatial axis of x is or may be empty.

    Runtimes refuse to pool an empty axis, which the Pad would have filled. A dynamic axis counts
    only if a window fits in its padding alone: else the model itself needs data there.
    """
    x, kernel = m["x"], m.root.attr("kernel_shape")
    sizes = (None,) * len(kernel) if x.shape is None else x.shape[2:]
    for n, (size, window) in enumerate(zip(sizes, kernel, strict=True)):
        if size == 0 or (not isinstance(size, int) and pads[n] + pads[n + len(kernel)] >= window):
            text = f"axis {n + 2} of {x.name} {'is' if size == 0 else 'may be'} empty"
            raise declined("pad-too-wide", f"{text}, which leaves {m.root.name} only padding")


def _fused_name(m: Match) -> str:
    """Return the name for the fused op, such as conv1_pad."""
    return f"{m.root.name}_pad"
