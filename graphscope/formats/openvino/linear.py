"""Converters for OpenVINO's matrix products and normalizations."""

from __future__ import annotations

import math

import numpy as np

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import NetBuilder, Opaque
from graphscope.formats.openvino.layer import Converter, OvLayer
from graphscope.formats.openvino.rearrange import transpose_lazily
from graphscope.formats.openvino.shapes import known_axis, rank
from graphscope.ir.records import Value


def _swap_last_axes(net: NetBuilder, x: Value) -> Value:
    last = rank(x) - 1
    return transpose_lazily(net, x, [*range(last - 1), last, last - 1]) if last > 0 else x


def convert_matmul(layer: OvLayer) -> Value:
    """Convert MatMul, or legacy GEMM, which is alpha·a·b + beta·c."""
    p, net, (a, b, *c) = layer.attrs, layer.net, layer.inputs(2, 3 if layer.is_legacy else 2)
    trans_a, trans_b = p.flag("transpose_a"), p.flag("transpose_b")
    alpha, beta = p.number("alpha", 1.0), p.number("beta", 1.0)
    if (c or trans_a or trans_b or alpha != 1) and rank(a) == rank(b) == 2 and a.dtype == "float32":
        return net.op("Gemm", a, b, *c, transA=trans_a, transB=trans_b, alpha=alpha, beta=beta)
    a = _swap_last_axes(net, a) if trans_a else a
    y = net.op("MatMul", a, _swap_last_axes(net, b) if trans_b else b)
    return lower.weighted_sum(net, [y, *c], [alpha, beta]) if c else lower.affine(net, y, alpha)


def convert_attention(layer: OvLayer) -> Value:
    """Expand ScaledDotProductAttention into matrix products, a mask and a softmax."""
    net, (query, key, value, *rest) = layer.net, layer.inputs(3, 6)
    if len(rest) > 2:
        raise Opaque("it has attention sinks")
    scores = net.op("MatMul", query, _swap_last_axes(net, key))
    if len(rest) > 1:
        scores = net.op("Mul", scores, rest[1])
    else:
        depth = lower.cast(net, net.op("Shape", query, start=-1), query.dtype or "float32")
        scores = net.op("Div", scores, net.op("Sqrt", depth))
    mask = rest[0] if rest else None
    if layer.attrs.flag("causal"):
        ones = net.op("Expand", np.array(True), net.op("Shape", scores, start=-2))
        mask = net.op("Trilu", ones, upper=0)
    if mask and mask.dtype == "bool":
        scores = net.op("Where", mask, scores, np.array(-math.inf, scores.dtype))
    elif mask:
        scores = net.op("Add", scores, mask)
    return net.op("MatMul", net.op("Softmax", scores, axis=-1), value)


def convert_batch_norm(layer: OvLayer) -> Value:
    """Convert BatchNormInference to BatchNormalization.

    In opset 1, some writers put the data third.
    """
    operands = layer.inputs(5)
    operands.insert(0, operands.pop(2 if len(operands[2].shape or ()) > 1 else 0))
    epsilon = layer.attrs.number(layer.attrs.first_present("epsilon", "eps"))
    return layer.net.op("BatchNormalization", *operands, epsilon=epsilon)


def convert_group_norm(layer: OvLayer) -> Value:
    groups, epsilon = layer.attrs.integer("num_groups"), layer.attrs.number("epsilon")
    return layer.net.op("GroupNormalization", *layer.inputs(3), num_groups=groups, epsilon=epsilon)


def convert_mvn(layer: OvLayer) -> Value:
    """Convert mean-variance normalization, whose axes are an input or attributes."""
    p, x = layer.attrs, layer.data_input
    if len(layer.inputs(1, 2)) == 2:
        axes = layer.input_ints(1, lambda: [-1])
    else:
        first = 1 if p.flag("across_channels") else 2
        axes = p.integers("reduction_axes", range(first, rank(x)))
    if not axes:
        return layer.net.op("Sub", x, x)
    eps, mode = p.number("eps"), p.choice("eps_mode", "inside_sqrt outside_sqrt", "inside_sqrt")
    attrs = {"eps": eps, "eps_mode": mode, "normalize_variance": p.flag("normalize_variance")}
    return layer.net.op("MVN", x, axes=axes, **attrs)


