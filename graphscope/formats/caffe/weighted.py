"""Converters for Caffe's layers that have weights or a sliding window."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphscope.formats.caffe.layer import CaffeLayer, Converter
from graphscope.formats.caffe.prototxt import Message
from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Opaque
from graphscope.ir.records import Value
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, format_shape


def convert_convolution(
    layer: CaffeLayer, kind: str = "Conv", depthwise: bool = False
) -> list[Value]:
    """Convert a convolution or deconvolution to the ONNX op `kind`.

    Each bottom gives a top, all with the same weights.
    """
    p, x = layer.params("convolution_param"), layer.inputs(1, None)[0]
    if lower.positive_axis(x, p.integer("axis", 1)) != 1:
        raise Opaque("its channels are not on axis 1")
    window = _window_attrs(p, lower.rank_of(x) - 2)
    window["dilations"] = _read_per_axis(p, "dilation", "dilation", lower.rank_of(x) - 2, 1)
    channels, out = lower.numel(x, 1, 2), p.integer("num_output")
    group = p.integer("group", (channels or out) if depthwise else 1)
    if min(group, out) < 1 or out % group or (channels or 0) % group:
        raise ValueError(f"{group} groups do not divide {channels or '?'} channels into {out}")
    sides = (out, channels and channels // group) if kind == "Conv" else (channels, out // group)
    blobs = _weights_and_bias(layer, p, (*sides, *window["kernel_shape"]))
    tops = [layer.net.op(kind, each, *blobs, group=group, **window) for each in layer.bottoms]
    out_shape = (None, out, *[None] * len(window["strides"]))
    return [layer.net.refine_type(y, None, out_shape) for y in tops]


def _weights_and_bias(layer: CaffeLayer, p: Message, shape: tuple[int | None, ...]) -> list[Value]:
    """Return the layer's weights in this shape, then its bias unless `bias_term` is off."""
    bias = {"bias": [p.integer("num_output")]} if p.flag("bias_term", True) else {}
    return layer.blobs(weights=shape, **bias)


def convert_pooling(layer: CaffeLayer) -> Value:
    p = layer.params("pooling_param")
    method = p.choice("pool", "MAX AVE STOCHASTIC", "MAX")
    if method == "STOCHASTIC" or len(layer.tops) > 1:
        raise Opaque("it is stochastic, or gives a mask")
    kind = "MaxPool" if method == "MAX" else "AveragePool"
    rounds_up = p.choice("round_mode", "CEIL FLOOR", "CEIL") == "CEIL" and p.flag("ceil_mode", True)
    if p.flag("global_pooling"):
        p.accessed |= {"pad", "stride"}
        return layer.net.op(f"Global{kind}", layer.x)
    window = _window_attrs(p, lower.rank_of(layer.x) - 2)
    attrs = {"ceil_mode": rounds_up, "count_include_pad": method == "AVE" or None}
    return layer.net.op(kind, layer.x, **attrs, **window)


def _window_attrs(p: Message, axes: int) -> dict[str, Any]:
    """Read ONNX's kernel_shape, strides and pads for this many spatial axes."""
    if axes < 1:
        raise ValueError(f"its bottom has rank {axes + 2}, and so no axis to slide along")
    return {
        "kernel_shape": _read_per_axis(p, "kernel_size", "kernel", axes, None),
        "strides": _read_per_axis(p, "stride", "stride", axes, 1),
        "pads": _read_per_axis(p, "pad", "pad", axes, 0) * 2,
    }


