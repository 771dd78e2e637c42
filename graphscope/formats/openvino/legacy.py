"""Converters for the legacy layers that came from Caffe, and that IR 10 spells with other ops."""

from __future__ import annotations

import math

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.openvino.layer import Converter, OvLayer
from graphscope.formats.openvino.shapes import known_axis, known_dims, rank
from graphscope.ir.records import Value
from graphscope.ir.types import format_shape


def convert_fully_connected(layer: OvLayer) -> Value:
    p, x = layer.attrs, layer.inputs(1, 3)[0]
    out = p.integer(p.first_present("out_size", "num_output"))
    axis = 2 if rank(x) == len(layer.out_shape) == 3 and layer.out_shape[2] == out else 1
    weights = layer.blob("weights", 1, [out, math.prod(known_dims(x.shape)[axis:])])
    y = lower.fully_connected(layer.net, x, weights, layer.optional_blob("biases", 2, [out]), axis)
    extra = list(range(axis + 1, len(layer.out_shape)))
    return layer.net.op("Unsqueeze", y, extra) if extra else y


def _per_channel_blob(layer: OvLayer, role: str, port: int) -> Value:
    """Return weights that broadcast along the channels: one number for each, or one for all."""
    shape = known_dims(layer.values[0].shape)
    channels = shape[min(1, len(shape) - 1)]
    shared = layer.blob_size(role, port) == 1
    return layer.blob(role, port, [1] if shared else [channels, *[1] * (len(shape) - 2)])


def convert_scale_shift(layer: OvLayer) -> Value:
    y = layer.inputs(1, 3)[0]
    for port, (kind, role) in enumerate([("Mul", "weights"), ("Add", "biases")], 1):
        if layer.blob_size(role, port):
            y = layer.net.op(kind, y, _per_channel_blob(layer, role, port))
    return y


def convert_bias(layer: OvLayer) -> Value:
    x, *given = layer.inputs(1, 2)
    if given and rank(given[0]) == rank(x):
        return layer.net.op("Add", x, *given)
    role = next(iter(layer.node.blobs), "biases")
    return layer.net.op("Add", x, _per_channel_blob(layer, role, 1))


def convert_batch_norm(layer: OvLayer) -> Value:
    """Convert legacy BatchNormalization, whose weights are variances and whose biases are means."""
    p, x = layer.attrs, layer.inputs(1, 3)[0]
    epsilon = p.number(p.first_present("epsilon", "eps"))
    channels = known_dims(x.shape)[1:2]
    mean, variance = layer.blob("biases", 2, channels), layer.blob("weights", 1, channels)
    return lower.plain_batch_norm(layer.net, x, mean, variance, epsilon)


def convert_prelu(layer: OvLayer) -> Value:
    return layer.net.op("PRelu", layer.inputs(1, 2)[0], _per_channel_blob(layer, "weights", 1))


def convert_normalize(layer: OvLayer) -> Value:
    """Convert SSD's Normalize: an L2 normalization, then a learned scale."""
    x = layer.inputs(1, 2)[0]
    axes = list(range(1, rank(x))) if layer.attrs.flag("across_spatial") else [1]
    unit = layer.net.op("NormalizeL2", x, axes=axes, eps=layer.attrs.number("eps", 1e-10))
    return layer.net.op("Mul", unit, _per_channel_blob(layer, "weights", 1))


def convert_power(layer: OvLayer) -> Value:
    p, net, x = layer.attrs, layer.net, layer.x
    x = x if "float" in (x.dtype or "float") else lower.cast(net, x, "float32")
    return lower.power(net, x, p.number("power", 1), p.number("scale", 1), p.number("shift", 0))


def convert_arg_max(layer: OvLayer) -> Value:
    p, net, out = layer.attrs, layer.net, layer.out_shape
    axis = p.integer("axis") if "axis" in p else None
    y = lower.arg_max(net, layer.x, p.integer("top_k", 1), axis, p.flag("out_max_val"))
    if len(out) != rank(y) and math.prod(known_dims(out)) == lower.numel(y, 0):
        y = net.op("Reshape", y, [-1, *known_dims(out)[1:]])
    return y


