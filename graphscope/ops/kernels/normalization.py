"""Norms and the Softmax family."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.table import kernel, widened


@kernel("BatchNormalization", since=7)
def batch_normalization(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    outputs: int = 1,
) -> tuple[Array, ...]:
    """Before version 14 there is no `training_mode`: asking for more results turns it on."""
    data = widened(x)
    used = [widened(mean), widened(variance)]
    extra: list[Array] = []
    if training_mode or outputs > 1:
        axes = (0, *range(2, x.ndim)) if spatial else (0,)
        used = [data.mean(axes), data.var(axes)]
        for old, new in zip((mean, variance), used, strict=True):
            extra.append((widened(old) * momentum + new * (1 - momentum)).astype(old.dtype))
        extra += [statistic.astype(x.dtype) for statistic in used]

    def per_channel(array: Array) -> Array:
        return widened(array).reshape(*array.shape, *[1] * max(0, x.ndim - 1 - array.ndim))

    gain = per_channel(scale) / np.sqrt(per_channel(used[1]) + epsilon)
    y = (data - per_channel(used[0])) * gain + per_channel(bias)
    return (y.astype(x.dtype, copy=False), *extra)


@kernel("LRN")
def lrn(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Array:
    data = widened(x)
    widths = [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)]
    squares = np.pad(data * data, widths)
    total = sum(squares[:, start : start + x.shape[1]] for start in range(size))
    return np.asarray(data / (bias + alpha / size * total) ** beta, x.dtype)


@kernel("LpNormalization")
def lp_normalization(x: Array, *, axis: int = -1, p: int = 2) -> Array:
    data = widened(x)
    norm = np.linalg.norm(data, p, axis, keepdims=True)
    return np.asarray(np.where(norm == 0, 0, data / norm), x.dtype)


def _shifted(x: Array, axis: int) -> Array:
    data = widened(x)
    return np.asarray(data - data.max(axis, keepdims=True, initial=-np.inf))


@kernel("Softmax", since=13)
def softmax(x: Array, *, axis: int = -1) -> Array:
    powers = np.exp(_shifted(x, axis))
    return np.asarray(powers / powers.sum(axis, keepdims=True), x.dtype)


@kernel("LogSoftmax", since=13)
def log_softmax(x: Array, *, axis: int = -1) -> Array:
    shifted = _shifted(x, axis)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)), x.dtype)


@kernel("Hardmax", since=13)
def hardmax(x: Array, *, axis: int = -1) -> Array:
    y = np.zeros_like(x)
    if x.size:
        np.put_along_axis(y, x.argmax(axis, keepdims=True), 1, axis)
    return y


def _over_flattened(function: Callable[..., Array], x: Array, axis: int) -> Array:
    """Before version 13 these ops work on all axes from `axis` on, taken as one."""
    rows = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
    return function(rows, axis=1).reshape(x.shape)


@kernel("Softmax")
def flat_softmax(x: Array, *, axis: int = 1) -> Array:
    return _over_flattened(softmax, x, axis)


@kernel("LogSoftmax")
def flat_log_softmax(x: Array, *, axis: int = 1) -> Array:
    return _over_flattened(log_softmax, x, axis)


@kernel("Hardmax")
def flat_hardmax(x: Array, *, axis: int = 1) -> Array:
    return _over_flattened(hardmax, x, axis)
