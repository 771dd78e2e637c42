"""Pooling over regions, which are rows of (image, x0, y0, x1, y1).

From the first row with image -1 on, which is a Proposal's end marker, the result is zero.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from graphscope.ir.types import Array, Dim, Shape, format_shape, shapes_agree
from graphscope.ops.layers.base import Layer, Operand
from graphscope.ops.layers.boxes import round_away
from graphscope.ops.layers.checks import differ, dims, one_of, positive


class ROIPooling(Layer):
    """The maximum of each bin, or with bilinear, samples of a region given in 0..1."""

    pooled_h: int
    pooled_w: int
    spatial_scale: float = 1.0
    method: str = "max"

    def __post_init__(self) -> None:
        one_of(self, "method", "max", "bilinear")
        positive(self, "pooled_h", "pooled_w", "spatial_scale")

    def infer_shapes(self, x: Operand, rois: Operand) -> list[Shape | None]:
        return [(_count(rois), dims(x, "x", 4)[1], self.pooled_h, self.pooled_w)]

    def run(self, x: Array, rois: Array) -> Array:
        images = np.ascontiguousarray(x.transpose(0, 2, 3, 1))  # so that numpy's loops are long
        result = np.zeros((len(rois), x.shape[1], self.pooled_h, self.pooled_w), x.dtype)
        return _fill(result, self._max if self.method == "max" else self._bilinear, images, rois)

    def _max(self, image: Array, box: Array) -> Array:
        x0, y0, x1, y1 = map(int, round_away(box * self.spatial_scale))
        region = image[max(y0, 0) : max(y0 + 1, y1 + 1, 0), max(x0, 0) : max(x0 + 1, x1 + 1, 0)]
        rows = _bin_maxima(region, y0, y1, self.pooled_h)
        return _bin_maxima(rows.swapaxes(0, 1), x0, x1, self.pooled_w).swapaxes(0, 1)

    def _bilinear(self, image: Array, box: Array) -> Array:
        return _sampled(image, box, self.pooled_h, self.pooled_w)


class PSROIPooling(Layer):
    """Position-sensitive pooling: each bin of a region reads channels of its own."""

    output_dim: int
    group_size: int = 1
    spatial_scale: float
    mode: str = "average"
    spatial_bins_x: int = 1
    spatial_bins_y: int = 1

    def __post_init__(self) -> None:
        one_of(self, "mode", "average", "bilinear")
        positive(self, "output_dim", "group_size", "spatial_scale")
        if self.mode == "bilinear":
            positive(self, "spatial_bins_x", "spatial_bins_y")

    @property
    def _bins(self) -> tuple[int, int]:
        if self.mode == "average":
            return self.group_size, self.group_size
        return self.spatial_bins_y, self.spatial_bins_x

    def infer_shapes(self, x: Operand, rois: Operand) -> list[Shape | None]:
        channels, (rows, columns) = dims(x, "x", 4)[1], self._bins
        if differ(channels, needed := self.output_dim * rows * columns):
            raise ValueError(
                f"x has {channels} channels, but output_dim {self.output_dim} in"
                f" {rows}×{columns} bins needs {needed}"
            )
        return [(_count(rois), self.output_dim, self.group_size, self.group_size)]

    def run(self, x: Array, rois: Array) -> Array:
        """Each image is first laid out as [bin row, bin column, H, W, output channel]."""
        batch, _, *sides = x.shape
        if self.mode == "average":
            pool, images = self._average, x.reshape(batch, self.output_dim, *self._bins, *sides)
            images = np.moveaxis(images, 1, -1)
        else:
            pool, images = self._bilinear, x.reshape(batch, *self._bins, self.output_dim, *sides)
            images = np.moveaxis(images, 3, -1)
        result = np.zeros((len(rois), self.output_dim, self.group_size, self.group_size), x.dtype)
        return _fill(result, pool, np.ascontiguousarray(images), rois)

    def _average(self, image: Array, box: Array) -> Array:
        count = self.group_size
        low, high = round_away(box + np.array([0, 0, 1, 1], "f")).reshape(2, 2) * self.spatial_scale
        edges = np.arange(count + 1, dtype="f")[:, None] * (np.maximum(high - low, 0.1) / count)
        edges = (edges + low).clip(0, image.shape[3:1:-1])
        starts, stops = np.floor(edges[:-1]).astype(int), np.ceil(edges[1:]).astype(int)
        columns, rows = (list(map(slice, starts[:, n], stops[:, n])) for n in (0, 1))
        sums = [
            [np.add.reduce(image[i, j, ys, xs], (0, 1)) for j, xs in enumerate(columns)]
            for i, ys in enumerate(rows)
        ]
        widths, heights = (stops - starts).T
        return np.asarray(sums / np.maximum(np.outer(heights, widths), 1)[..., None])

    def _bilinear(self, image: Array, box: Array) -> Array:
        """The mean, over the bins, of each bin's samples."""
        rows, columns = self._bins
        low, high = box.reshape(2, 2) * self.spatial_scale
        step = (high - low) / np.array([columns, rows], "f")
        samples = []
        for i, j in np.ndindex(rows, columns):
            part = low + np.array([[j, i], [j + 1, i + 1]], "f") * step
            samples.append(_sampled(image[i, j], part.ravel(), self.group_size, self.group_size))
        return np.asarray(np.mean(samples, axis=0))


