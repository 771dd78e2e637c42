"""An SSD's prior boxes: the same few boxes around each cell of a feature map."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from graphscope.base.limits import MAX_PRIOR_BOXES
from graphscope.ir.types import Array, Shape
from graphscope.ops.layers.base import Floats, LayerOp, Operand
from graphscope.ops.layers.checks import check_positive, check_rank
from graphscope.ops.layers.dims import differ, product


class _CellBox(NamedTuple):
    """One prior box of a cell: its size, and its offset from the cell's centre, in pixels."""

    width: float
    height: float
    x: float = 0
    y: float = 0
    cropped: bool = False  # to the image, whatever `clip` says


class _PriorGrid(LayerOp):
    """The base of the layers that repeat a set of prior boxes over the cells of a feature map.

    The result has one row of corners, as fractions of the image, and one of variances. An operand
    is a tensor of rank 4, of which only the shape is read, or a vector [H, W].
    """

    clip: bool = False
    variance: Floats = ()
    step_h: float = 0.0
    step_w: float = 0.0
    offset: float = 0.5
    img_h: int = 0
    img_w: int = 0

    def __post_init__(self) -> None:
        if len(self.variance) not in (0, 1, 4):
            raise ValueError(f"variance must have 0, 1 or 4 values, not {len(self.variance)}")

    @abstractmethod
    def _cell_boxes(self, image_height: int) -> Iterator[_CellBox]:
        """The boxes that every cell has."""

    def _steps(self, rows: int, image_height: int) -> tuple[float, float]:
        """The distance between cells in pixels, as (x, y). 0 means the image's size / the map's."""
        return self.step_w, self.step_h

    def _to_compute_dtype(self, x: Array) -> Array:
        return x  # it may be a stand-in with a shape and no data

    def infer_shapes(self, feature: Operand, image: Operand) -> list[Shape | None]:
        _height_and_width(image, "image")
        count = len(list(islice(self._cell_boxes(1), MAX_PRIOR_BOXES + 1)))
        if count > MAX_PRIOR_BOXES:
            raise ValueError(f"it has over {MAX_PRIOR_BOXES:,} boxes in each cell")
        length = product(*_height_and_width(feature, "feature"), 4 * count)
        like = feature.shape or image.shape
        return [like and ((1, 2, length) if len(like) == 4 else (2, length))]

    def run(self, feature: Array, image: Array) -> Array:
        (rows, columns), (height, width) = (
            map(int, x.shape[2:] if x.ndim == 4 else x) for x in (feature, image)
        )
        height, width = self.img_h or height, self.img_w or width
        size, boxes = np.array([width, height]), np.array(list(self._cell_boxes(height)))
        given = np.array(self._steps(max(rows, 1), height))
        steps = np.where(given == 0, size / np.maximum([columns, rows], 1), given)
        cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1)
        centres = (cells[:, :, None] + self.offset) * steps + boxes[:, 2:4]
        low, high = (centres - boxes[:, :2] / 2) / size, (centres + boxes[:, :2] / 2) / size
        cropped = boxes[:, 4:] > 0
        low, high = np.where(cropped, low.clip(0), low), np.where(cropped, high.clip(max=1), high)
        corners = np.concatenate([low, high], axis=-1)
        variances = np.broadcast_to(self.variance or 0.1, corners.shape)
        return np.stack([corners.clip(0, 1) if self.clip else corners, variances])


