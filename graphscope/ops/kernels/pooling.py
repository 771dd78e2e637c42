"""Pooling kernels."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.table import kernel, upcast
from graphscope.ops.kernels.windows import Ints, window_axes, window_views


@kernel("MaxPool")
def max_pool(
    x: Array,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    storage_order: int = 0,
    strides: Ints = None,
    outputs: int = 1,
) -> tuple[Array, ...]:
    """The maximum of each window and, if a second result is wanted, its flat index in x."""
    axes = window_axes(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
    views = list(window_views(upcast(x), axes, lowest))
    y = functools.reduce(np.maximum, views)
    if outputs == 1:
        return (y.astype(x.dtype),)
    sizes = x.shape[2:]
    area = math.prod(sizes)
    within = np.arange(area, dtype=np.int64).reshape(sizes, order="F" if storage_order else "C")
    planes = np.arange(math.prod(x.shape[:2]), dtype=np.int64) * area
    positions = planes.reshape(*x.shape[:2], *[1] * len(sizes)) + within
    indices = np.full(y.shape, -1, np.int64)
    for values, where in zip(views, window_views(positions, axes, -1), strict=True):
        indices = np.where((indices < 0) & (values == y), where, indices)
    return y.astype(x.dtype), indices


@kernel("AveragePool")
def average_pool(
    x: Array,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    """The mean of each window, counting the padding only with `count_include_pad`."""
    axes = window_axes(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    total = functools.reduce(np.add, window_views(upcast(x), axes, 0))
    if count_include_pad:  # the padding counts, but not a window's overhang past it
        axes = [replace(a, size=a.before + a.size + a.after, before=0, after=0) for a in axes]
    ones = np.ones((1, 1, *(axis.size for axis in axes)), total.dtype)
    return np.asarray(total / functools.reduce(np.add, window_views(ones, axes, 0)), x.dtype)


@kernel("LpPool", since=2)
def lp_pool(
    x: Array,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    p: int = 2,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    """The p-norm of each window."""
    axes = window_axes(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    total = functools.reduce(np.add, window_views(np.abs(upcast(x)) ** p, axes, 0))
    return np.asarray(total ** (1 / p), x.dtype)


@kernel("GlobalAveragePool")
def global_average_pool(x: Array) -> Array:
    return np.asarray(upcast(x).mean(tuple(range(2, x.ndim)), keepdims=True), x.dtype)


@kernel("GlobalMaxPool")
def global_max_pool(x: Array) -> Array:
    return np.asarray(x.max(tuple(range(2, x.ndim)), keepdims=True))
