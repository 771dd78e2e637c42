"""Ops that move data or measure it. Shape arithmetic runs these, so they must be exact."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.table import kernel
from graphscope.ops.kernels.windows import Ints
from graphscope.ops.own import MAP, UNMAP


@kernel("Identity")
@kernel(MAP)
@kernel(UNMAP)
def identity(x: Any) -> tuple[Any]:
    return (x,)


@kernel("Shape")
def shape(x: Array, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], np.int64)


@kernel("ConstantOfShape", since=9)
def constant_of_shape(sizes: Array, *, value: Array | None = None) -> Array:
    fill = np.zeros((), np.float32) if value is None else value.reshape(())
    return np.full(sizes.tolist(), fill, fill.dtype)


@kernel("Unsqueeze")
def unsqueeze_by_attribute(x: Array, *, axes: Sequence[int]) -> Array:
    """Unsqueeze before version 13. The axes are positions in the result, in any order."""
    return np.expand_dims(x, tuple(axes))


@kernel("Unsqueeze", since=13)
def unsqueeze(x: Array, axes: Array) -> Array:
    return unsqueeze_by_attribute(x, axes=axes.ravel().tolist())


@kernel("Squeeze")
def squeeze_by_attribute(x: Array, *, axes: Ints = None) -> Array:
    """Squeeze before version 13, where the axes are an attribute."""
    return x.squeeze(tuple(axes) if axes else None)


@kernel("Squeeze", since=13)
def squeeze(x: Array, axes: Array | None = None) -> Array:
    return squeeze_by_attribute(x, axes=None if axes is None else axes.ravel().tolist())


@kernel("Flatten")
def flatten(x: Array, *, axis: int = 1) -> Array:
    """Reshape x to a matrix, with the axes before `axis` as its rows.

    Both sizes are spelt out, because -1 is ambiguous in an empty tensor.
    """
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@kernel("Concat", since=4)
def concat(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


@kernel("Gather")
def gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return np.asarray(x.take(indices, axis), x.dtype)


@kernel("Slice")
def slice_by_attributes(
    x: Array, *, starts: Sequence[int], ends: Sequence[int], axes: Ints = None
) -> Array:
    """Slice before version 10, where the ranges are attributes."""
    return slice_(x, np.array(starts), np.array(ends), np.array(axes) if axes else None)


@kernel("Slice", since=10)
def slice_(
    x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Array:
    index = [slice(None)] * x.ndim
    for n, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        axis = n if axes is None else int(axes[n])
        step = 1 if steps is None else int(steps[n])
        # Going backwards from before the start, ONNX clamps to element 0; Python gives nothing.
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return np.asarray(x[tuple(index)], x.dtype)


@kernel("Pad", since=2)
def pad_by_attributes(
    x: Array, *, pads: Sequence[int], mode: str = "constant", value: float = 0.0
) -> Array:
    """Pad before version 11, where the pads and the value are attributes."""
    return pad(x, np.array(pads), np.array(value, x.dtype), mode=mode)


@kernel("Pad", since=11)
def pad(
    x: Array,
    pads: Array,
    value: Array | None = None,
    axes: Array | None = None,
    *,
    mode: str = "constant",
) -> Array:
    """Pad each axis before and after. Negative pads crop, which onnx's reference refuses."""
    padded_axes = range(x.ndim) if axes is None else axes.tolist()
    widths = np.zeros((x.ndim, 2), np.int64)
    widths[list(padded_axes)] = pads.reshape(2, -1).T
    sizes = np.array(x.shape, np.int64) + widths.sum(1)
    if (sizes < 0).any():
        raise ValueError(f"pads {pads.tolist()} remove more than shape {list(x.shape)} holds")
    kept = [
        slice(max(0, -before), max(0, size + min(0, after)))
        for size, (before, after) in zip(x.shape, widths.tolist(), strict=True)
    ]
    x, widths = np.asarray(x[tuple(kept)], x.dtype), np.maximum(widths, 0)
    if not widths.any():
        return x
    if mode != "constant":
        return np.asarray(np.pad(x, widths, cast(Any, mode)))
    y = np.full(sizes, "" if x.dtype == object else 0, x.dtype)
    if value is not None and value.size:
        y[...] = value.reshape(())
    if x.size:  # otherwise a crop may have run on into the other end's padding
        y[tuple(map(slice, widths[:, 0], widths[:, 0] + x.shape))] = x
    return y
