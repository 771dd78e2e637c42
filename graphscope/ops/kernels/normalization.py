"""Norms and the Softmax family."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.shape import flatten
from graphscope.ops.kernels.table import dtype_of, kernel, widened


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


def _standardized(x: Array, axes: tuple[int, ...], epsilon: float) -> tuple[Array, Array, Array]:
    """`x` with mean 0 and variance 1 over `axes`, its mean, and 1 / its standard deviation."""
    data = widened(x)
    mean = _mean(data, axes)
    centred = data - mean
    inverse = 1 / np.sqrt(_mean(centred * centred, axes) + epsilon)
    return centred * inverse, mean, inverse


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    """Unlike numpy's, it does not warn of an empty array."""
    return np.asarray(x.sum(axes, keepdims=True) / math.prod(x.shape[axis] for axis in axes))


def _axes_from(axis: int, x: Array) -> tuple[int, ...]:
    if not -x.ndim <= axis <= x.ndim:
        raise ValueError(f"there is no axis {axis} in {x.ndim} dimensions")
    return tuple(range(x.ndim)[axis:])


@kernel("LayerNormalization", since=17)
def layer_normalization(
    x: Array,
    scale: Array,
    bias: Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Array, Array, Array]:
    """As in ONNX Runtime, `stash_type` types the statistics but never narrows the arithmetic."""
    y, mean, inverse = _standardized(x, _axes_from(axis, x), epsilon)
    y *= widened(scale)
    if bias is not None:
        y += widened(bias)
    stash = dtype_of(stash_type)
    return np.asarray(y, x.dtype), mean.astype(stash), inverse.astype(stash)


@kernel("RMSNormalization", since=23)
def rms_normalization(
    x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Array:
    data = widened(x)
    root = np.sqrt(_mean(data * data, _axes_from(axis, x)) + epsilon)
    return np.asarray(data / root * widened(scale), scale.dtype)


@kernel("InstanceNormalization", since=6)
def instance_normalization(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    return group_normalization(x, scale, bias, num_groups=x.shape[1], epsilon=epsilon)


@kernel("GroupNormalization", since=18)
def group_normalization_scaled_by_group(
    x: Array, scale: Array, bias: Array, *, num_groups: int, epsilon: float = 1e-5
) -> Array:
    scale, bias = (array.repeat(x.shape[1] // num_groups) for array in (scale, bias))
    return group_normalization(x, scale, bias, num_groups=num_groups, epsilon=epsilon)


@kernel("GroupNormalization", since=21)
def group_normalization(
    x: Array,
    scale: Array,
    bias: Array,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Array:
    groups = x.reshape(len(x), num_groups, x.shape[1] // num_groups, math.prod(x.shape[2:]))
    y = _standardized(groups, (2, 3), epsilon)[0]
    y *= widened(scale).reshape(*groups.shape[1:3], 1)
    y += widened(bias).reshape(*groups.shape[1:3], 1)
    return np.asarray(y.reshape(x.shape), x.dtype)


@kernel("LRN")
def lrn(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Array:
    data = widened(x)
    before, after = (min(reach, x.shape[1]) for reach in ((size - 1) // 2, size // 2))
    squares = np.pad(data * data, [(0, 0), (before, after), *[(0, 0)] * (x.ndim - 2)])
    total = sum(squares[:, start : start + x.shape[1]] for start in range(before + 1 + after))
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
    """One peak's exp(0) stays out of the sum, where it would round the small terms away."""
    shifted = _shifted(x, axis)
    peaks = shifted == 0
    rest = np.where(peaks, 0, np.exp(shifted)).sum(axis, keepdims=True)
    ties = peaks.sum(axis, shifted.dtype, keepdims=True) - 1
    return np.asarray(shifted - np.log1p(rest + ties), x.dtype)


@kernel("Hardmax", since=13)
def hardmax(x: Array, *, axis: int = -1) -> Array:
    y = np.zeros_like(x)
    if x.size:
        np.put_along_axis(y, x.argmax(axis, keepdims=True), 1, axis)
    return y


def _register_flattening(kind: str, function: Callable[..., Array]) -> None:
    """Register the kernel for before version 13, which takes all axes from `axis` on as one."""

    @kernel(kind)
    def flattening(x: Array, *, axis: int = 1) -> Array:
        return function(flatten(x, axis=axis), axis=1).reshape(x.shape)


_register_flattening("Softmax", softmax)
_register_flattening("LogSoftmax", log_softmax)
_register_flattening("Hardmax", hardmax)
