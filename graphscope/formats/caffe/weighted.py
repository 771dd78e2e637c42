"""Caffe's layers that have weights or a sliding window."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphscope.formats.caffe.layer import Layer, Reader
from graphscope.formats.caffe.prototxt import Message
from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Opaque
from graphscope.ir.records import Value
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, format_shape


def convolution(layer: Layer, kind: str = "Conv", depthwise: bool = False) -> list[Value]:
    """Each bottom gives a top, all with the same weights."""
    p, x = layer.settings("convolution_param"), layer.inputs(1, None)[0]
    if lower.axis_of(x, p.whole("axis", 1)) != 1:
        raise Opaque("its channels are not on axis 1")
    window = _window(p, lower.rank_of(x) - 2)
    window["dilations"] = _per_axis(p, "dilation", "dilation", lower.rank_of(x) - 2, 1)
    channels, out = lower.size_of(x, 1, 2), p.whole("num_output")
    group = p.whole("group", (channels or out) if depthwise else 1)
    if min(group, out) < 1 or out % group or (channels or 0) % group:
        raise ValueError(f"{group} groups do not divide {channels or '?'} channels into {out}")
    sides = (out, channels and channels // group) if kind == "Conv" else (channels, out // group)
    blobs = _weights_and_bias(layer, p, (*sides, *window["kernel_shape"]))
    tops = [layer.net.op(kind, each, *blobs, group=group, **window) for each in layer.bottoms]
    return [layer.net.declare(y, None, (None, out, *[None] * len(window["strides"]))) for y in tops]


def _weights_and_bias(layer: Layer, p: Message, shape: tuple[int | None, ...]) -> list[Value]:
    """Return the layer's weights in this shape, then its bias unless `bias_term` is off."""
    bias = {"bias": [p.whole("num_output")]} if p.flag("bias_term", True) else {}
    return layer.blobs(weights=shape, **bias)


def pooling(layer: Layer) -> Value:
    p = layer.settings("pooling_param")
    method = p.choice("pool", "MAX AVE STOCHASTIC", "MAX")
    if method == "STOCHASTIC" or len(layer.tops) > 1:
        raise Opaque("it is stochastic, or gives a mask")
    kind = "MaxPool" if method == "MAX" else "AveragePool"
    rounds_up = p.choice("round_mode", "CEIL FLOOR", "CEIL") == "CEIL" and p.flag("ceil_mode", True)
    if p.flag("global_pooling"):
        p.asked |= {"pad", "stride"}
        return layer.net.op(f"Global{kind}", layer.x)
    window = _window(p, lower.rank_of(layer.x) - 2)
    attrs = {"ceil_mode": rounds_up, "count_include_pad": method == "AVE" or None}
    return layer.net.op(kind, layer.x, **attrs, **window)


def _window(p: Message, axes: int) -> dict[str, Any]:
    if axes < 1:
        raise ValueError(f"its bottom has rank {axes + 2}, and so no axis to slide along")
    return {
        "kernel_shape": _per_axis(p, "kernel_size", "kernel", axes, None),
        "strides": _per_axis(p, "stride", "stride", axes, 1),
        "pads": _per_axis(p, "pad", "pad", axes, 0) * 2,
    }


