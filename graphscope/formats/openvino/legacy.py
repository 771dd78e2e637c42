"""Legacy layers that came from Caffe, and that IR 10 spells with other ops."""

from __future__ import annotations

import math

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.openvino.layer import Layer, Reader
from graphscope.formats.openvino.shapes import axis_in, rank, sizes
from graphscope.ir.records import Value
from graphscope.ir.types import format_shape


def fully_connected(layer: Layer) -> Value:
    x, out = layer.inputs(1, 3)[0], layer.p.whole(layer.p.spelling("out_size", "num_output"))
    axis = 2 if rank(x) == len(layer.out) == 3 and layer.out[2] == out else 1
    weights = layer.blob("weights", 1, [out, math.prod(sizes(x.shape)[axis:])])
    y = lower.fully_connected(layer.net, x, weights, layer.optional_blob("biases", 2, [out]), axis)
    spare = list(range(axis + 1, len(layer.out)))
    return layer.net.op("Unsqueeze", y, spare) if spare else y


def _per_channel(layer: Layer, role: str, port: int) -> Value:
    """One number for each channel, or one for all."""
    shape = sizes(layer.values[0].shape)
    channels = shape[min(1, len(shape) - 1)]
    shared = layer.count(role, port) == 1
    return layer.blob(role, port, [1] if shared else [channels, *[1] * (len(shape) - 2)])


def scale_shift(layer: Layer) -> Value:
    y = layer.inputs(1, 3)[0]
    for port, (kind, role) in enumerate([("Mul", "weights"), ("Add", "biases")], 1):
        if layer.count(role, port):
            y = layer.net.op(kind, y, _per_channel(layer, role, port))
    return y


def bias(layer: Layer) -> Value:
    x, *given = layer.inputs(1, 2)
    if given and rank(given[0]) == rank(x):
        return layer.net.op("Add", x, *given)
    return layer.net.op("Add", x, _per_channel(layer, next(iter(layer.node.blobs), "biases"), 1))


def batch_norm(layer: Layer) -> Value:
    """Its weights are the variances, and its biases the means."""
    x, epsilon = layer.inputs(1, 3)[0], layer.p.number(layer.p.spelling("epsilon", "eps"))
    channels = sizes(x.shape)[1:2]
    mean, variance = layer.blob("biases", 2, channels), layer.blob("weights", 1, channels)
    return lower.standardised(layer.net, x, mean, variance, epsilon)


def prelu(layer: Layer) -> Value:
    return layer.net.op("PRelu", layer.inputs(1, 2)[0], _per_channel(layer, "weights", 1))


def normalize(layer: Layer) -> Value:
    x = layer.inputs(1, 2)[0]
    axes = list(range(1, rank(x))) if layer.p.flag("across_spatial") else [1]
    unit = layer.net.op("NormalizeL2", x, axes=axes, eps=layer.p.number("eps", 1e-10))
    return layer.net.op("Mul", unit, _per_channel(layer, "weights", 1))


def power(layer: Layer) -> Value:
    p, net, x = layer.p, layer.net, layer.x
    x = x if "float" in (x.dtype or "float") else lower.cast(net, x, "float32")
    return lower.power(net, x, p.number("power", 1), p.number("scale", 1), p.number("shift", 0))


def arg_max(layer: Layer) -> Value:
    p, net = layer.p, layer.net
    axis = p.whole("axis") if "axis" in p else None
    y = lower.arg_max(net, layer.x, p.whole("top_k", 1), axis, p.flag("out_max_val"))
    if len(layer.out) != rank(y) and math.prod(sizes(layer.out)) == lower.size_of(y, 0):
        y = net.op("Reshape", y, [-1, *sizes(layer.out)[1:]])
    return y


