"""GridSample, which onnx's reference computes one element at a time."""

from __future__ import annotations

import itertools
import math

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.resize import filter_taps
from graphscope.ops.kernels.table import kernel, upcast


@kernel("GridSample", since=16)
def grid_sample(
    x: Array,
    grid: Array,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Array:
    """Interpolate x at the points of `grid`, whose coordinates run from -1 to 1."""
    sizes = x.shape[2:]
    points = upcast(grid).reshape(-1, len(sizes)).T[::-1]  # the grid lists the last axis first
    axes = [
        _axis_taps(along, size, mode.removeprefix("bi"), padding_mode, align_corners)
        for along, size in zip(points, sizes, strict=True)
    ]
    pixels = np.moveaxis(upcast(x), 1, -1)
    batch = np.arange(len(x)).repeat(math.prod(grid.shape[1:-1]))
    y = np.zeros((len(batch), x.shape[1]), np.result_type(pixels.dtype, np.float32))
    for corner in itertools.product(*axes):
        indices, weights = zip(*corner, strict=True)
        weight = np.prod(weights, axis=0)[:, None]
        np.add(y, pixels[batch, *indices] * weight, out=y, where=weight != 0)
    return np.moveaxis(y.reshape(*grid.shape[:-1], x.shape[1]), -1, 1).astype(x.dtype)


def _axis_taps(
    along: Array, size: int, mode: str, padding: str, align_corners: int
) -> list[tuple[Array, Array]]:
    """For each neighbour that a sample reads on one axis, every point's index and weight."""
    margin = 0 if align_corners else 0.5  # from the outermost pixel's centre to the edge
    span = size - 1 + 2 * margin
    positions = (along + 1) / 2 * span - margin

    def map_into_image(places: Array) -> Array:
        if padding == "reflection" and span:
            places = span - np.abs((places + margin) % (2 * span) - span) - margin
        return np.clip(places, 0, size - 1)

    if padding != "zeros" and mode != "cubic":
        positions = map_into_image(positions)
    if mode == "nearest":
        indices, weights = np.rint(positions)[None], np.ones((1, len(positions)))
    else:
        indices, weights = filter_taps(positions, mode)
    if padding == "zeros":
        weights = np.where((indices >= 0) & (indices < size), weights, 0)
    return list(zip(np.nan_to_num(map_into_image(indices)).astype(np.intp), weights, strict=True))
