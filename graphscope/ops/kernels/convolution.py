"""Convolutions and Gemm."""

from __future__ import annotations

import itertools
import math

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.table import kernel, upcast
from graphscope.ops.kernels.windows import Ints, split_padding, window_axes, window_views


@kernel("Conv")
def conv(
    x: Array,
    w: Array,
    b: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    """Convolution by im2col: each window becomes a column of a matrix product, group by group."""
    if x.shape[1] != w.shape[1] * group:
        raise ValueError(f"the input has {x.shape[1]} channels, not {w.shape[1] * group}")
    axes = window_axes(x.shape[2:], w.shape[2:], strides, dilations, pads, auto_pad)
    sizes = [axis.windows for axis in axes]
    views = list(window_views(upcast(x), axes, 0))
    columns = views[0] if len(views) == 1 else np.stack(views, axis=2)
    depth = math.prod(w.shape[1:])
    filters = upcast(w).reshape(group, len(w) // group, depth)
    y = filters @ columns.reshape(len(x), group, depth, math.prod(sizes))
    return _add_bias(y.reshape(len(x), len(w), *sizes), b).astype(x.dtype, copy=False)


@kernel("ConvTranspose")
def conv_transpose(
    x: Array,
    w: Array,
    b: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    """Transposed convolution: a matrix product, scattered for each kernel element, then cropped."""
    sizes, kernel_sizes, rank = x.shape[2:], w.shape[2:], x.ndim - 2
    strides, dilations = strides or (1,) * rank, dilations or (1,) * rank
    full, crop = [], []
    for n, size in enumerate(sizes):
        extent = strides[n] * (size - 1) + (kernel_sizes[n] - 1) * dilations[n] + 1
        extent += output_padding[n] if output_padding else 0
        if output_shape or auto_pad in ("SAME_UPPER", "SAME_LOWER"):
            wanted = output_shape[n - rank] if output_shape else min(extent, size * strides[n])
            before = split_padding(max(0, extent - wanted), auto_pad)[0]
        else:
            before, after = (pads[n], pads[n + rank]) if pads else (0, 0)
            wanted = extent - before - after
        full.append(max(extent, before + wanted))
        crop.append(slice(before, before + wanted))
    channels, depth = w.shape[1] * group, len(w) // group
    filters = upcast(w).reshape(group, depth, math.prod(w.shape[1:])).transpose(0, 2, 1)
    contributions = filters @ upcast(x).reshape(len(x), group, depth, math.prod(sizes))
    contributions = contributions.reshape(len(x), channels, math.prod(kernel_sizes), *sizes)
    y = np.zeros((len(x), channels, *full), contributions.dtype)
    for index, offsets in enumerate(itertools.product(*map(range, kernel_sizes))):
        region = (
            slice(k * dilation, k * dilation + size * stride, stride)
            for k, dilation, size, stride in zip(offsets, dilations, sizes, strides, strict=True)
        )
        y[:, :, *region] += contributions[:, :, index]
    return _add_bias(y[:, :, *crop], b).astype(x.dtype, copy=False)


@kernel("Gemm", since=7)
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    """alpha * A @ B + beta * C, with A and B transposed as the attributes say."""
    y = upcast(a.swapaxes(-1, -2) if transA and a.ndim > 1 else a) @ upcast(b.T if transB else b)
    if alpha != 1:
        y = y * alpha
    if c is not None and beta != 0:
        y = y + (upcast(c) if beta == 1 else upcast(c) * beta)
    return np.asarray(y, a.dtype)


def _add_bias(y: Array, b: Array | None) -> Array:
    """Add a per-channel bias, if there is one, to `y` in place."""
    if b is not None:
        y += upcast(b).reshape(-1, *[1] * (y.ndim - 2))
    return y
