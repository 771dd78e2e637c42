"""FakeQuantize: quantisation that is simulated in floats."""

from __future__ import annotations

import numpy as np

from graphscope.ir.types import Array, Dim, Shape, format_shape
from graphscope.ops.layers.base import LayerOp, Operand
from graphscope.ops.layers.dims import differ


class FakeQuantize(LayerOp):
    """Rounds x to one of `levels` steps over the input range, and maps it to the output range."""

    levels: int

    def __post_init__(self) -> None:
        if self.levels < 2:
            raise ValueError(f"levels must be 2 or more, not {self.levels}")

    def infer_shapes(
        self, x: Operand, in_low: Operand, in_high: Operand, out_low: Operand, out_high: Operand
    ) -> list[Shape | None]:
        limits = {"in_low": in_low, "in_high": in_high, "out_low": out_low, "out_high": out_high}
        shape = x.shape
        for name, limit in limits.items():
            if shape is None or limit.shape is None:
                return [None]
            rank = max(len(shape), len(limit.shape))
            padded = ((1,) * (rank - len(each)) + each for each in (shape, limit.shape))
            pairs = list(zip(*padded, strict=True))
            if any(differ(*pair) and 1 not in pair for pair in pairs):
                raise ValueError(
                    f"{name} is {format_shape(limit.shape)},"
                    f" which does not broadcast with {format_shape(shape)}"
                )
            shape = tuple(_broadcast_dims(*pair) for pair in pairs)
        return [shape]

    def run(
        self, x: Array, in_low: Array, in_high: Array, out_low: Array, out_high: Array
    ) -> Array:
        steps = self.levels - 1
        level = np.rint((x - in_low) / (in_high - in_low) * steps)
        y = level / steps * (out_high - out_low) + out_low
        y = np.where(x > np.maximum(in_low, in_high), out_high, y)
        return np.where(x <= np.minimum(in_low, in_high), out_low, y)


def _broadcast_dims(a: Dim, b: Dim) -> Dim:
    """The dimension that two dimensions broadcast to, or None if it is unknown."""
    if a == 1 or b in (1, a):
        return b if a == 1 else a
    return next((size for size in (a, b) if isinstance(size, int)), None)