def convert_crop(layer: OvLayer) -> Value:
    """Convert a Crop to the sizes of a second input, to stated sizes, or by stated margins."""
    p, net, (x, *like) = layer.attrs, layer.net, layer.inputs(1, 2)
    axes = [known_axis(x, axis) for axis in p.integers("axis")]
    starts = p.integers(p.first_present("offset", "crop_begin"))
    if len(starts) != len(axes):
        raise ValueError(f"it has {len(starts)} offsets for the axes {axes}")
    if like:
        return lower.crop_like(net, x, like[0], axes, starts)
    if "crop_end" in p:
        ends = [-n or lower.INT64_MAX for n in p.integers("crop_end")]
    else:
        ends = [start + size for start, size in zip(starts, p.integers("dim"), strict=True)]
    return net.op("Slice", x, starts, ends, axes)


def convert_flatten(layer: OvLayer) -> Value:
    p, x = layer.attrs, layer.inputs(1, 2)[0]
    if "axis" not in p and layer.out_shape != (x.shape or ())[:1] + (lower.numel(x, 1),):
        return convert_reshape(layer)
    return lower.flatten(layer.net, x, p.integer("axis", 1), p.integer("end_axis", -1))


def convert_reshape(layer: OvLayer) -> Value:
    """Convert a legacy Reshape to the shape that its output port declares.

    The layer's own target is used if it agrees with the port, since its 0s and -1 fit other sizes
    too.
    """
    net, (x, *given), out = layer.net, layer.inputs(1, 2), known_dims(layer.out_shape)
    old = known_dims(layer.node.inputs[0].shape)
    if given and not layer.lacks_data(1) and not net.graph.constant(given[0]):
        return net.op("Reshape", x, layer.input_vector(1))
    target = layer.input_ints(1, list) if given else layer.attrs.integers("dim", ())
    if len(target) == len(out):
        meant = [old[n] if size == 0 and n < len(old) else size for n, size in enumerate(target)]
        wrong = [n for n, size in enumerate(meant) if size not in (-1, out[n])]
        if not wrong and target.count(-1) < 2:
            return net.op("Reshape", x, _with_dynamic_batch(target, old, out))
        # Neither a changed batch, nor float16, which is exact only up to 2048, is the file's fault.
        if given and any(n and min(meant[n], out[n]) < 2048 for n in wrong):
            clause = f"gives the shape {target}, but its port says {format_shape(out)}"
            raise layer.wrong_bin_error(clause)
    layer.used_bin_data = False
    return net.op("Reshape", x, _with_dynamic_batch(list(out), old, out))


def _with_dynamic_batch(target: list[int], old: tuple[int, ...], new: tuple[int, ...]) -> list[int]:
    """Put 0 first in a Reshape's target if it keeps the batch, so that the batch may change.

    Legacy plugins change the batch of every port, whatever a target says.
    """
    return [0, *target[1:]] if old and new and target[0] == old[0] == new[0] else target


def convert_permute(layer: OvLayer) -> Value:
    order = layer.attrs.integers("order")
    return layer.net.op("Transpose", layer.x, perm=lower.full_perm(order, rank(layer.x)))


def convert_split(layer: OvLayer) -> list[Value]:
    """Convert a legacy Split or Slice, taking the sizes of the parts from its output ports.

    Caffe's Split, which gives copies, has the same name.
    """
    x, shapes = layer.inputs(1, 2)[0], [port.shape for port in layer.node.outputs]
    if all(shape == layer.node.inputs[0].shape for shape in shapes):
        return [x] * len(shapes)
    axis = known_axis(x, layer.attrs.integer("axis", 1))
    parts = [known_dims(shape)[axis] for shape in shapes]
    if len(set(parts)) == 1:
        return layer.net.ops("Split", len(parts), x, axis=axis, num_outputs=len(parts))
    return layer.net.ops("Split", len(parts), x, parts, axis=axis)


def convert_tile(layer: OvLayer) -> Value:
    return lower.tile(layer.net, layer.x, layer.attrs.integer("axis"), layer.attrs.integer("tiles"))


LEGACY: dict[str, Converter] = {
    "ArgMax": convert_arg_max,
    "BatchNorm": convert_batch_norm,
    "BatchNormalization": convert_batch_norm,
    "Bias": convert_bias,
    "Copy": lambda layer: layer.x,
    "Crop": convert_crop,
    "Flatten": convert_flatten,
    "FullyConnected": convert_fully_connected,
    "InnerProduct": convert_fully_connected,
    "Normalize": convert_normalize,
    "Permute": convert_permute,
    "Power": convert_power,
    "PReLU": convert_prelu,
    "Reshape": convert_reshape,
    "Scale": convert_scale_shift,
    "ScaleShift": convert_scale_shift,
    "Slice": convert_split,
    "Split": convert_split,
    "Tile": convert_tile,
}
