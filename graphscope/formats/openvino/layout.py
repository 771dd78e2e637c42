"""Converters for OpenVINO's layers that only move, repeat or measure their input."""

from __future__ import annotations

from functools import partial

import numpy as np

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.lowerings import INT64_MAX, Ints
from graphscope.formats.layered.net import NetBuilder, Opaque
from graphscope.formats.openvino.layer import Converter, OvLayer
from graphscope.formats.openvino.shapes import changed_axes, known_axis, known_dims, new_axes, rank
from graphscope.ir.records import Value
from graphscope.ir.types import static_shape


def convert_reshape(layer: OvLayer) -> Value:
    net, (x, _), out = layer.net, layer.inputs(2), layer.out_shape
    if layer.lacks_data(1) and out.count(None) < 2:
        return net.op("Reshape", x, [size if isinstance(size, int) else -1 for size in out])
    target = layer.input_vector(1)
    literal = not layer.attrs.flag("special_zero") and (isinstance(target, Value) or 0 in target)
    return net.op("Reshape", x, target, allowzero=literal or None)


def convert_squeeze(layer: OvLayer) -> Value:
    """Convert Squeeze, which in OpenVINO keeps a listed axis whose size is not 1."""
    x, *given = layer.inputs(1, 2)
    axes = layer.input_vector(1, lambda: new_axes(x.shape, layer.out_shape)) if given else []
    if isinstance(axes, Value):
        return layer.net.op("Squeeze", x, axes)
    if not axes:
        return layer.net.op("Squeeze", x)
    if x.shape is not None:
        axes = sorted({known_axis(x, axis) for axis in axes if x.shape[axis] in (1, None)})
    if layer.is_legacy and len(axes) == rank(x) and layer.out_shape:  # it writes a scalar as [1]
        axes = axes[1:]
    return layer.net.op("Squeeze", x, axes) if axes else x


def convert_unsqueeze(layer: OvLayer) -> Value:
    x, _ = layer.inputs(2)
    if layer.is_legacy and x.shape == layer.out_shape:
        return x
    axes = layer.input_vector(1, lambda: new_axes(layer.out_shape, x.shape))
    return layer.net.op("Unsqueeze", x, axes)


def convert_transpose(layer: OvLayer) -> Value:
    x = layer.data_input

    def guess() -> list[int]:
        left, order = dict(enumerate(x.shape or ())), []
        for size in layer.out_shape:
            order.append(next((n for n in left if left[n] == size), next(iter(left), 0)))
            left.pop(order[-1], None)
        return order

    order = [known_axis(x, axis) for axis in layer.input_ints(1, guess)]
    return layer.net.op("Transpose", x, perm=order or None)


def convert_concat(layer: OvLayer) -> Value:
    parts = lower.unify_dtypes(layer.net, layer.inputs(1, None))
    axis = layer.attrs.integer("axis", 1 if layer.is_legacy else None)
    return layer.net.op("Concat", *parts, axis=axis)


def _split_axis(layer: OvLayer) -> int:
    """Return the axis that a split's second input gives, or a guess at it without the .bin."""
    x, out = layer.data_input, layer.out_shape
    return layer.input_ints(1, lambda: [*changed_axes(x.shape, out), 0])[0]


def convert_split(layer: OvLayer) -> list[Value]:
    count = len(layer.node.outputs)
    x, axis = layer.data_input, _split_axis(layer)
    return layer.net.ops("Split", count, x, axis=axis, num_outputs=count)


def convert_variadic_split(layer: OvLayer) -> list[Value]:
    """Convert VariadicSplit, where one length may be -1 for what the others leave."""
    net, x, axis, ports = layer.net, layer.data_input, _split_axis(layer), layer.node.outputs
    stated = static_shape(tuple(port.shape[axis] if port.shape else None for port in ports))
    lengths = layer.input_vector(2, (lambda: stated) if stated else None)
    if isinstance(lengths, Value) or -1 in lengths:
        given = lengths if isinstance(lengths, Value) else net.constant(np.array(lengths, np.int64))
        last = net.op("Sub", net.op("Gather", net.op("Shape", x), [axis]), 1)
        parts = [net.op("Gather", given, [n]) for n in range(len(ports))]
        others = lower.fold_binary(net, "Add", parts)
        lengths = net.op("Where", net.op("Equal", given, -1), net.op("Sub", last, others), given)
    return net.ops("Split", len(ports), x, lengths, axis=axis)


