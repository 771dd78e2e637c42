"""The Reduce ops that onnx's reference gets wrong on empty, scalar or integer tensors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.table import kernel, widened
from graphscope.ops.kernels.windows import Ints

_Reducer: TypeAlias = Callable[[Array, tuple[int, ...]], Array]  # keeps the reduced axes


def _reduction(kind: str, reducer: _Reducer) -> Callable[..., Array]:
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

    return reduce


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    """The mean of nothing is undefined; ONNX Runtime gives 0."""
    count = max(1, math.prod(x.shape[axis] for axis in axes))
    total = x.sum(axes, np.float64 if x.dtype.kind in "iu" else None, keepdims=True)
    return np.asarray(total / count)


def _log_sum_exp(x: Array, axes: tuple[int, ...]) -> Array:
    data = x if x.dtype.kind == "f" else x.astype(np.float64)
    peak = data.max(axes, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(peak), peak, 0)
    return np.asarray(np.log(np.exp(data - shift).sum(axes, keepdims=True)) + shift)


reduce_mean = _reduction("ReduceMean", _mean)
reduce_log_sum_exp = _reduction("ReduceLogSumExp", _log_sum_exp)
