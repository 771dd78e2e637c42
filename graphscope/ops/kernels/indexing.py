"""Ops that take or give indices."""

from __future__ import annotations

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.table import kernel, upcast

_REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


@kernel("Scatter", since=9)
@kernel("ScatterElements", since=11, until=29)  # 29 adds a mean
def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Array:
    """A copy of x with `updates` written, or combined by `reduction`, at `indices` on an axis."""
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    y = x.copy()
    if reduction == "none":
        y[tuple(index)] = updates
    else:
        _REDUCTIONS[reduction].at(y, tuple(index), updates)
    return y


@kernel("OneHot", since=9)
def one_hot(indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    """Expand each index to a new axis of `depth` elements, from the off and on `values`."""
    count, whole = int(depth.item()), indices.astype(np.int64)
    hot = np.where(whole < 0, whole + count, whole)[..., None] == np.arange(count)
    return np.asarray(values.take(np.moveaxis(hot, -1, axis).astype(np.intp)))


@kernel("TopK")
def top_k_by_attribute(x: Array, *, k: int, axis: int = -1) -> tuple[Array, Array]:
    """TopK before version 10, where k is an attribute."""
    return top_k(x, np.array(k), axis=axis)


@kernel("TopK", since=10)
def top_k(
    x: Array, k: Array, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Array, Array]:
    """The k largest or smallest elements on an axis, and their indices.

    Of equal elements the earlier comes first. A detector that finds nothing asks for k = 0.
    """
    count, size = k.item(), x.shape[axis]
    if not 0 <= count <= size:
        raise ValueError(f"k is {count}, and the axis has {size} elements")
    if largest:  # negating would overflow the lowest integer
        order = size - 1 - np.flip(np.flip(upcast(x), axis).argsort(axis, kind="stable"), axis)
    else:
        order = upcast(x).argsort(axis, kind="stable")
    indices = order.take(np.arange(count), axis).astype(np.int64)
    return np.take_along_axis(x, indices, axis), indices
