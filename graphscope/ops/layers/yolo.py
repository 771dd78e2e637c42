"""The two layers of YOLO v2 and v3."""

from __future__ import annotations

import numpy as np

from graphscope.ir.types import Array, Shape
from graphscope.ops.layers.base import Ints, LayerOp, Operand
from graphscope.ops.layers.checks import check_positive, check_rank
from graphscope.ops.layers.dims import differ, product, quotient


class RegionYolo(LayerOp):
    """YOLO's output activation: a sigmoid on each anchor's x, y, objectness and classes.

    With `do_softmax` the classes get a softmax instead, and `axis` to `end_axis` are flattened.
    """

    coords: int
    classes: int
    num: int
    do_softmax: bool = True
    mask: Ints = ()
    axis: int = 1
    end_axis: int = -1

    def __post_init__(self) -> None:
        check_positive(self, "coords", "classes")
        axes = (self.axis, self.end_axis)
        is_range = -4 <= min(axes) <= max(axes) < 4 and axes[0] % 4 <= axes[1] % 4
        if self.do_softmax and not is_range:
            raise ValueError(f"axis {axes[0]} to end_axis {axes[1]} is not a range of 4 axes")

    @property
    def _anchor_count(self) -> int:
        return self.num if self.do_softmax or not self.mask else len(self.mask)

    def infer_shapes(self, x: Operand) -> list[Shape | None]:
        batch, channels, height, width = check_rank(x, "x", 4)
        if differ(channels, needed := self._anchor_count * (self.coords + 1 + self.classes)):
            raise ValueError(
                f"x has {channels} channels, but {self._anchor_count} anchors with {self.coords}"
                f" coords, an objectness and {self.classes} classes need {needed}"
            )
        shape = (batch, needed, height, width)
        if not self.do_softmax:
            return [shape]
        start, stop = self.axis % 4, self.end_axis % 4 + 1
        return [(*shape[:start], product(*shape[start:stop]), *shape[stop:])]

    def run(self, x: Array) -> Array:
        first = self.coords + 1  # of the classes
        x = x.reshape(len(x), self._anchor_count, first + self.classes, *x.shape[2:])
        y: Array = 1 / (1 + np.exp(-x))
        y[:, :, 2 : self.coords] = x[:, :, 2 : self.coords]
        if self.do_softmax:
            powers = np.exp(x[:, :, first:] - x[:, :, first:].max(axis=2, keepdims=True))
            y[:, :, first:] = powers / powers.sum(axis=2, keepdims=True)
        return y


class ReorgYolo(LayerOp):
    """Darknet's reorg: like SpaceToDepth in shape, but with the elements in another order."""

    stride: int

    def __post_init__(self) -> None:
        check_positive(self, "stride")

    def infer_shapes(self, x: Operand) -> list[Shape | None]:
        batch, channels, height, width = check_rank(x, "x", 4)
        quotient(channels, self.stride**2, "the number of channels", "the stride squared")
        height = quotient(height, self.stride, "the height", "the stride")
        width = quotient(width, self.stride, "the width", "the stride")
        return [(batch, product(channels, self.stride**2), height, width)]

    def run(self, x: Array) -> Array:
        (batch, channels, height, width), s = x.shape, self.stride
        return x.reshape(batch, channels // s**2, height, s, width, s).transpose(0, 3, 5, 1, 2, 4)