def convert_normalize_l2(layer: OvLayer) -> Value:
    net, x = layer.net, layer.data_input
    if not (axes := layer.input_ints(1, lambda: [1])):
        return net.op("Abs", net.op("Sign", x))  # each element is divided by itself
    mode = layer.attrs.choice("eps_mode", "add max")
    return net.op("NormalizeL2", x, axes=axes, eps=layer.attrs.number("eps"), eps_mode=mode)


def convert_grn(layer: OvLayer) -> Value:
    """Convert global response normalization to an L2 normalization across channels."""
    return layer.net.op("NormalizeL2", layer.x, axes=[1], eps=layer.attrs.number("bias", 1.0))


def convert_lrn(layer: OvLayer) -> Value:
    x = layer.data_input
    axes = sorted(known_axis(x, axis) for axis in layer.input_ints(1, lambda: [1]))
    return _lower_lrn(layer, x, axes, layer.attrs.integer("size"), layer.attrs.number("bias"))


def convert_legacy_lrn(layer: OvLayer) -> Value:
    p = layer.attrs
    across = p.choice("region", "across same within", "across") == "across"
    bias = p.number(p.first_present("k", "bias"), 1.0)
    return _lower_lrn(layer, layer.x, [1] if across else [2, 3], p.integer("local_size"), bias)


def _lower_lrn(layer: OvLayer, x: Value, axes: list[int], size: int, bias: float) -> Value:
    """Compute local response normalization over any `axes`, with ONNX's LRN or an average pool.

    For an even size, the CPU plugin sums a window that is one smaller.
    """
    size = lower.check_lrn_size(size)
    net, odd, beta = layer.net, size - 1 + size % 2, layer.attrs.number("beta")
    alpha = layer.attrs.number("alpha") * (odd / size) ** len(axes)
    if axes == [1] and rank(x) == 4:
        return net.op("LRN", x, size=odd, alpha=alpha, beta=beta, bias=bias)
    mean = net.op("Mul", x, x)
    if outer := bool(axes and axes[0] < 2):  # a pool leaves two axes alone
        mean = net.op("Unsqueeze", mean, [0, 1])
    kernel = [odd if n in axes else 1 for n in range(0 if outer else 2, rank(x))]
    pads = [side // 2 for side in kernel] * 2
    if len(kernel) > 3:
        raise Opaque(f"it sums over axes {axes} of {rank(x)}")
    mean = net.op("AveragePool", mean, kernel_shape=kernel, pads=pads, count_include_pad=1)
    mean = net.op("Squeeze", mean, [0, 1]) if outer else mean
    return net.op("Mul", x, lower.power(net, mean, -beta, alpha, bias))


def convert_fake_quantize(layer: OvLayer) -> Value:
    return layer.net.op("FakeQuantize", *layer.inputs(5), levels=layer.attrs.integer("levels"))


def convert_einsum(layer: OvLayer) -> Value:
    return layer.net.op("Einsum", *layer.inputs(1, None), equation=layer.attrs.text("equation"))


_BOTH = {"FakeQuantize": convert_fake_quantize, "GRN": convert_grn, "MVN": convert_mvn}
LEGACY: dict[str, Converter] = {
    **_BOTH,
    "GEMM": convert_matmul,
    "LRN": convert_legacy_lrn,
    "Norm": convert_legacy_lrn,
    "Quantize": convert_fake_quantize,
}
CURRENT: dict[str, Converter] = {
    **_BOTH,
    "BatchNormInference": convert_batch_norm,
    "Einsum": convert_einsum,
    "GroupNormalization": convert_group_norm,
    "LRN": convert_lrn,
    "MatMul": convert_matmul,
    "NormalizeL2": convert_normalize_l2,
    "ScaledDotProductAttention": convert_attention,
}
