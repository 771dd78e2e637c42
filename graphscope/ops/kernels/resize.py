"""Resize and Upsample, one axis at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.table import dtype_limits, kernel, upcast
from graphscope.ops.kernels.windows import Ints

_TIE = 1e-6  # ONNX Runtime counts a position this close to a half as a tie
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda position: np.ceil(position - 0.5 - _TIE),
    "round_prefer_ceil": lambda position: np.floor(position + 0.5 + _TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class _AxisResize:
    """How one axis is resized: its old and new length, its scale and its region of interest."""

    axis: int
    old: int
    new: int
    scale: float
    start: float  # of the region of interest
    end: float

    def positions(self, transform: str) -> Array:
        """Where each new element lies in the input. float32 breaks ties as ONNX Runtime does."""
        index, last = np.arange(self.new, dtype=np.float32), self.old - 1
        match transform:
            case "asymmetric":
                return index / self.scale
            case "tf_half_pixel_for_nn":
                return (index + 0.5) / self.scale
            case "pytorch_half_pixel" | "align_corners" if self.new == 1:
                return index
            case "half_pixel" | "pytorch_half_pixel":
                return (index + 0.5) / self.scale - 0.5
            case "half_pixel_symmetric":
                offset = self.old / 2 * (1 - self.new / (np.float32(self.scale) * self.old))
                precise = offset + (index.astype(float) + 0.5) / self.scale - 0.5
                return np.asarray(precise, np.float32)
            case "align_corners":
                return index * last / (self.new - 1)
            case "tf_crop_and_resize" if self.new == 1:
                return index + 0.5 * (self.start + self.end) * last
            case "tf_crop_and_resize":
                return self.start * last + index * (self.end - self.start) * last / (self.new - 1)
        raise ValueError(f"there is no coordinate transformation {transform!r}")


@kernel("Upsample", since=7)
def upsample_by_attribute(x: Array, *, scales: Sequence[float], mode: str = "nearest") -> Array:
    """Upsample before version 9, where the scales are an attribute."""
    return upsample(x, np.array(scales, np.float32), mode=mode)


@kernel("Upsample", since=9)
@kernel("Resize", since=10)
def upsample(x: Array, scales: Array, *, mode: str = "nearest") -> Array:
    """Upsample, and version 10 of Resize: scale each axis with asymmetric coordinates.

    These versions do not say how to round. ONNX Runtime rounds up on an axis that shrinks.
    """
    run = partial(resize, mode=mode, coordinate_transformation_mode="asymmetric")
    shrunk = run(x, None, np.minimum(scales, 1), nearest_mode="ceil") if mode == "nearest" else x
    rest = np.maximum(scales, 1) if mode == "nearest" else scales
    return run(shrunk, None, rest, nearest_mode="floor")


@kernel("Resize", since=11)
def resize(
    x: Array,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    antialias: int = 0,
    axes: Ints = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Array:
    """Resample x to new `scales` or `sizes`, by nearest, linear or cubic interpolation."""
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    roi = roi if crops else None
    changes = _axis_resizes(x, roi, scales, sizes, axes, keep_aspect_ratio_policy)
    if not x.size:  # there is nothing to sample, and a scale may be undefined
        new = {change.axis: change.new for change in changes}
        return np.zeros([new.get(axis, size) for axis, size in enumerate(x.shape)], x.dtype)
    y = x if mode == "nearest" else upcast(x)
    outside = []
    for change in sorted(changes, key=lambda change: change.scale):  # shrink first: less work
        positions = change.positions(coordinate_transformation_mode)
        if mode == "nearest":
            nearest = _ROUNDINGS[nearest_mode](positions.astype(np.float64)).astype(np.intp)
            y = y.take(nearest, change.axis, mode="clip")
        else:
            spread = max(1, 1 / change.scale) if antialias and change.new else 1
            indices, weights = filter_taps(positions, mode, spread, cubic_coeff_a)
            if exclude_outside:
                weights = weights * ((indices >= 0) & (indices < change.old))
            y = _interpolate(y, change.axis, indices, weights / weights.sum(0))
        if crops:
            outside.append((change.axis, (positions < 0) | (positions > change.old - 1)))
    for axis, mask in outside:
        np.moveaxis(y, axis, 0)[mask] = extrapolation_value
    if x.dtype.kind in "iu" and y.dtype != x.dtype:
        # ONNX Runtime truncates a plain linear blend, and rounds the others.
        y = np.clip(y.round(4 if mode == "linear" and not antialias else 0), *dtype_limits(x.dtype))
    return np.asarray(y, x.dtype)


def _axis_resizes(
    x: Array, roi: Array | None, scales: Array | None, sizes: Array | None, axes: Ints, policy: str
) -> list[_AxisResize]:
    """Resolve Resize's operands into one record for each axis that changes."""
    axes = [range(x.ndim)[axis] for axis in axes] if axes else range(x.ndim)
    old = np.array([x.shape[axis] for axis in axes], np.float32)
    if sizes is not None and sizes.size:
        scales = sizes.astype(np.float32) / old
        if policy != "stretch":
            scales = np.full_like(old, scales.min() if policy == "not_larger" else scales.max())
            sizes = np.floor(scales * old + 0.5)
    elif scales is not None and scales.size:
        sizes = np.floor(scales * old)
    else:
        raise ValueError("it needs scales or sizes")
    whole = [[0, 1]] * len(axes)
    regions = roi.reshape(2, -1).T.tolist() if roi is not None and roi.size else whole
    return [
        _AxisResize(axis, x.shape[axis], int(size), float(scale), *region)
        for axis, size, scale, region in zip(axes, sizes, scales, regions, strict=True)
        if size != x.shape[axis] or (size and (scale != 1 or region != [0, 1]))
    ]


def filter_taps(
    positions: Array, mode: str, spread: float = 1, a: float = -0.75
) -> tuple[Array, Array]:
    """The elements around each position, and their weights: both [taps, positions]."""
    if mode not in ("linear", "cubic"):
        raise ValueError(f"there is no mode {mode!r}")
    reach = int(np.ceil(spread * (1 if mode == "linear" else 2)))
    indices = np.floor(positions).astype(np.intp) + np.arange(1 - reach, 1 + reach)[:, None]
    distance = np.abs(indices - positions) / spread
    if mode == "linear":
        return indices, np.maximum(0, 1 - distance)
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1  # Keys' cubic
    far = a * (distance - 1) * (distance - 2) ** 2
    return indices, np.select([distance <= 1, distance < 2], [near, far])


def _interpolate(x: Array, axis: int, indices: Array, weights: Array) -> Array:
    """The weighted sum of the elements at `indices` along an axis, as `filter_taps` gives them."""
    weights = weights.astype(np.result_type(x.dtype, np.float32))
    weights = weights.reshape(*weights.shape, *[1] * (x.ndim - 1 - axis))
    y: Array = x.take(indices[0], axis, mode="clip") * weights[0]
    for index, weight in zip(indices[1:], weights[1:], strict=True):
        y += x.take(index, axis, mode="clip") * weight
    return y
