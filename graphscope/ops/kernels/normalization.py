"""Norms and the Softmax family."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.shape import flatten
from graphscope.ops.kernels.table import dtype_from_code, kernel, upcast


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
    """Normalize each channel by the given statistics, or in training by the batch's own.

    Before version 14 there is no `training_mode`: asking for more results turns it on.
    """
    data = upcast(x)
    used = [upcast(mean), upcast(variance)]
    extra: list[Array] = []
    if training_mode or outputs > 1:
        axes = (0, *range(2, x.ndim)) if spatial else (0,)
        used = [data.mean(axes), data.var(axes)]
        for old, new in zip((mean, variance), used, strict=True):
            extra.append((upcast(old) * momentum + new * (1 - momentum)).astype(old.dtype))
        extra += [statistic.astype(x.dtype) for statistic in used]

    def per_channel(array: Array) -> Array:
        return upcast(array).reshape(*array.shape, *[1] * max(0, x.ndim - 1 - array.ndim))

    gain = per_channel(scale) / np.sqrt(per_channel(used[1]) + epsilon)
    y = (data - per_channel(used[0])) * gain + per_channel(bias)
    return (y.astype(x.dtype, copy=False), *extra)


def _standardize(x: Array, axes: tuple[int, ...], epsilon: float) -> tuple[Array, Array, Array]:
    """`x` with mean 0 and variance 1 over `axes`, its mean, and 1 / its standard deviation."""
    data = upcast(x)
    mean = _mean(data, axes)
    centred = data - mean
    inverse = 1 / np.sqrt(_mean(centred * centred, axes) + epsilon)
    return centred * inverse, mean, inverse


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    """The mean over `axes`, keeping the rank.

    Unlike numpy's, it does not warn of an empty array.
    """
    return np.asarray(x.sum(axes, keepdims=True) / math.prod(x.shape[axis] for axis in axes))


def _axes_from(axis: int, x: Array) -> tuple[int, ...]:
    """The axes of `x` from `axis` to the last."""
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
    """Normalize over the axes from `axis` on; also return the mean and 1 / standard deviation.

    As in ONNX Runtime, `stash_type` types the statistics but never narrows the arithmetic.
    """
    y, mean, inverse = _standardize(x, _axes_from(axis, x), epsilon)
    y *= upcast(scale)
    if bias is not None:
        y += upcast(bias)
    stash = dtype_from_code(stash_type)
    return np.asarray(y, x.dtype), mean.astype(stash), inverse.astype(stash)


@kernel("RMSNormalization", since=23)
def rms_normalization(
    x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Array:
    """Divide x by its root mean square over the axes from `axis` on, and scale it."""
    data = upcast(x)
    root = np.sqrt(_mean(data * data, _axes_from(axis, x)) + epsilon)
    return np.asarray(data / root * upcast(scale), scale.dtype)


@kernel("InstanceNormalization", since=6)
def instance_normalization(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    """Normalize each channel of each item: a GroupNormalization with one channel to a group."""
    return group_normalization(x, scale, bias, num_groups=x.shape[1], epsilon=epsilon)


@kernel("GroupNormalization", since=18)
def group_normalization_scaled_by_group(
    x: Array, scale: Array, bias: Array, *, num_groups: int, epsilon: float = 1e-5
) -> Array:
    """GroupNormalization before version 21, which has a scale and a bias for each group."""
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
    """Normalize each group of channels, then apply a scale and a bias for each channel."""
    groups = x.reshape(len(x), num_groups, x.shape[1] // num_groups, math.prod(x.shape[2:]))
    y = _standardize(groups, (2, 3), epsilon)[0]
    y *= upcast(scale).reshape(*groups.shape[1:3], 1)
    y += upcast(bias).reshape(*groups.shape[1:3], 1)
    return np.asarray(y.reshape(x.shape), x.dtype)


@kernel("LRN")
def lrn(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Array:
    """Local response normalization over a window of `size` channels."""
    data = upcast(x)
    before, after = (min(reach, x.shape[1]) for reach in ((size - 1) // 2, size // 2))
    squares = np.pad(data * data, [(0, 0), (before, after), *[(0, 0)] * (x.ndim - 2)])
    total = sum(squares[:, start : start + x.shape[1]] for start in range(before + 1 + after))
    return np.asarray(data / (bias + alpha / size * total) ** beta, x.dtype)


@kernel("LpNormalization")
def lp_normalization(x: Array, *, axis: int = -1, p: int = 2) -> Array:
    """Divide x by its p-norm along an axis, giving 0 where the norm is 0."""
    data = upcast(x)
    norm = np.linalg.norm(data, p, axis, keepdims=True)
    return np.asarray(np.where(norm == 0, 0, data / norm), x.dtype)


def _subtract_max(x: Array, axis: int) -> Array:
    """x minus its maximum along an axis, so that its exponential cannot overflow."""
    data = upcast(x)
    return np.asarray(data - data.max(axis, keepdims=True, initial=-np.inf))


@kernel("Softmax", since=13)
def softmax(x: Array, *, axis: int = -1) -> Array:
    powers = np.exp(_subtract_max(x, axis))
    return np.asarray(powers / powers.sum(axis, keepdims=True), x.dtype)


@kernel("LogSoftmax", since=13)
def log_softmax(x: Array, *, axis: int = -1) -> Array:
    """The logarithm of the softmax along an axis.

    One peak's exp(0) stays out of the sum, where it would round the small terms away.
    """
    shifted = _subtract_max(x, axis)
    peaks = shifted == 0
    rest = np.where(peaks, 0, np.exp(shifted)).sum(axis, keepdims=True)
    ties = peaks.sum(axis, shifted.dtype, keepdims=True) - 1
    return np.asarray(shifted - np.log1p(rest + ties), x.dtype)


@kernel("Hardmax", since=13)
def hardmax(x: Array, *, axis: int = -1) -> Array:
    """1 at the first maximum along an axis, and 0 elsewhere."""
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