def _per_axis(p: Message, name: str, stem: str, axes: int, default: int | None) -> list[int]:
    sizes = p.wholes(name)
    if f"{stem}_h" in p or f"{stem}_w" in p:
        sizes = [p.whole(f"{stem}_{side}", sizes[0] if sizes else default) for side in "hw"]
    sizes = sizes or [p.whole(name, default)]
    if len(sizes) not in (1, axes) or min(sizes) < (name != "pad"):
        raise ValueError(f"{name} {sizes} does not fit {axes} spatial axes")
    return sizes * (axes // len(sizes))


def inner_product(layer: Layer) -> Value:
    p, x = layer.settings("inner_product_param"), layer.x
    axis, out = lower.axis_of(x, p.whole("axis", 1)), p.whole("num_output")
    by_rows, width = not p.flag("transpose"), lower.size_of(x, axis)
    weights, *bias = _weights_and_bias(layer, p, (out, width) if by_rows else (width, out))
    return lower.fully_connected(layer.net, x, weights, bias[0] if bias else None, axis, by_rows)


def embed(layer: Layer) -> Value:
    p, net = layer.settings("embed_param"), layer.net
    out = p.whole("num_output")
    table, *bias = _weights_and_bias(layer, p, (p.whole("input_dim"), out))
    rows = net.op("Gather", table, lower.cast(net, layer.x, "int64"))
    return lower.chained(net, "Add", [rows, *bias])


def batch_norm(layer: Layer) -> Value:
    """The blobs are sums of means and of variances, and the count to divide them by."""
    p, net, x = layer.settings("batch_norm_param"), layer.net, layer.x
    eps = p.number("eps", 1e-5)
    if not p.flag("use_global_stats", True):
        return net.op("MVN", x, axes=[0, *range(2, lower.rank_of(x))], eps=eps)
    channels = [lower.size_of(x, 1, 2) if lower.rank_of(x) > 1 else 1]
    means, variances, count = layer.tensors(channels, channels, [1])

    def averaged(sums: Tensor, role: str) -> Value:
        def load() -> Array:
            (total,) = count.array()
            return np.asarray(sums.array() * (1 / total if total else 0), np.float32)

        return net.constant(Tensor("float32", sums.shape, load, in_source=sums.in_source), role)

    return lower.standardised(net, x, averaged(means, "mean"), averaged(variances, "variance"), eps)


def scale(layer: Layer) -> Value:
    p = layer.settings("scale_param")
    factor, *bias = _operands(layer, p, "scale", p.flag("bias_term"))
    return lower.chained(layer.net, "Add", [layer.net.op("Mul", layer.bottoms[0], factor), *bias])


def bias(layer: Layer) -> Value:
    (shift,) = _operands(layer, layer.settings("bias_param"), "bias", False)
    return layer.net.op("Add", layer.bottoms[0], shift)


def _operands(layer: Layer, p: Message, role: str, biased: bool) -> list[Value]:
    """Learnt, or a second bottom. Either lines up with the first bottom from `axis` on."""
    x, *given = layer.inputs(1, 2)
    axis, count = p.whole("axis", 1), p.whole("num_axes", 1)
    count = lower.rank_of(given[0]) if given else count
    start = lower.axis_of(x, axis) if count else 0
    end = lower.rank_of(x) if count == -1 else start + count
    if not start <= end <= lower.rank_of(x):
        raise ValueError(f"{count} axes from axis {axis} do not fit {format_shape(x.shape)}")
    trailing = lower.rank_of(x) - end if count and x.shape is not None else 0
    shape = (*(lower.size_of(x, n, n + 1) for n in range(start, end)), *[1] * trailing)
    learnt = {} if given else {role: shape}
    if given and trailing:
        given = [layer.net.op("Unsqueeze", given[0], list(range(count, count + trailing)))]
    learnt |= {"bias": shape} if biased else {}
    operands = [*given, *(layer.blobs(**learnt) if learnt else ())]
    return [_lined_up(layer, each, end) for each in operands] if count else operands


def _lined_up(layer: Layer, operand: Value, end: int) -> Value:
    """After a custom layer, only the run can tell how many axes follow those that it covers."""
    net, x = layer.net, layer.bottoms[0]
    if x.shape is not None or operand.shape == (1,):
        return operand
    ones = net.op("Expand", [1], net.op("Sub", net.op("Shape", net.op("Shape", x)), end))
    return net.op("Reshape", operand, net.op("Concat", net.op("Shape", operand), ones, axis=0))


def prelu(layer: Layer) -> Value:
    shared = layer.settings("prelu_param").flag("channel_shared")
    return layer.net.op("PRelu", layer.x, _per_channel(layer, "slope", shared))


def normalize(layer: Layer) -> Value:
    p, x = layer.settings("norm_param", "normalize_param", "normalize_bbox_param"), layer.x
    axes = list(range(1, lower.rank_of(x))) if p.flag("across_spatial", True) else [1]
    unit = layer.net.op("NormalizeL2", x, axes=axes, eps=p.number("eps", 1e-10))
    return layer.net.op("Mul", unit, _per_channel(layer, "scale", p.flag("channel_shared", True)))


def _per_channel(layer: Layer, role: str, shared: bool) -> Value:
    x = layer.x
    shape = [1] if shared else [lower.size_of(x, 1, 2), *[1] * (len(x.shape or ()) - 2)]
    return _lined_up(layer, layer.blobs(**{role: shape})[0], 2)


READERS: dict[str, Reader] = {
    "BatchNorm": batch_norm,
    "Bias": bias,
    "Convolution": convolution,
    "ConvolutionDepthwise": lambda layer: convolution(layer, depthwise=True),
    "Deconvolution": lambda layer: convolution(layer, "ConvTranspose"),
    "DepthwiseConvolution": lambda layer: convolution(layer, depthwise=True),
    "Embed": embed,
    "FullyConnected": inner_product,
    "InnerProduct": inner_product,
    "Normalize": normalize,
    "Pooling": pooling,
    "PReLU": prelu,
    "Scale": scale,
}
