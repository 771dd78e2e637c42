"""Ops that write at given indices."""

from __future__ import annotations

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.table import kernel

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
    spots = list(np.indices(indices.shape, sparse=True))
    spots[axis] = indices
    y = x.copy()
    if reduction == "none":
        y[tuple(spots)] = updates
    else:
        _REDUCTIONS[reduction].at(y, tuple(spots), updates)
    return y


@kernel("OneHot", since=9)
def one_hot(indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    count, whole = int(depth.item()), indices.astype(np.int64)
    hot = np.where(whole < 0, whole + count, whole)[..., None] == np.arange(count)
    return values.take(np.moveaxis(hot, -1, axis).astype(np.intp))
