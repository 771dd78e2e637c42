"""Matrix products and norms."""

from __future__ import annotations

import math

import numpy as np

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Net, Opaque
from graphscope.formats.openvino.constants import transposed
from graphscope.formats.openvino.layer import Layer, Reader
from graphscope.formats.openvino.shapes import axis_in, rank
from graphscope.ir.records import Value


def _turned(net: Net, x: Value) -> Value:
    last = rank(x) - 1
    return transposed(net, x, [*range(last - 1), last, last - 1]) if last > 0 else x


def matmul(layer: Layer) -> Value:
    """And legacy GEMM, which is alpha·a·b + beta·c."""
    p, net, (a, b, *c) = layer.p, layer.net, layer.inputs(2, 3 if layer.is_legacy else 2)
    turn_a, turn_b = p.flag("transpose_a"), p.flag("transpose_b")
    alpha, beta = p.number("alpha", 1.0), p.number("beta", 1.0)
    if (c or turn_a or turn_b or alpha != 1) and rank(a) == rank(b) == 2 and a.dtype == "float32":
        return net.op("Gemm", a, b, *c, transA=turn_a, transB=turn_b, alpha=alpha, beta=beta)
    y = net.op("MatMul", _turned(net, a) if turn_a else a, _turned(net, b) if turn_b else b)
    return lower.weighted_sum(net, [y, *c], [alpha, beta]) if c else lower.affine(net, y, alpha)


def attention(layer: Layer) -> Value:
    net, (query, key, value, *rest) = layer.net, layer.inputs(3, 6)
    if len(rest) > 2:
        raise Opaque("it has attention sinks")
    scores = net.op("MatMul", query, _turned(net, key))
    if len(rest) > 1:
        scores = net.op("Mul", scores, rest[1])
    else:
        depth = lower.cast(net, net.op("Shape", query, start=-1), query.dtype or "float32")
        scores = net.op("Div", scores, net.op("Sqrt", depth))
    mask = rest[0] if rest else None
    if layer.p.flag("causal"):
        ones = net.op("Expand", np.array(True), net.op("Shape", scores, start=-2))
        mask = net.op("Trilu", ones, upper=0)
    if mask and mask.dtype == "bool":
        scores = net.op("Where", mask, scores, np.array(-math.inf, scores.dtype))
    elif mask:
        scores = net.op("Add", scores, mask)
    return net.op("MatMul", net.op("Softmax", scores, axis=-1), value)


def batch_norm(layer: Layer) -> Value:
    """In opset 1, some writers put the data third."""
    operands = layer.inputs(5)
    operands.insert(0, operands.pop(2 if len(operands[2].shape or ()) > 1 else 0))
    epsilon = layer.p.number(layer.p.spelling("epsilon", "eps"))
    return layer.net.op("BatchNormalization", *operands, epsilon=epsilon)


def group_norm(layer: Layer) -> Value:
    groups, epsilon = layer.p.whole("num_groups"), layer.p.number("epsilon")
    return layer.net.op("GroupNormalization", *layer.inputs(3), num_groups=groups, epsilon=epsilon)


def mvn(layer: Layer) -> Value:
    p, x = layer.p, layer.data
    if len(layer.inputs(1, 2)) == 2:
        axes = layer.ints(1, lambda: [-1])
    else:
        first = 1 if p.flag("across_channels") else 2
        axes = p.wholes("reduction_axes", range(first, rank(x)))
    if not axes:
        return layer.net.op("Sub", x, x)
    eps, mode = p.number("eps"), p.choice("eps_mode", "inside_sqrt outside_sqrt", "inside_sqrt")
    attrs = {"eps": eps, "eps_mode": mode, "normalize_variance": p.flag("normalize_variance")}
    return layer.net.op("MVN", x, axes=axes, **attrs)


def normalize_l2(layer: Layer) -> Value:
    net, x = layer.net, layer.data
    if not (axes := layer.ints(1, lambda: [1])):
        return net.op("Abs", net.op("Sign", x))  # each element is divided by itself
    mode = layer.p.choice("eps_mode", "add max")
    return net.op("NormalizeL2", x, axes=axes, eps=layer.p.number("eps"), eps_mode=mode)


def grn(layer: Layer) -> Value:
    return layer.net.op("NormalizeL2", layer.x, axes=[1], eps=layer.p.number("bias", 1.0))


def lrn(layer: Layer) -> Value:
    axes = sorted(axis_in(layer.data, axis) for axis in layer.ints(1, lambda: [1]))
    return _lrn(layer, layer.data, axes, layer.p.whole("size"), layer.p.number("bias"))


def legacy_lrn(layer: Layer) -> Value:
    p = layer.p
    across = p.choice("region", "across same within", "across") == "across"
    bias = p.number(p.spelling("k", "bias"), 1.0)
    return _lrn(layer, layer.x, [1] if across else [2, 3], p.whole("local_size"), bias)


def _lrn(layer: Layer, x: Value, axes: list[int], size: int, bias: float) -> Value:
    """Of an even size, the CPU plugin sums a window that is one smaller."""
    size = lower.lrn_size(size)
    net, odd, beta = layer.net, size - 1 + size % 2, layer.p.number("beta")
    alpha = layer.p.number("alpha") * (odd / size) ** len(axes)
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


def fake_quantize(layer: Layer) -> Value:
    return layer.net.op("FakeQuantize", *layer.inputs(5), levels=layer.p.whole("levels"))


def einsum(layer: Layer) -> Value:
    return layer.net.op("Einsum", *layer.inputs(1, None), equation=layer.p.text("equation"))


_BOTH: dict[str, Reader] = {"FakeQuantize": fake_quantize, "GRN": grn, "MVN": mvn}
LEGACY: dict[str, Reader] = {
    **_BOTH,
    "GEMM": matmul,
    "LRN": legacy_lrn,
    "Norm": legacy_lrn,
    "Quantize": fake_quantize,
}
CURRENT: dict[str, Reader] = {
    **_BOTH,
    "BatchNormInference": batch_norm,
    "Einsum": einsum,
    "GroupNormalization": group_norm,
    "LRN": lrn,
    "MatMul": matmul,
    "NormalizeL2": normalize_l2,
    "ScaledDotProductAttention": attention,
}