def _count(rois: Operand) -> Dim:
    shape = dims(rois, "rois", 2, 4)
    if not shapes_agree(shape[1:], (5, 1, 1)[: len(shape) - 1]):
        raise ValueError(f"rois must be rows of an image and 4 corners, not {format_shape(shape)}")
    return shape[0]


def _fill(result: Array, pool: Callable[..., Array], images: Array, rois: Array) -> Array:
    """`pool` takes an image and a box, and gives the channels last."""
    for n, (index, *box) in enumerate(rois.reshape(-1, 5).tolist()):
        if not np.isfinite([index, *box]).all():
            result[n] = np.nan
        elif int(index) == -1:
            break
        elif 0 <= int(index) < len(images):
            result[n] = pool(images[int(index)], np.array(box, "f")).transpose(2, 0, 1)
        else:
            raise ValueError(f"row {n} of rois is in image {index:g}, but x has {len(images)}")
    return result


def _bin_maxima(x: Array, first: int, last: int, count: int) -> Array:
    """Along the first axis, which holds what the image has of first..last. An empty bin is 0."""
    size, lost = max(last - first + 1, 1), max(-first, 0)
    result = np.zeros((count, *x.shape[1:]), x.dtype)
    for n, out in enumerate(result):
        start, stop = n * size // count, -(-(n + 1) * size // count)
        if len(part := x[max(start - lost, 0) : max(stop - lost, 0)]):
            part.max(axis=0, out=out)
    return result


def _sampled(image: Array, box: Array, rows: int, columns: int) -> Array:
    """A grid from corner to corner of a box given in 0..1. Points outside the image are 0."""
    top, bottom, down, in_rows = _taps(box[1], box[3], rows, image.shape[0])
    left, right, across, in_columns = _taps(box[0], box[2], columns, image.shape[1])

    def along(ys: Array) -> Array:
        near, far = image[ys[:, None], left], image[ys[:, None], right]
        return np.asarray(near + (far - near) * across[:, None])

    above = along(top)
    values = above + (along(bottom) - above) * down[:, None, None]
    return np.where((in_rows[:, None] & in_columns)[..., None], values, 0)


def _taps(start: float, stop: float, count: int, size: int) -> tuple[Array, Array, Array, Array]:
    """For each point: the pixels on either side, the second's weight, and whether it is inside."""
    ends = np.array([start, stop] if count > 1 else [(start + stop) / 2] * 2, "f") * (size - 1)
    points = np.linspace(float(ends[0]), float(ends[1]), count, dtype=np.float32)
    inside = points.clip(0, size - 1)
    return inside.astype(int), np.ceil(inside).astype(int), inside % 1, inside == points
