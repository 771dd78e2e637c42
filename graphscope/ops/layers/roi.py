"""Pooling over regions, which are rows of (image, x0, y0, x1, y1).

From the first row with image -1 on, which is a Proposal's end marker, the result is zero.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from graphscope.ir.types import Array, Dim, Shape, format_shape, shapes_agree
from graphscope.ops.layers.base import LayerOp, Operand
from graphscope.ops.layers.boxes import round_half_away
from graphscope.ops.layers.checks import check_choice, check_positive, check_rank
from graphscope.ops.layers.dims import differ


class ROIPooling(LayerOp):
    """Pools each region to a fixed grid, by each bin's maximum or by bilinear sampling.

    With bilinear, regions are given in 0..1.
    """

    pooled_h: int
    pooled_w: int
    spatial_scale: float = 1.0
    method: str = "max"

    def __post_init__(self) -> None:
        check_choice(self, "method", "max", "bilinear")
        check_positive(self, "pooled_h", "pooled_w", "spatial_scale")

    def infer_shapes(self, x: Operand, rois: Operand) -> list[Shape | None]:
        return [(_roi_count(rois), check_rank(x, "x", 4)[1], self.pooled_h, self.pooled_w)]

    def run(self, x: Array, rois: Array) -> Array:
        images = np.ascontiguousarray(x.transpose(0, 2, 3, 1))  # so that numpy's loops are long
        result = np.zeros((len(rois), x.shape[1], self.pooled_h, self.pooled_w), x.dtype)
        pool = self._pool_max if self.method == "max" else self._pool_bilinear
        return _pool_rois(result, pool, images, rois)

    def _pool_max(self, image: Array, box: Array) -> Array:
        """Max-pool one box of a channels-last image."""
        x0, y0, x1, y1 = map(int, round_half_away(box * self.spatial_scale))
        region = image[max(y0, 0) : max(y0 + 1, y1 + 1, 0), max(x0, 0) : max(x0 + 1, x1 + 1, 0)]
        rows = _bin_maxima(region, y0, y1, self.pooled_h)
        return _bin_maxima(rows.swapaxes(0, 1), x0, x1, self.pooled_w).swapaxes(0, 1)

    def _pool_bilinear(self, image: Array, box: Array) -> Array:
        """Sample one box of a channels-last image on the pooled grid."""
        return _sample_grid(image, box, self.pooled_h, self.pooled_w)


class PSROIPooling(LayerOp):
    """Position-sensitive pooling: each bin of a region reads channels of its own."""

    output_dim: int
    group_size: int = 1
    spatial_scale: float
    mode: str = "average"
    spatial_bins_x: int = 1
    spatial_bins_y: int = 1

    def __post_init__(self) -> None:
        check_choice(self, "mode", "average", "bilinear")
        check_positive(self, "output_dim", "group_size", "spatial_scale")
        if self.mode == "bilinear":
            check_positive(self, "spatial_bins_x", "spatial_bins_y")

    @property
    def _bins(self) -> tuple[int, int]:
        """The numbers of rows and columns of bins that have channels of their own."""
        if self.mode == "average":
            return self.group_size, self.group_size
        return self.spatial_bins_y, self.spatial_bins_x

    def infer_shapes(self, x: Operand, rois: Operand) -> list[Shape | None]:
        channels, (rows, columns) = check_rank(x, "x", 4)[1], self._bins
        if differ(channels, needed := self.output_dim * rows * columns):
            raise ValueError(
                f"x has {channels} channels, but output_dim {self.output_dim} in"
                f" {rows}×{columns} bins needs {needed}"
            )
        return [(_roi_count(rois), self.output_dim, self.group_size, self.group_size)]

    def run(self, x: Array, rois: Array) -> Array:
        """Pool each region.

        Each image is first laid out as [bin row, bin column, H, W, output channel].
        """
        batch, _, *sides = x.shape
        if self.mode == "average":
            pool = self._pool_average
            images = np.moveaxis(x.reshape(batch, self.output_dim, *self._bins, *sides), 1, -1)
        else:
            pool = self._pool_bilinear
            images = np.moveaxis(x.reshape(batch, *self._bins, self.output_dim, *sides), 3, -1)
        result = np.zeros((len(rois), self.output_dim, self.group_size, self.group_size), x.dtype)
        return _pool_rois(result, pool, np.ascontiguousarray(images), rois)

    def _pool_average(self, image: Array, box: Array) -> Array:
        """Average each bin of one box, over that bin's own channels."""
        count = self.group_size
        corners = round_half_away(box + np.array([0, 0, 1, 1], "f"))
        low, high = corners.reshape(2, 2) * self.spatial_scale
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

    def _pool_bilinear(self, image: Array, box: Array) -> Array:
        """Sample each bin of one box bilinearly, and average the bins' samples."""
        (rows, columns), size = self._bins, self.group_size
        low, high = box.reshape(2, 2) * self.spatial_scale
        step = (high - low) / np.array([columns, rows], "f")
        samples = []
        for i, j in np.ndindex(rows, columns):
            part = low + np.array([[j, i], [j + 1, i + 1]], "f") * step
            samples.append(_sample_grid(image[i, j], part.ravel(), size, size))
        return np.asarray(np.mean(samples, axis=0))


def _roi_count(rois: Operand) -> Dim:
    """Check the shape of `rois`, and return the number of regions."""
    shape = check_rank(rois, "rois", 2, 4)
    if not shapes_agree(shape[1:], (5, 1, 1)[: len(shape) - 1]):
        raise ValueError(f"rois must be rows of an image and 4 corners, not {format_shape(shape)}")
    return shape[0]


def _pool_rois(result: Array, pool: Callable[..., Array], images: Array, rois: Array) -> Array:
    """Fill `result` with `pool(image, box)` for each region. `pool` gives the channels last."""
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
    """Divide the range first..last into `count` bins, and return the maximum of each, or 0.

    The first axis of `x` holds the part of that range that lies inside the image.
    """
    size, lost = max(last - first + 1, 1), max(-first, 0)
    result = np.zeros((count, *x.shape[1:]), x.dtype)
    for n, out in enumerate(result):
        start, stop = n * size // count, -(-(n + 1) * size // count)
        if len(part := x[max(start - lost, 0) : max(stop - lost, 0)]):
            part.max(axis=0, out=out)
    return result


def _sample_grid(image: Array, box: Array, rows: int, columns: int) -> Array:
    """Sample an image bilinearly, on a grid from corner to corner of a box given in 0..1.

    Points outside the image are 0.
    """
    top, bottom, down, in_rows = _taps(box[1], box[3], rows, image.shape[0])
    left, right, across, in_columns = _taps(box[0], box[2], columns, image.shape[1])

    def along(ys: Array) -> Array:
        near, far = image[ys[:, None], left], image[ys[:, None], right]
        return np.asarray(near + (far - near) * across[:, None])

    above = along(top)
    values = above + (along(bottom) - above) * down[:, None, None]
    return np.where((in_rows[:, None] & in_columns)[..., None], values, 0)


def _taps(start: float, stop: float, count: int, size: int) -> tuple[Array, Array, Array, Array]:
    """Space `count` sample points along one axis, and return what interpolating them needs.

    For each point: the pixels on either side, the second's weight, and whether it is inside.
    """
    ends = np.array([start, stop] if count > 1 else [(start + stop) / 2] * 2, "f") * (size - 1)
    points = np.linspace(float(ends[0]), float(ends[1]), count, dtype=np.float32)
    inside = points.clip(0, size - 1)
    return inside.astype(int), np.ceil(inside).astype(int), inside % 1, inside == points
