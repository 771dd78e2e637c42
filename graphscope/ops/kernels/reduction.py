"""Reduce ops that add. onnx's reference sums in float16, and fails on some scalars and integers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.table import kernel, widened
from graphscope.ops.kernels.windows import Ints

_Reducer: TypeAlias = Callable[[Array, tuple[int, ...]], Array]  # keeps the reduced axes


def _reduction(kind: str, reducer: _Reducer) -> None:
    """The axes are an attribute in old versions, and an operand in new ones."""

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
        y = np.asarray(reducer(widened(x), chosen)).astype(x.dtype, copy=False)
        return y if keepdims else y.squeeze(chosen)


def _sum(x: Array, axes: tuple[int, ...]) -> Array:
    return np.asarray(x.sum(axes, keepdims=True))


def _real(x: Array) -> Array:
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    """The mean of nothing is undefined; ONNX Runtime gives 0."""
    return _sum(_real(x), axes) / max(1, math.prod(x.shape[axis] for axis in axes))


def _log_sum_exp(x: Array, axes: tuple[int, ...]) -> Array:
    data = _real(x)
    peak = data.max(axes, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(peak), peak, 0)
    return np.asarray(np.log(_sum(np.exp(data - shift), axes)) + shift)


_reduction("ReduceSum", _sum)
_reduction("ReduceSumSquare", lambda x, axes: _sum(x * x, axes))
_reduction("ReduceL1", lambda x, axes: _sum(np.abs(x), axes))
_reduction("ReduceL2", lambda x, axes: np.sqrt(_sum(_real(x) ** 2, axes)))
_reduction("ReduceLogSum", lambda x, axes: np.log(_sum(_real(x), axes)))
_reduction("ReduceMean", _mean)
_reduction("ReduceLogSumExp", _log_sum_exp)
