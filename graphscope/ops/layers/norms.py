"""Normalization layers whose epsilon the standard ops cannot express."""

from __future__ import annotations

import numpy as np

from graphscope.ir.types import Array, Shape
from graphscope.ops.layers.base import Ints, LayerOp, Operand
from graphscope.ops.layers.checks import check_choice


class NormalizeL2(LayerOp):
    """L2 normalization: x / sqrt(Σx² + eps), or with `eps_mode` max, x / sqrt(max(Σx², eps))."""

    axes: Ints
    eps: float
    eps_mode: str = "add"

    def __post_init__(self) -> None:
        check_choice(self, "eps_mode", "add", "max")

    def infer_shapes(self, x: Operand) -> list[Shape | None]:
        return [_shape_checking_axes(x, self.axes)]

    def run(self, x: Array) -> Array:
        total = np.square(x).sum(self.axes, keepdims=True)
        floored = total + self.eps if self.eps_mode == "add" else np.maximum(total, self.eps)
        return np.asarray(x / np.sqrt(floored))


class MVN(LayerOp):
    """Mean-variance normalization: (x - mean) / sqrt(variance + eps), or with eps outside."""

    axes: Ints
    eps: float = 1e-9
    eps_mode: str = "inside_sqrt"
    normalize_variance: bool = True

    def __post_init__(self) -> None:
        check_choice(self, "eps_mode", "inside_sqrt", "outside_sqrt")

    def infer_shapes(self, x: Operand) -> list[Shape | None]:
        return [_shape_checking_axes(x, self.axes)]

    def run(self, x: Array) -> Array:
        centred: Array = x - x.mean(self.axes, keepdims=True)
        if not self.normalize_variance:
            return centred
        variance = np.square(centred).mean(self.axes, keepdims=True)
        inside = self.eps_mode == "inside_sqrt"
        spread = np.sqrt(variance + self.eps) if inside else np.sqrt(variance) + self.eps
        return np.asarray(centred / spread)


def _shape_checking_axes(x: Operand, axes: Ints) -> Shape | None:
    """Return the operand's shape, checking that `axes` fit its rank."""
    if x.shape is not None and not all(-len(x.shape) <= axis < len(x.shape) for axis in axes):
        raise ValueError(f"axes {list(axes)} do not fit an operand of rank {len(x.shape)}")
    return x.shape
