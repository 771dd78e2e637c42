"""Converters for Caffe's layers that move, cut or resize data."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from graphscope.formats.caffe.layer import CaffeLayer, Converter
from graphscope.formats.caffe.prototxt import Message
from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Opaque
from graphscope.ir.records import Value


def convert_concat(layer: CaffeLayer) -> Value:
    p = layer.params("concat_param")
    axis = p.integer("axis", p.integer("concat_dim", 1))
    return layer.net.op("Concat", *layer.inputs(1, None), axis=axis)


def convert_slice(layer: CaffeLayer) -> list[Value]:
    p, net, x = layer.params("slice_param"), layer.net, layer.x
    axis = lower.positive_axis(x, p.integer("axis", p.integer("slice_dim", 1)))
    points, count = p.integers("slice_point"), len(layer.tops)
    size = lower.numel(x, axis, axis + 1)
    if not points:
        if (size or 0) % count:
            raise ValueError(f"{count} tops do not divide an axis of {size}")
        return net.ops("Split", count, x, axis=axis, num_outputs=count)
    bounds = list(pairwise([0, *points, size or lower.INT64_MAX]))
    if len(bounds) != count or any(start >= end for start, end in bounds):
        raise ValueError(f"slice_point {points} does not cut an axis of {size} in {count}")
    if axis == 1 and size:
        return net.ops("Split", count, x, [end - start for start, end in bounds], axis=1)
    bounds[-1] = points[-1], lower.INT64_MAX  # this axis may grow with the input
    return [net.op("Slice", x, [start], [end], [axis]) for start, end in bounds]


def convert_permute(layer: CaffeLayer) -> Value:
    order = layer.params("permute_param").integers("order")
    return layer.net.op("Transpose", layer.x, perm=lower.full_perm(order, lower.rank_of(layer.x)))


def convert_flatten(layer: CaffeLayer) -> Value:
    p = layer.params("flatten_param")
    return lower.flatten(layer.net, layer.x, p.integer("axis", 1), p.integer("end_axis", -1))


def convert_reshape(layer: CaffeLayer) -> Value:
    p, rank = layer.params("reshape_param"), lower.rank_of(layer.x)
    axis, count = p.integer("axis", 0), p.integer("num_axes", -1)
    start = axis if axis >= 0 else rank + axis + 1
    end = rank if count == -1 else start + count
    if not 0 <= start <= end <= rank:
        raise ValueError(f"{count} axes from axis {axis} do not fit a bottom of rank {rank}")
    return lower.reshape_part(layer.net, layer.x, p.child("shape").integers("dim"), start, end)


def convert_crop(layer: CaffeLayer) -> Value:
    p, (x, like) = layer.params("crop_param"), layer.inputs(2)
    axes = list(range(lower.positive_axis(x, p.integer("axis", 2)), lower.rank_of(x)))
    offsets = p.integers("offset") or [0]
    if len(offsets) not in (1, len(axes)):
        raise ValueError(f"it has {len(offsets)} offsets for {len(axes)} axes")
    return lower.crop_like(layer.net, x, like, axes, offsets * (len(axes) // len(offsets)))


def convert_tile(layer: CaffeLayer) -> Value:
    p = layer.params("tile_param")
    return lower.tile(layer.net, layer.x, p.integer("axis", 1), p.integer("tiles"))


def convert_interp(layer: CaffeLayer) -> Value:
    """Convert DeepLab's Interp to a bilinear Resize with aligned corners.

    Corners stay where they are, so a factor applies to the gaps between pixels.
    """
    p, net, (x, *_) = layer.params("interp_param"), layer.net, layer.inputs(1, 2)
    before, after = p.integer("pad_beg", 0), p.integer("pad_end", 0)
    if max(before, after) > 0:
        raise ValueError("pad_beg and pad_end can only crop, so they must be 0 or less")
    if before or after:
        x = net.op("Slice", x, [-before] * 2, [after or lower.INT64_MAX] * 2, [2, 3])
    shrink, zoom = p.integer("shrink_factor", 1), p.integer("zoom_factor", 1)
    if min(shrink, zoom) < 1:
        raise ValueError("shrink_factor and zoom_factor must be at least 1")
    sizes = _explicit_sizes(layer, p)
    if sizes is None:
        gaps = net.op("Div", net.op("Sub", net.op("Shape", x, start=-2), 1), shrink)
        sizes = lower.affine(net, gaps, zoom, 1)
    return lower.resize(net, x, sizes, "linear", "align_corners")


def convert_resample(layer: CaffeLayer) -> Value:
    p, net, (x, *_) = layer.params("resample_param"), layer.net, layer.inputs(1, 2)
    method = p.choice("type", "NEAREST LINEAR CUBIC AREA", "LINEAR", first=1)
    antialias, factor = p.flag("antialias", True), p.number("factor", 1)
    if method != "NEAREST" and (method != "LINEAR" or antialias):
        raise Opaque("it is neither NEAREST, nor LINEAR with antialias off")
    sizes = _explicit_sizes(layer, p)
    if sizes is None:
        scaled = net.op("Mul", lower.cast(net, net.op("Shape", x, start=-2), "float32"), factor)
        sizes = lower.cast(net, scaled, "int64")
    mode, coords = ("nearest", "asymmetric") if method == "NEAREST" else ("linear", "half_pixel")
    return lower.resize(net, x, sizes, mode, coords)


def _explicit_sizes(layer: CaffeLayer, p: Message) -> Value | list[int] | None:
    """Return the output's height and width, if a second bottom or the fields give them."""
    sizes = [p.integer("height", 0), p.integer("width", 0)]
    if len(layer.bottoms) == 2:
        return layer.net.op("Shape", layer.bottoms[1], start=-2)
    return sizes if all(sizes) else None


def convert_upsample(layer: CaffeLayer) -> Value:
    """Convert the Upsample of YOLO's ports to a nearest-neighbour Resize.

    SegNet's has a second bottom and is an unpooling, so it stays opaque.
    """
    if len(layer.bottoms) > 1:
        raise Opaque("it takes a pooling mask")
    factor = layer.params("upsample_param").number("scale", 2)
    scales = np.array([1, 1, factor, factor], np.float32)
    coords = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return layer.net.op("Resize", layer.x, None, scales, mode="nearest", **coords)


CONVERTERS: dict[str, Converter] = {
    "Concat": convert_concat,
    "Copy": lambda layer: layer.x,
    "Crop": convert_crop,
    "Flatten": convert_flatten,
    "Interp": convert_interp,
    "Permute": convert_permute,
    "Resample": convert_resample,
    "Reshape": convert_reshape,
    "Silence": lambda layer: [],
    "Slice": convert_slice,
    "Split": lambda layer: [layer.x] * len(layer.tops),
    "Tile": convert_tile,
    "Upsample": convert_upsample,
}
