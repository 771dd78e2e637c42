"""Caffe's layers that move, cut or resize."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from graphscope.formats.caffe.layer import Layer, Reader
from graphscope.formats.caffe.prototxt import Message
from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Opaque
from graphscope.ir.records import Value


def concat(layer: Layer) -> Value:
    p = layer.settings("concat_param")
    axis = p.whole("axis", p.whole("concat_dim", 1))
    return layer.net.op("Concat", *layer.inputs(1, None), axis=axis)


def slice_(layer: Layer) -> list[Value]:
    p, net, x = layer.settings("slice_param"), layer.net, layer.x
    axis = lower.axis_of(x, p.whole("axis", p.whole("slice_dim", 1)))
    points, count, size = p.wholes("slice_point"), len(layer.tops), lower.size_of(x, axis, axis + 1)
    if not points:
        if (size or 0) % count:
            raise ValueError(f"{count} tops do not divide an axis of {size}")
        return net.ops("Split", count, x, axis=axis, num_outputs=count)
    bounds = list(pairwise([0, *points, size or lower.LAST]))
    if len(bounds) != count or any(start >= end for start, end in bounds):
        raise ValueError(f"slice_point {points} does not cut an axis of {size} in {count}")
    if axis == 1 and size:
        return net.ops("Split", count, x, [end - start for start, end in bounds], axis=1)
    bounds[-1] = points[-1], lower.LAST  # this axis may grow with the input
    return [net.op("Slice", x, [start], [end], [axis]) for start, end in bounds]


def permute(layer: Layer) -> Value:
    order = layer.settings("permute_param").wholes("order")
    return layer.net.op("Transpose", layer.x, perm=lower.full_perm(order, lower.rank_of(layer.x)))


def flatten(layer: Layer) -> Value:
    p = layer.settings("flatten_param")
    return lower.flatten(layer.net, layer.x, p.whole("axis", 1), p.whole("end_axis", -1))


def reshape(layer: Layer) -> Value:
    p, rank = layer.settings("reshape_param"), lower.rank_of(layer.x)
    axis, count = p.whole("axis", 0), p.whole("num_axes", -1)
    start = axis if axis >= 0 else rank + axis + 1
    end = rank if count == -1 else start + count
    if not 0 <= start <= end <= rank:
        raise ValueError(f"{count} axes from axis {axis} do not fit a bottom of rank {rank}")
    return lower.reshape_part(layer.net, layer.x, p.child("shape").wholes("dim"), start, end)


def crop(layer: Layer) -> Value:
    p, (x, like) = layer.settings("crop_param"), layer.inputs(2)
    axes = list(range(lower.axis_of(x, p.whole("axis", 2)), lower.rank_of(x)))
    offsets = p.wholes("offset") or [0]
    if len(offsets) not in (1, len(axes)):
        raise ValueError(f"it has {len(offsets)} offsets for {len(axes)} axes")
    return lower.crop_like(layer.net, x, like, axes, offsets * (len(axes) // len(offsets)))


def tile(layer: Layer) -> Value:
    p = layer.settings("tile_param")
    return lower.tile(layer.net, layer.x, p.whole("axis", 1), p.whole("tiles"))


def interp(layer: Layer) -> Value:
    """DeepLab's: corners stay where they are, so a factor applies to the gaps between pixels."""
    p, net, (x, *_) = layer.settings("interp_param"), layer.net, layer.inputs(1, 2)
    before, after = p.whole("pad_beg", 0), p.whole("pad_end", 0)
    if max(before, after) > 0:
        raise ValueError("pad_beg and pad_end can only crop, so they must be 0 or less")
    if before or after:
        x = net.op("Slice", x, [-before] * 2, [after or lower.LAST] * 2, [2, 3])
    shrink, zoom = p.whole("shrink_factor", 1), p.whole("zoom_factor", 1)
    if min(shrink, zoom) < 1:
        raise ValueError("shrink_factor and zoom_factor must be at least 1")
    sizes = _stated_sizes(layer, p)
    if sizes is None:
        gaps = net.op("Div", net.op("Sub", net.op("Shape", x, start=-2), 1), shrink)
        sizes = lower.affine(net, gaps, zoom, 1)
    return lower.resize(net, x, sizes, "linear", "align_corners")


def resample(layer: Layer) -> Value:
    p, net, (x, *_) = layer.settings("resample_param"), layer.net, layer.inputs(1, 2)
    method = p.choice("type", "NEAREST LINEAR CUBIC AREA", "LINEAR", first=1)
    antialias, factor = p.flag("antialias", True), p.number("factor", 1)
    if method != "NEAREST" and (method != "LINEAR" or antialias):
        raise Opaque("it is neither NEAREST, nor LINEAR with antialias off")
    sizes = _stated_sizes(layer, p)
    if sizes is None:
        scaled = net.op("Mul", lower.cast(net, net.op("Shape", x, start=-2), "float32"), factor)
        sizes = lower.cast(net, scaled, "int64")
    mode, grid = ("nearest", "asymmetric") if method == "NEAREST" else ("linear", "half_pixel")
    return lower.resize(net, x, sizes, mode, grid)


def _stated_sizes(layer: Layer, p: Message) -> Value | list[int] | None:
    sizes = [p.whole("height", 0), p.whole("width", 0)]
    if len(layer.bottoms) == 2:
        return layer.net.op("Shape", layer.bottoms[1], start=-2)
    return sizes if all(sizes) else None


def upsample(layer: Layer) -> Value:
    """That of YOLO's ports. SegNet's has a second bottom, and is an unpooling."""
    if len(layer.bottoms) > 1:
        raise Opaque("it takes a pooling mask")
    factor = layer.settings("upsample_param").number("scale", 2)
    scales = np.array([1, 1, factor, factor], np.float32)
    grid = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return layer.net.op("Resize", layer.x, None, scales, mode="nearest", **grid)


READERS: dict[str, Reader] = {
    "Concat": concat,
    "Copy": lambda layer: layer.x,
    "Crop": crop,
    "Flatten": flatten,
    "Interp": interp,
    "Permute": permute,
    "Resample": resample,
    "Reshape": reshape,
    "Silence": lambda layer: [],
    "Slice": slice_,
    "Split": lambda layer: [layer.x] * len(layer.tops),
    "Tile": tile,
    "Upsample": upsample,
}
