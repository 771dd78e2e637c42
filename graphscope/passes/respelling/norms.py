"""Rewrites that spell a norm out in simpler ops."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphscope.ir.records import Value
from graphscope.passes.respelling.rewrite import rewrite
from graphscope.passes.respelling.speller import Speller
from graphscope.rewrite.refusals import declined


def _normalise(
    s: Speller, x: Value, axes: Sequence[int], scale: Value | None, *, centre: bool = True
) -> Value:
    """Build d * (scale / Sqrt(Mean(d²) + ε)), where d is `x`, less its mean if it is centred."""
    wide = "float32" if x.dtype in ("float16", "bfloat16") else x.dtype  # or the squares overflow
    data = s.cast(x, wide)
    if centre:
        data = s("Sub", data, s.over_axes("ReduceMean", data, axes))
    variance = s.over_axes("ReduceMean", s("Mul", data, data), axes)
    deviation = s("Sqrt", s("Add", variance, s.attr("epsilon")))
    return s.cast(s("Mul", data, s("Div", s.cast(scale, wide) if scale else 1, deviation)), x.dtype)


def _along_channels(s: Speller, weights: Value) -> Value:
    """Shape a vector so that it broadcasts along axis 1 of the op's operand."""
    shape = [-1] + [1] * (s.rank(s.x) - 2)
    if s.graph.constant(weights):
        return s.constant(s.array(weights).reshape(shape), s.x.dtype)
    return s.reshape(weights, shape)


@rewrite("expand-layer-norm", "LayerNormalization RMSNormalization")
def layer_norm(s: Speller) -> Value:
    """LayerNormalization or RMSNormalization → ReduceMean, Sqrt and arithmetic"""
    s.require_one_result()
    (x, scale, *bias), rank = s.operands(), s.rank(s.x)
    axes = range(s.attr("axis") % max(rank, 1), rank)
    scaled = _normalise(s, x, axes, scale, centre=s.op.kind == "LayerNormalization")
    return s("Add", scaled, *bias) if bias else s.cast(scaled, s.result.dtype)


@rewrite("expand-instance-norm", "InstanceNormalization")
def instance_norm(s: Speller) -> Value:
    """InstanceNormalization → ReduceMean, Sqrt and arithmetic"""
    scale, bias = (_along_channels(s, each) for each in s.operands()[1:])
    return s("Add", _normalise(s, s.x, range(2, s.rank(s.x)), scale), bias)


@rewrite("expand-group-norm", "GroupNormalization")
def group_norm(s: Speller) -> Value:
    """GroupNormalization → the same arithmetic on each group's row, between two Reshapes"""
    if s.opset < 21:
        raise declined("axes", "before opset 21 its weights are by the group")
    sizes = s.sizes(s.x)
    rows = s.reshape(s.x, [sizes[0], s.attr("num_groups"), -1])
    scale, bias = (_along_channels(s, each) for each in s.operands()[1:])
    return s("Add", s("Mul", s.reshape(_normalise(s, rows, [2], None), sizes), scale), bias)


@rewrite("expand-batch-norm", "BatchNormalization", "spell {ops} with Mul and Add")
def batch_norm(s: Speller) -> Value:
    """BatchNormalization → x * a + b"""
    s.require_one_result()
    if s.op.attr("training_mode") or not s.op.attr("spatial", 1):
        raise declined("training", f"{s.op.name} has no fixed statistics for each channel")
    shape = [-1] + [1] * (s.rank(s.x) - 2)
    scale, bias, mean, variance = (
        s.array(v).astype(float).reshape(shape) for v in s.operands()[1:]
    )
    factor = scale / np.sqrt(variance + s.attr("epsilon"))
    scaled = s("Mul", s.x, s.constant(factor, s.x.dtype))
    return s("Add", scaled, s.constant(bias - mean * factor, s.x.dtype))