def convert_tile(layer: OvLayer) -> Value:
    """Convert Tile, padding the shorter of the input's shape and the repeats with leading 1s."""
    net, (x, _), out = layer.net, layer.inputs(2), layer.out_shape

    def guess() -> list[int]:
        old = (1,) * (len(out) - rank(x)) + known_dims(x.shape)
        return [new // max(1, size) for size, new in zip(old, known_dims(out), strict=True)]

    repeats = layer.input_vector(1, guess if static_shape(x.shape) and static_shape(out) else None)
    count = known_dims(repeats.shape)[0] if isinstance(repeats, Value) else len(repeats)
    extra = count - rank(x)
    if extra > 0:
        x = net.op("Unsqueeze", x, list(range(extra)))
    elif extra < 0:
        repeats = net.op("Concat", [1] * -extra, repeats, axis=0)
    return net.op("Tile", x, repeats)


def convert_broadcast(layer: OvLayer) -> Value:
    net, (x, *_) = layer.net, layer.inputs(2, 3)
    mode = layer.attrs.choice("mode", "numpy bidirectional explicit none pdpd", "numpy")
    if mode == "pdpd":
        raise Opaque("it broadcasts as PaddlePaddle does")
    if mode in ("explicit", "none"):
        x, kept = layer.data_input, layer.input_ints(2, lambda: _guess_axes_mapping(layer))
        new = [axis for axis in range(len(layer.out_shape)) if axis not in kept]
        x = net.op("Unsqueeze", x, new) if new else x
    stated = static_shape(layer.out_shape)
    return net.op("Expand", x, layer.input_vector(1, None if stated is None else lambda: stated))


def _guess_axes_mapping(layer: OvLayer) -> list[int]:
    """Guess which axes of an explicit Broadcast's output come from its input."""
    new = new_axes(layer.out_shape, layer.data_input.shape)
    return [axis for axis in range(len(layer.out_shape)) if axis not in new]


def convert_shape_of(layer: OvLayer) -> Value:
    dtype = layer.out_dtype() if layer.is_legacy else layer.dtype_attr("output_type", "i64")
    return lower.cast(layer.net, layer.net.op("Shape", layer.x), dtype or "int64")


def convert_range(layer: OvLayer) -> Value:
    net, bounds = layer.net, layer.inputs(3)
    is_typed = "output_type" in layer.attrs
    dtype = layer.dtype_attr("output_type") if is_typed else bounds[0].dtype or "int64"
    if layer.lacks_data(0, 1, 2) and (stated := static_shape(layer.out_shape)):
        return net.op("Expand", lower.cast(net, layer.data_input, dtype), stated)
    scalars = [x if x.shape == () else net.op("Reshape", x, []) for x in bounds]
    return net.op("Range", *(lower.cast(net, x, dtype) for x in scalars))


def _shuffle(net: NetBuilder, x: Value, parts: Ints, order: Ints, target: Value | Ints) -> Value:
    """Reshape `x` to `parts`, transpose it by `order`, and reshape it to `target`."""
    return net.op("Reshape", net.op("Transpose", net.op("Reshape", x, parts), perm=order), target)


def convert_shuffle_channels(layer: OvLayer) -> Value:
    x, group = layer.x, layer.attrs.integer("group", 1)
    axis = known_axis(x, layer.attrs.integer("axis", 1))
    (channels,) = known_dims((x.shape or ())[axis : axis + 1])
    parts, order = [*[0] * axis, group, channels // group, -1], [axis + 1, axis, axis + 2]
    return _shuffle(layer.net, x, parts, [*range(axis), *order], layer.net.op("Shape", x))


def convert_depth_space(layer: OvLayer, kind: str) -> Value:
    """Convert DepthToSpace or SpaceToDepth, whichever `kind` names."""
    net, x, size = layer.net, layer.x, layer.attrs.integer("block_size", 1)
    depth_first = layer.attrs.choice("mode", "blocks_first depth_first") == "depth_first"
    if rank(x) != 4:
        raise Opaque(f"its input has rank {rank(x)}")
    if kind == "DepthToSpace":
        return net.op(kind, x, blocksize=size, mode="CRD" if depth_first else "DCR")
    y = net.op(kind, x, blocksize=size)
    if not depth_first:
        return y
    parts = [0, size * size, *known_dims((x.shape or ())[1:2]), -1]
    return _shuffle(net, y, parts, [0, 2, 1, 3], net.op("Shape", y))


def convert_pad(layer: OvLayer) -> Value:
    """Convert Pad, including its symmetric mode and negative pads, which crop."""
    p, net, x = layer.attrs, layer.net, layer.data_input
    mode = p.choice("pad_mode", "constant edge reflect symmetric", "constant")
    fill: Value | float | None = None
    if layer.is_legacy:
        fill = p.number("pad_value", 0)
        before: Value | list[int] = p.integers("pads_begin")
        after: Value | list[int] = p.integers("pads_end")
    elif layer.lacks_data(1, 2):
        pairs = zip(x.shape or (), layer.out_shape, strict=True)
        after = [b - a if isinstance(a, int) and isinstance(b, int) else 0 for a, b in pairs]
        before = [0] * len(after)
    else:
        fill = next(iter(layer.inputs(3, 4)[3:]), None)
        read = layer.input_ints if mode == "symmetric" else layer.input_vector
        before, after = read(1), read(2)
    fill = fill or None if mode == "constant" else None
    if isinstance(before, Value) or isinstance(after, Value):
        return net.op("Pad", x, net.op("Concat", before, after, axis=0), fill, mode=mode)
    if mode == "symmetric":
        for axis, pair in enumerate(zip(before, after, strict=True)):
            x = _pad_symmetric(net, x, axis, *pair)
    else:
        x = net.op("Pad", x, [max(0, n) for n in before + after], fill, mode=mode)
    if min(before + after, default=0) >= 0:
        return x
    ends = [n if n < 0 else INT64_MAX for n in after]
    return net.op("Slice", x, [max(0, -n) for n in before], ends)


def _pad_symmetric(net: NetBuilder, x: Value, axis: int, before: int, after: int) -> Value:
    """Pad one axis with its mirror image, repeating the edge, unlike ONNX's `reflect`."""
    head = [net.op("Slice", x, [before - 1], [-INT64_MAX], [axis], [-1])] if before > 0 else []
    tail = [net.op("Slice", x, [-1], [-1 - after], [axis], [-1])] if after > 0 else []
    return net.op("Concat", *head, x, *tail, axis=axis) if head or tail else x


_BOTH: dict[str, Converter] = {
    "Broadcast": convert_broadcast,
    "Concat": convert_concat,
    "Pad": convert_pad,
    "Range": convert_range,
    "ShuffleChannels": convert_shuffle_channels,
    "Squeeze": convert_squeeze,
    "Unsqueeze": convert_unsqueeze,
}
LEGACY: dict[str, Converter] = {**_BOTH, "Shape": convert_shape_of}
CURRENT: dict[str, Converter] = {
    **_BOTH,
    "DepthToSpace": partial(convert_depth_space, kind="DepthToSpace"),
    "Identity": lambda layer: layer.x,
    "Reshape": convert_reshape,
    "ShapeOf": convert_shape_of,
    "SpaceToDepth": partial(convert_depth_space, kind="SpaceToDepth"),
    "Split": convert_split,
    "Tile": convert_tile,
    "Transpose": convert_transpose,
    "VariadicSplit": convert_variadic_split,
}
