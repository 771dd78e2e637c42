"""Arithmetic kernels, for the corner cases that onnx's reference gets wrong."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.table import dtype_limits, kernel, upcast


@kernel("Pow", since=7)
def power(x: Array, y: Array) -> Array:
    """x to the power y.

    The result has the base's type, so a negative power of an integer is truncated.
    """
    if x.dtype.kind not in "iu":
        data = upcast(x)
        if y.dtype.kind in "iu":  # a large odd exponent would round to an even one in float32
            return np.asarray(np.power(data, y, dtype=np.float64), x.dtype)
        return np.asarray(np.power(data, upcast(y)), x.dtype)
    real = np.asarray(np.power(x, y.astype(np.float64))).astype(x.dtype)
    if y.dtype.kind not in "iu":
        return real
    return np.where(y < 0, real, np.power(x, np.maximum(y, 0).astype(x.dtype)))


@kernel("Clip", since=6)
def clip_by_attributes(x: Array, *, min: float | None = None, max: float | None = None) -> Array:
    """Clip before version 11, where the bounds are attributes."""
    return clip(x, min, max)


@kernel("Clip", since=11)
def clip(x: Array, low: Any = None, high: Any = None) -> Array:
    """Limit x to the range from `low` to `high`.

    An omitted bound is the type's finite limit. Where the bounds cross, `high` wins.
    """
    low, high = (
        np.asarray(limit if bound is None else bound, x.dtype).reshape(())
        for bound, limit in zip((low, high), dtype_limits(x.dtype), strict=True)
    )
    return np.asarray(np.minimum(np.maximum(x, low), high))


@kernel("MatMul")
def mat_mul(a: Array, b: Array) -> Array:
    """The matrix product, accumulated in float32 at least."""
    return np.asarray(upcast(a) @ upcast(b), a.dtype)