def _read_per_axis(p: Message, name: str, stem: str, axes: int, default: int | None) -> list[int]:
    """Read one integer for each spatial axis, from `name` or from `<stem>_h` and `<stem>_w`."""
    sizes = p.integers(name)
    if f"{stem}_h" in p or f"{stem}_w" in p:
        sizes = [p.integer(f"{stem}_{side}", sizes[0] if sizes else default) for side in "hw"]
    sizes = sizes or [p.integer(name, default)]
    if len(sizes) not in (1, axes) or min(sizes) < (name != "pad"):
        raise ValueError(f"{name} {sizes} does not fit {axes} spatial axes")
    return sizes * (axes // len(sizes))


def convert_inner_product(layer: CaffeLayer) -> Value:
    p, x = layer.params("inner_product_param"), layer.x
    axis, out = lower.positive_axis(x, p.integer("axis", 1)), p.integer("num_output")
    out_first, width = not p.flag("transpose"), lower.numel(x, axis)
    weights, *bias = _weights_and_bias(layer, p, (out, width) if out_first else (width, out))
    return lower.fully_connected(layer.net, x, weights, bias[0] if bias else None, axis, out_first)


def convert_embed(layer: CaffeLayer) -> Value:
    p, net = layer.params("embed_param"), layer.net
    out = p.integer("num_output")
    table, *bias = _weights_and_bias(layer, p, (p.integer("input_dim"), out))
    rows = net.op("Gather", table, lower.cast(net, layer.x, "int64"))
    return lower.fold_binary(net, "Add", [rows, *bias])


def convert_batch_norm(layer: CaffeLayer) -> Value:
    """Convert BatchNorm, which in Caffe neither scales nor shifts.

    The blobs are sums of means and of variances, and the count to divide them by.
    """
    p, net, x = layer.params("batch_norm_param"), layer.net, layer.x
    eps = p.number("eps", 1e-5)
    if not p.flag("use_global_stats", True):
        return net.op("MVN", x, axes=[0, *range(2, lower.rank_of(x))], eps=eps)
    channels = [lower.numel(x, 1, 2) if lower.rank_of(x) > 1 else 1]
    means, variances, count = layer.tensors(channels, channels, [1])

    def averaged(sums: Tensor, role: str) -> Value:
        def load() -> Array:
            (total,) = count.array()
            return np.asarray(sums.array() * (1 / total if total else 0), np.float32)

        return net.constant(Tensor("float32", sums.shape, load, in_source=sums.in_source), role)

    mean, variance = averaged(means, "mean"), averaged(variances, "variance")
    return lower.plain_batch_norm(net, x, mean, variance, eps)


def convert_scale(layer: CaffeLayer) -> Value:
    p = layer.params("scale_param")
    factor, *bias = _scale_or_bias_operands(layer, p, "scale", p.flag("bias_term"))
    scaled = layer.net.op("Mul", layer.bottoms[0], factor)
    return lower.fold_binary(layer.net, "Add", [scaled, *bias])


def convert_bias(layer: CaffeLayer) -> Value:
    (shift,) = _scale_or_bias_operands(layer, layer.params("bias_param"), "bias", False)
    return layer.net.op("Add", layer.bottoms[0], shift)


def _scale_or_bias_operands(layer: CaffeLayer, p: Message, role: str, biased: bool) -> list[Value]:
    """Return what a Scale or Bias layer applies, shaped to broadcast against its first input.

    The first is a weight blob or the second bottom, and lines up from `axis` on. With `biased`, a
    bias follows.
    """
    x, *given = layer.inputs(1, 2)
    axis, count = p.integer("axis", 1), p.integer("num_axes", 1)
    count = lower.rank_of(given[0]) if given else count
    start = lower.positive_axis(x, axis) if count else 0
    end = lower.rank_of(x) if count == -1 else start + count
    if not start <= end <= lower.rank_of(x):
        raise ValueError(f"{count} axes from axis {axis} do not fit {format_shape(x.shape)}")
    trailing = lower.rank_of(x) - end if count and x.shape is not None else 0
    shape = (*(lower.numel(x, n, n + 1) for n in range(start, end)), *[1] * trailing)
    learned = {} if given else {role: shape}
    if given and trailing:
        given = [layer.net.op("Unsqueeze", given[0], list(range(count, count + trailing)))]
    learned |= {"bias": shape} if biased else {}
    operands = [*given, *(layer.blobs(**learned) if learned else ())]
    return [_align_for_broadcast(layer, each, end) for each in operands] if count else operands


def _align_for_broadcast(layer: CaffeLayer, operand: Value, end: int) -> Value:
    """Append axes of size 1 to `operand` at run time, if the input's rank is unknown.

    The operand covers the input's axes up to `end`. After a custom layer, only the run can tell how
    many follow.
    """
    net, x = layer.net, layer.bottoms[0]
    if x.shape is not None or operand.shape == (1,):
        return operand
    ones = net.op("Expand", [1], net.op("Sub", net.op("Shape", net.op("Shape", x)), end))
    return net.op("Reshape", operand, net.op("Concat", net.op("Shape", operand), ones, axis=0))


def convert_prelu(layer: CaffeLayer) -> Value:
    shared = layer.params("prelu_param").flag("channel_shared")
    return layer.net.op("PRelu", layer.x, _per_channel_blob(layer, "slope", shared))


def convert_normalize(layer: CaffeLayer) -> Value:
    """Convert SSD's Normalize: an L2 normalization, then a learned scale."""
    p, x = layer.params("norm_param", "normalize_param", "normalize_bbox_param"), layer.x
    axes = list(range(1, lower.rank_of(x))) if p.flag("across_spatial", True) else [1]
    unit = layer.net.op("NormalizeL2", x, axes=axes, eps=p.number("eps", 1e-10))
    scale = _per_channel_blob(layer, "scale", p.flag("channel_shared", True))
    return layer.net.op("Mul", unit, scale)


def _per_channel_blob(layer: CaffeLayer, role: str, shared: bool) -> Value:
    """Return the layer's one blob, shaped to broadcast along the channels unless `shared`."""
    x = layer.x
    shape = [1] if shared else [lower.numel(x, 1, 2), *[1] * (len(x.shape or ()) - 2)]
    return _align_for_broadcast(layer, layer.blobs(**{role: shape})[0], 2)


CONVERTERS: dict[str, Converter] = {
    "BatchNorm": convert_batch_norm,
    "Bias": convert_bias,
    "Convolution": convert_convolution,
    "ConvolutionDepthwise": lambda layer: convert_convolution(layer, depthwise=True),
    "Deconvolution": lambda layer: convert_convolution(layer, "ConvTranspose"),
    "DepthwiseConvolution": lambda layer: convert_convolution(layer, depthwise=True),
    "Embed": convert_embed,
    "FullyConnected": convert_inner_product,
    "InnerProduct": convert_inner_product,
    "Normalize": convert_normalize,
    "Pooling": convert_pooling,
    "PReLU": convert_prelu,
    "Scale": convert_scale,
}