class PriorBox(_PriorGrid):
    """Prior boxes made from sizes and aspect ratios.

    Without `scale_all_sizes`, as in MXNet, sizes and steps are fractions of the image's height,
    only the first size takes the ratios, and `max_size` is not read.
    """

    min_size: Floats = ()
    max_size: Floats = ()
    aspect_ratio: Floats = ()
    density: Floats = ()
    fixed_size: Floats = ()
    fixed_ratio: Floats = ()
    flip: bool = False
    scale_all_sizes: bool = True
    min_max_aspect_ratios_order: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(self, "min_size", "aspect_ratio", "fixed_size", "fixed_ratio")
        if not self.min_size and not self.fixed_size:
            raise ValueError("PriorBox needs a min_size or a fixed_size")
        if self.scale_all_sizes:
            check_positive(self, "max_size")
        if not all(n <= MAX_PRIOR_BOXES for n in (len(self.aspect_ratio), *self.density)):
            raise ValueError(f"it has over {MAX_PRIOR_BOXES:,} boxes in each cell")
        if self.density and (len(self.density) != len(self.fixed_size) or min(self.density) < 1):
            raise ValueError(
                f"density must be 1 or more for each fixed_size, not {list(self.density)}"
                f" for {list(self.fixed_size)}"
            )

    def _steps(self, rows: int, image_height: int) -> tuple[float, float]:
        if self.scale_all_sizes:
            return self.step_w, self.step_h
        x, y = (1 / rows if step == -1 else step for step in (self.step_w, self.step_h))
        return x * image_height, y * image_height

    def _cell_boxes(self, image_height: int) -> Iterator[_CellBox]:
        ratios = self._aspect_ratios()
        for size, density in zip_longest(self.fixed_size, self.density, fillvalue=1):
            stretched = [_ratio_box(size, ratio) for ratio in self.fixed_ratio or ratios]
            # In whole pixels, as when OpenVINO folds the op. Its CPU kernel differs on odd sizes.
            shift = size // int(density)
            offsets = [(n + 0.5) * shift - size // 2 for n in range(int(density))]
            square = [] if self.fixed_ratio else [_CellBox(int(size), int(size))]
            for box in square + stretched:
                yield from (box._replace(x=x, y=y, cropped=True) for y in offsets for x in offsets)
        if not self.scale_all_sizes:
            sizes = [size * image_height for size in self.min_size]
            yield from (_CellBox(size, size) for size in sizes)
            yield from (_ratio_box(size, ratio) for size in sizes[:1] for ratio in ratios)
            return
        for n, size in enumerate(self.min_size):
            large = [_ratio_box(math.sqrt(size * most), 1) for most in self.max_size[n : n + 1]]
            stretched = [_ratio_box(size, ratio) for ratio in ratios]
            yield _CellBox(size, size)
            yield from large + stretched if self.min_max_aspect_ratios_order else stretched + large

    def _aspect_ratios(self) -> list[float]:
        """The distinct aspect ratios other than 1, with their inverses if `flip` is set."""
        ratios = [1.0]
        for ratio in self.aspect_ratio:
            if all(abs(ratio - seen) >= 1e-6 for seen in ratios):
                ratios += [ratio, 1 / ratio] if self.flip else [ratio]
        return ratios[1:]


class PriorBoxClustered(_PriorGrid):
    """Prior boxes made from a list of widths and one of heights."""

    width: Floats
    height: Floats

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.width) != len(self.height) or not self.width:
            raise ValueError(
                "width and height need a value for each box,"
                f" but have {len(self.width)} and {len(self.height)}"
            )

    def _cell_boxes(self, image_height: int) -> Iterator[_CellBox]:
        return map(_CellBox, self.width, self.height)


def _ratio_box(size: float, ratio: float) -> _CellBox:
    """A box with the area of a square of side `size`, and this ratio of width to height."""
    return _CellBox(size * math.sqrt(ratio), size / math.sqrt(ratio))


def _height_and_width(operand: Operand, name: str) -> Shape:
    """The height and width that an operand gives: from its shape at rank 4, or else its data."""
    shape = check_rank(operand, name, 4, 1)
    if len(shape) == 4:
        return shape[2:]
    if differ(shape[0], 2):
        raise ValueError(f"{name} must hold a height and a width, not {shape[0]} values")
    if operand.data is None:
        return None, None
    if operand.data.min() < 0:
        raise ValueError(f"{name} holds a negative size: {operand.data.tolist()}")
    return tuple(map(int, operand.data))
