"""Layers that only move, repeat or measure their input."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Net, Opaque
from graphscope.formats.openvino.layer import Layer, Reader
from graphscope.formats.openvino.shapes import axis_in, changed_axes, rank, sizes, spare_axes
from graphscope.ir.records import Value
from graphscope.ir.types import static_shape


def reshape(layer: Layer) -> Value:
    net, (x, _), out = layer.net, layer.inputs(2), layer.out
    if layer.lacks(1) and out.count(None) < 2:
        return net.op("Reshape", x, [size if isinstance(size, int) else -1 for size in out])
    target = layer.vector(1)
    literal = not layer.p.flag("special_zero") and (isinstance(target, Value) or 0 in target)
    return net.op("Reshape", x, target, allowzero=literal or None)


def squeeze(layer: Layer) -> Value:
    """An axis that is not of size 1 stays."""
    x, *given = layer.inputs(1, 2)
    axes = layer.vector(1, lambda: spare_axes(x.shape, layer.out)) if given else []
    if isinstance(axes, Value):
        return layer.net.op("Squeeze", x, axes)
    if not axes:
        return layer.net.op("Squeeze", x)
    if x.shape is not None:
        axes = sorted({axis_in(x, axis) for axis in axes if x.shape[axis] in (1, None)})
    if layer.is_legacy and len(axes) == rank(x) and layer.out:  # it writes a scalar as [1]
        axes = axes[1:]
    return layer.net.op("Squeeze", x, axes) if axes else x


def unsqueeze(layer: Layer) -> Value:
    x, _ = layer.inputs(2)
    if layer.is_legacy and x.shape == layer.out:
        return x
    return layer.net.op("Unsqueeze", x, layer.vector(1, lambda: spare_axes(layer.out, x.shape)))


def transpose(layer: Layer) -> Value:
    x = layer.data

    def guess() -> list[int]:
        left, order = dict(enumerate(x.shape or ())), []
        for size in layer.out:
            order.append(next((n for n in left if left[n] == size), next(iter(left), 0)))
            left.pop(order[-1], None)
        return order

    order = [axis_in(x, axis) for axis in layer.ints(1, guess)]
    return layer.net.op("Transpose", x, perm=order or None)


def concat(layer: Layer) -> Value:
    parts = lower.alike(layer.net, layer.inputs(1, None))
    axis = layer.p.whole("axis", 1 if layer.is_legacy else None)
    return layer.net.op("Concat", *parts, axis=axis)


def _split_axis(layer: Layer) -> int:
    return layer.ints(1, lambda: [*changed_axes(layer.data.shape, layer.out), 0])[0]


def split(layer: Layer) -> list[Value]:
    count = len(layer.node.outputs)
    return layer.net.ops("Split", count, layer.data, axis=_split_axis(layer), num_outputs=count)


def variadic_split(layer: Layer) -> list[Value]:
    """One length may be -1, for what the others leave."""
    net, x, axis, ports = layer.net, layer.data, _split_axis(layer), layer.node.outputs
    stated = static_shape(tuple(port.shape[axis] if port.shape else None for port in ports))
    lengths = layer.vector(2, (lambda: stated) if stated else None)
    if isinstance(lengths, Value) or -1 in lengths:
        given = lengths if isinstance(lengths, Value) else net.constant(np.array(lengths, np.int64))
        last = net.op("Sub", net.op("Gather", net.op("Shape", x), [axis]), 1)
        parts = [net.op("Gather", given, [n]) for n in range(len(ports))]
        others = lower.chained(net, "Add", parts)
        lengths = net.op("Where", net.op("Equal", given, -1), net.op("Sub", last, others), given)
    return net.ops("Split", len(ports), x, lengths, axis=axis)


def tile(layer: Layer) -> Value:
    """The shorter of the shape and the repeats gains leading 1s."""
    net, (x, _) = layer.net, layer.inputs(2)

    def guess() -> list[int]:
        old = (1,) * (len(layer.out) - rank(x)) + sizes(x.shape)
        return [new // max(1, size) for size, new in zip(old, sizes(layer.out), strict=True)]

    repeats = layer.vector(1, guess if static_shape(x.shape) and static_shape(layer.out) else None)
    spare = (sizes(repeats.shape)[0] if isinstance(repeats, Value) else len(repeats)) - rank(x)
    if spare > 0:
        x = net.op("Unsqueeze", x, list(range(spare)))
    elif spare < 0:
        repeats = net.op("Concat", [1] * -spare, repeats, axis=0)
    return net.op("Tile", x, repeats)


def broadcast(layer: Layer) -> Value:
    net, (x, *_) = layer.net, layer.inputs(2, 3)
    mode = layer.p.choice("mode", "numpy bidirectional explicit none pdpd", "numpy")
    if mode == "pdpd":
        raise Opaque("it broadcasts as PaddlePaddle does")
    if mode in ("explicit", "none"):
        x, kept = layer.data, layer.ints(2, lambda: _kept_axes(layer))
        new = [axis for axis in range(len(layer.out)) if axis not in kept]
        x = net.op("Unsqueeze", x, new) if new else x
    stated = static_shape(layer.out)
    return net.op("Expand", x, layer.vector(1, None if stated is None else lambda: stated))


def _kept_axes(layer: Layer) -> list[int]:
    new = spare_axes(layer.out, layer.data.shape)
    return [axis for axis in range(len(layer.out)) if axis not in new]


def shape_of(layer: Layer) -> Value:
    dtype = layer.out_dtype() if layer.is_legacy else layer.dtype("output_type", "i64")
    return lower.cast(layer.net, layer.net.op("Shape", layer.x), dtype or "int64")


def arange(layer: Layer) -> Value:
    net, bounds = layer.net, layer.inputs(3)
    dtype = layer.dtype("output_type") if "output_type" in layer.p else bounds[0].dtype or "int64"
    if layer.lacks(0, 1, 2) and (stated := static_shape(layer.out)):
        return net.op("Expand", lower.cast(net, layer.data, dtype), stated)
    scalars = [x if x.shape == () else net.op("Reshape", x, []) for x in bounds]
    return net.op("Range", *(lower.cast(net, x, dtype) for x in scalars))


def _regrouped(
    net: Net, x: Value, parts: Sequence[int], order: Sequence[int], target: Value | Sequence[int]
) -> Value:
    return net.op("Reshape", net.op("Transpose", net.op("Reshape", x, parts), perm=order), target)


def shuffle_channels(layer: Layer) -> Value:
    x, group = layer.x, layer.p.whole("group", 1)
    axis = axis_in(x, layer.p.whole("axis", 1))
    (channels,) = sizes((x.shape or ())[axis : axis + 1])
    parts, order = [*[0] * axis, group, channels // group, -1], [axis + 1, axis, axis + 2]
    return _regrouped(layer.net, x, parts, [*range(axis), *order], layer.net.op("Shape", x))


def blocks(layer: Layer, kind: str) -> Value:
    net, x, size = layer.net, layer.x, layer.p.whole("block_size", 1)
    depth_first = layer.p.choice("mode", "blocks_first depth_first") == "depth_first"
    if rank(x) != 4:
        raise Opaque(f"its input has rank {rank(x)}")
    if kind == "DepthToSpace":
        return net.op(kind, x, blocksize=size, mode="CRD" if depth_first else "DCR")
    y = net.op(kind, x, blocksize=size)
    if not depth_first:
        return y
    parts = [0, size * size, *sizes((x.shape or ())[1:2]), -1]
    return _regrouped(net, y, parts, [0, 2, 1, 3], net.op("Shape", y))


def pad(layer: Layer) -> Value:
    p, net, x = layer.p, layer.net, layer.data
    mode = p.choice("pad_mode", "constant edge reflect symmetric", "constant")
    fill: Value | float | None = None
    if layer.is_legacy:
        fill = p.number("pad_value", 0)
        before: Value | list[int] = p.wholes("pads_begin")
        after: Value | list[int] = p.wholes("pads_end")
    elif layer.lacks(1, 2):
        pairs = zip(x.shape or (), layer.out, strict=True)
        after = [b - a if isinstance(a, int) and isinstance(b, int) else 0 for a, b in pairs]
        before = [0] * len(after)
    else:
        fill = next(iter(layer.inputs(3, 4)[3:]), None)
        read = layer.ints if mode == "symmetric" else layer.vector
        before, after = read(1), read(2)
    fill = fill or None if mode == "constant" else None
    if isinstance(before, Value) or isinstance(after, Value):
        return net.op("Pad", x, net.op("Concat", before, after, axis=0), fill, mode=mode)
    if mode == "symmetric":
        for axis, pair in enumerate(zip(before, after, strict=True)):
            x = _mirrored(net, x, axis, *pair)
    else:
        x = net.op("Pad", x, [max(0, n) for n in before + after], fill, mode=mode)
    if min(before + after, default=0) >= 0:
        return x
    ends = [n if n < 0 else lower.LAST for n in after]
    return net.op("Slice", x, [max(0, -n) for n in before], ends)


def _mirrored(net: Net, x: Value, axis: int, before: int, after: int) -> Value:
    """Unlike ONNX's `reflect`, it repeats the edge."""
    head = [net.op("Slice", x, [before - 1], [-lower.LAST], [axis], [-1])] if before > 0 else []
    tail = [net.op("Slice", x, [-1], [-1 - after], [axis], [-1])] if after > 0 else []
    return net.op("Concat", *head, x, *tail, axis=axis) if head or tail else x


_BOTH: dict[str, Reader] = {
    "Broadcast": broadcast,
    "Concat": concat,
    "Pad": pad,
    "Range": arange,
    "ShuffleChannels": shuffle_channels,
    "Squeeze": squeeze,
    "Unsqueeze": unsqueeze,
}
LEGACY: dict[str, Reader] = {**_BOTH, "Shape": shape_of}
CURRENT: dict[str, Reader] = {
    **_BOTH,
    "DepthToSpace": partial(blocks, kind="DepthToSpace"),
    "Identity": lambda layer: layer.x,
    "Reshape": reshape,
    "ShapeOf": shape_of,
    "SpaceToDepth": partial(blocks, kind="SpaceToDepth"),
    "Split": split,
    "Tile": tile,
    "Transpose": transpose,
    "VariadicSplit": variadic_split,
}