def crop(layer: Layer) -> Value:
    """To the sizes of a second input, to stated sizes, or by stated margins."""
    p, net, (x, *like) = layer.p, layer.net, layer.inputs(1, 2)
    axes = [axis_in(x, axis) for axis in p.wholes("axis")]
    starts = p.wholes(p.spelling("offset", "crop_begin"))
    if len(starts) != len(axes):
        raise ValueError(f"it has {len(starts)} offsets for the axes {axes}")
    if like:
        return lower.crop_like(net, x, like[0], axes, starts)
    if "crop_end" in p:
        return net.op("Slice", x, starts, [-n or lower.LAST for n in p.wholes("crop_end")], axes)
    ends = [start + size for start, size in zip(starts, p.wholes("dim"), strict=True)]
    return net.op("Slice", x, starts, ends, axes)


def flatten(layer: Layer) -> Value:
    x = layer.inputs(1, 2)[0]
    if "axis" not in layer.p and layer.out != (x.shape or ())[:1] + (lower.size_of(x, 1),):
        return reshape(layer)
    return lower.flatten(layer.net, x, layer.p.whole("axis", 1), layer.p.whole("end_axis", -1))


def reshape(layer: Layer) -> Value:
    """The port is the authority. A target that agrees with it is better, for its 0s and -1."""
    net, (x, *given), out = layer.net, layer.inputs(1, 2), sizes(layer.out)
    old = sizes(layer.node.inputs[0].shape)
    if given and not layer.lacks(1) and not net.graph.constant(given[0]):
        return net.op("Reshape", x, layer.vector(1))
    target = layer.ints(1, list) if given else layer.p.wholes("dim", ())
    if len(target) == len(out):
        meant = [old[n] if size == 0 and n < len(old) else size for n, size in enumerate(target)]
        wrong = [n for n, size in enumerate(meant) if size not in (-1, out[n])]
        if not wrong and target.count(-1) < 2:
            return net.op("Reshape", x, _with_free_batch(target, old, out))
        # Neither a changed batch, nor float16, which is exact only up to 2048, is the file's fault.
        if given and any(n and min(meant[n], out[n]) < 2048 for n in wrong):
            raise layer.misfit(f"gives the shape {target}, but its port says {format_shape(out)}")
    layer.consulted = False
    return net.op("Reshape", x, _with_free_batch(list(out), old, out))


def _with_free_batch(target: list[int], old: tuple[int, ...], new: tuple[int, ...]) -> list[int]:
    """Legacy plugins change the batch of every port, whatever a target says."""
    return [0, *target[1:]] if old and new and target[0] == old[0] == new[0] else target


def permute(layer: Layer) -> Value:
    order = layer.p.wholes("order")
    return layer.net.op("Transpose", layer.x, perm=lower.full_perm(order, rank(layer.x)))


def split(layer: Layer) -> list[Value]:
    """Only the ports tell the sizes. Caffe's Split, which gives copies, has the same name."""
    x, shapes = layer.inputs(1, 2)[0], [port.shape for port in layer.node.outputs]
    if all(shape == layer.node.inputs[0].shape for shape in shapes):
        return [x] * len(shapes)
    axis = axis_in(x, layer.p.whole("axis", 1))
    parts = [sizes(shape)[axis] for shape in shapes]
    if len(set(parts)) == 1:
        return layer.net.ops("Split", len(parts), x, axis=axis, num_outputs=len(parts))
    return layer.net.ops("Split", len(parts), x, parts, axis=axis)


def tile(layer: Layer) -> Value:
    return lower.tile(layer.net, layer.x, layer.p.whole("axis"), layer.p.whole("tiles"))


LEGACY: dict[str, Reader] = {
    "ArgMax": arg_max,
    "BatchNorm": batch_norm,
    "BatchNormalization": batch_norm,
    "Bias": bias,
    "Copy": lambda layer: layer.x,
    "Crop": crop,
    "Flatten": flatten,
    "FullyConnected": fully_connected,
    "InnerProduct": fully_connected,
    "Normalize": normalize,
    "Permute": permute,
    "Power": power,
    "PReLU": prelu,
    "Reshape": reshape,
    "Scale": scale_shift,
    "ScaleShift": scale_shift,
    "Slice": split,
    "Split": split,
    "Tile": tile,
}
