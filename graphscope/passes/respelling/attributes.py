"""Rewrites for a device that has an op, but not with some attribute or operand."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from graphscope.ir.graph import Graph
from graphscope.ir.records import NO_ATTRS, Op, Value
from graphscope.ops.schema import effective_attribute
from graphscope.passes.respelling.rewrite import rewrite
from graphscope.passes.respelling.speller import Speller, does_not_apply
from graphscope.rewrite.refusals import declined

_ACTIVATIONS = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}


def spells_default_activations(op: Op) -> bool:
    """Whether a recurrent op lists the activations that it would have anyway."""
    directions = 2 if op.attr("direction") == "bidirectional" else 1
    listed = op.attr("activations")
    names = [str(name).lower() for name in listed] if isinstance(listed, tuple) else None
    return names == _ACTIVATIONS.get(op.kind, []) * directions


def _spelt_defaults(graph: Graph, op: Op) -> list[str]:
    """The attributes of an op that only spell out their defaults."""
    bare = replace(op, attrs=NO_ATTRS, inputs=op.inputs[:1])  # or a kernel's shape would count
    names = [k for k, value in op.attrs.items() if value == effective_attribute(graph, bare, k)]
    return ["activations"] if spells_default_activations(op) else names


@rewrite("drop-defaults", "", "drop the attributes that only spell a default from {ops}")
def drop_defaults(s: Speller) -> None:
    """An attribute that equals its default, such as an LSTM's usual activations → none"""
    if not (names := _spelt_defaults(s.graph, s.op)):
        raise does_not_apply("no attribute has its default value")
    s.edit(**dict.fromkeys(names))


@rewrite("float-exponent", "Pow", "make the exponent a float in {ops}")
def float_exponent(s: Speller) -> None:
    """Pow(x, n) → Pow(x, n in the type of x)"""
    s.require_floats()
    if (exponent := s.operands()[1]).dtype == s.x.dtype:
        raise does_not_apply("its operands have one type")
    is_constant = s.graph.constant(exponent) is not None
    dtype = s.x.dtype
    s.edit({1: s.constant(s.array(exponent), dtype) if is_constant else s.cast(exponent, dtype)})


@rewrite("fold-gemm-scales", "Gemm", "fold alpha and beta into the operands of {ops}")
def fold_gemm_scales(s: Speller) -> None:
    """Gemm(a, b, c) with α or β → Gemm(a, α * b, β * c)"""
    s.require_floats()
    if s.attr("alpha") == s.attr("beta") == 1:
        raise does_not_apply("its alpha and beta are 1")
    scaled = {}
    for position, factor in ((1, s.attr("alpha")), (2, s.attr("beta"))):
        if factor == 1 or (operand := s.operand(position)) is None:
            continue
        source = s.graph.producer(operand)
        if s.graph.constant(operand):
            scaled[position] = s.constant(s.array(operand).astype(float) * factor, operand.dtype)
        elif (
            source.kind == "DequantizeLinear" and factor > 0 and s.graph.constant(source.inputs[1])
        ):
            data, scale, *zero = (s.graph.value(v) for v in source.inputs if v is not None)
            scale = s.constant(s.array(scale).astype(float) * factor, scale.dtype)
            scaled[position] = s(source.qualified_kind, data, scale, *zero, **source.attrs)
        else:
            scaled[position] = s.scale(operand, factor)
    s.edit(scaled, alpha=None, beta=None)


@rewrite("fold-dilation", "Conv ConvTranspose", "fold the dilation into the weights of {ops}")
def fold_dilation(s: Speller) -> None:
    """A dilated Conv → one with a larger kernel that has zeros between the weights"""
    if max(dilations := s.op.attr("dilations") or (1,)) == 1:
        raise does_not_apply("it is not dilated")
    weights = s.array(s.operand(1))
    kernel = [(size - 1) * d + 1 for size, d in zip(weights.shape[2:], dilations, strict=True)]
    s.require_room(shape := (*weights.shape[:2], *kernel))
    spread = np.zeros(shape, weights.dtype)
    spread[tuple(slice(None, None, d) for d in (1, 1, *dilations))] = weights
    s.edit({1: spread}, dilations=None, kernel_shape=kernel)


@rewrite("explicit-pads", "Conv MaxPool AveragePool", "write out the padding of {ops}")
def explicit_pads(s: Speller) -> None:
    """auto_pad → pads"""
    if (mode := s.attr("auto_pad")) == "NOTSET" or s.op.attr("ceil_mode"):
        raise does_not_apply("it has no auto_pad")
    if mode == "VALID":
        return s.edit(auto_pad=None)
    axes = range(2, s.rank(s.x))
    kernel = s.op.attr("kernel_shape") or s.sizes(s.operands()[1], axes)
    strides, dilations = (s.op.attr(name) or [1] * len(axes) for name in ("strides", "dilations"))
    totals = [
        max(0, (math.ceil(size / stride) - 1) * stride + (k - 1) * d + 1 - size)
        for size, k, stride, d in zip(s.sizes(s.x, axes), kernel, strides, dilations, strict=True)
    ]
    lesser, greater = [total // 2 for total in totals], [(total + 1) // 2 for total in totals]
    s.edit(auto_pad=None, pads=lesser + greater if mode == "SAME_UPPER" else greater + lesser)


@rewrite("flatten-layer-norm", "LayerNormalization", "normalise one flat axis in {ops}")
def flatten_layer_norm(s: Speller) -> Value:
    """LayerNormalization over several axes → the same over one, between two Reshapes"""
    s.require_one_result()
    if (axis := s.attr("axis") % max(s.rank(s.x), 1)) >= s.rank(s.x) - 1:
        raise does_not_apply("it has one axis")
    x, *weights = s.operands()
    sizes = s.sizes(x)
    if any(math.prod(s.sizes(each)[: -len(sizes[axis:])]) != 1 for each in weights):
        raise declined("broadcasts", f"the weights of {s.op.name} vary outside its axes")
    flat = [_flatten_weights(s, each, sizes[axis:]) for each in weights]
    rows = s.reshape(x, [*sizes[:axis], math.prod(sizes[axis:])])
    return s.reshape(s(s.op.kind, rows, *flat, **{**s.op.attrs, "axis": -1}), sizes)


def _flatten_weights(s: Speller, weights: Value, sizes: tuple[int, ...]) -> Value:
    """Broadcast a norm's scale or bias to the sizes that it covers, and flatten it."""
    if s.graph.constant(weights):
        data = s.array(weights)
        whole = np.broadcast_to(data.reshape(data.shape[-len(sizes) :]), sizes)
        return s.constant(whole.ravel(), weights.dtype)
    whole_value = weights if weights.shape == sizes else s("Expand", weights, np.array(sizes))
    return s.reshape(whole_value, [math.prod(sizes)])


@rewrite("clip-as-min-max", "Clip", "spell {ops} with Max and Min")
def clip_as_min_max(s: Speller) -> Value:
    """Clip(x, low, high) → Min(Max(x, low), high)"""
    if s.opset < 8:
        raise declined("broadcasts", "before opset 8, Max and Min do not broadcast")
    result = s.x
    for kind, name, position in (("Max", "min", 1), ("Min", "max", 2)):
        if (bound := s.operand(position) or s.op.attr(name)) is not None:
            result = s(kind, result, bound)
    if result.id == s.x.id:
        raise does_not_apply("it has no bounds")
    return result
