"""Reduce ops that add. onnx's reference sums in float16, and fails on some scalars and integers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.table import kernel, upcast
from graphscope.ops.kernels.windows import Ints

_Reducer: TypeAlias = Callable[[Array, tuple[int, ...]], Array]  # keeps the reduced axes


def _register_reduction(kind: str, reducer: _Reducer) -> None:
    """Register the kernel of a Reduce op, given the function that reduces over some axes.

    The axes are an attribute in old versions, and an operand in new ones.
    """

    @kernel(kind)
    def reduce(
        x: Array,
        operand: Array | None = None,
        *,
        axes: Ints = None,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Array:
        named = axes if operand is None else operand.ravel().tolist()
        every = range(x.ndim)
        chosen = tuple({every[a] for a in named or (() if noop_with_empty_axes else every)})
        y = np.asarray(reducer(upcast(x), chosen)).astype(x.dtype, copy=False)
        return y if keepdims else y.squeeze(chosen)


def _sum(x: Array, axes: tuple[int, ...]) -> Array:
    return np.asarray(x.sum(axes, keepdims=True))


def _as_float(x: Array) -> Array:
    """x if it has a float type, or else x as float64."""
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    """The mean over `axes`. The mean of nothing is undefined; ONNX Runtime gives 0."""
    return _sum(_as_float(x), axes) / max(1, math.prod(x.shape[axis] for axis in axes))


def _log_sum_exp(x: Array, axes: tuple[int, ...]) -> Array:
    """log(sum(exp(x))) over `axes`, shifted so that it does not overflow."""
    data = _as_float(x)
    peak = data.max(axes, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(peak), peak, 0)
    return np.asarray(np.log(_sum(np.exp(data - shift), axes)) + shift)


_register_reduction("ReduceSum", _sum)
_register_reduction("ReduceSumSquare", lambda x, axes: _sum(x * x, axes))
_register_reduction("ReduceL1", lambda x, axes: _sum(np.abs(x), axes))
_register_reduction("ReduceL2", lambda x, axes: np.sqrt(_sum(_as_float(x) ** 2, axes)))
_register_reduction("ReduceLogSum", lambda x, axes: np.log(_sum(_as_float(x), axes)))
_register_reduction("ReduceMean", _mean)
_register_reduction("ReduceLogSumExp", _log_sum_exp)
