"""Quantisation, and the ops that compute on quantised tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.convolution import conv
from graphscope.ops.kernels.table import dtype_of, kernel, limits


def _spread(parameter: Array, x: Array, axis: int, block_size: int = 0) -> Array:
    """A scale or a zero point, shaped to broadcast against `x`."""
    if parameter.size == 1:
        return parameter.reshape(())
    if block_size:
        return parameter.take(np.arange(x.shape[axis]) // block_size, axis)
    return parameter.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


@kernel("QuantizeLinear", since=10)
def quantize_linear(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Array:
    """onnx's reference wraps around where a value is too large for int32."""
    if zero_point is None:
        zero_point = np.zeros((), dtype_of(output_dtype) if output_dtype else np.uint8)
    dtype = zero_point.dtype
    working = dtype_of(precision) if precision else np.dtype(np.float32)
    y = x.astype(working) / _spread(scale, x, axis, block_size).astype(working)
    y, zero = y.astype(np.float32), _spread(zero_point, x, axis, block_size).astype(np.float32)
    if "int" in dtype.name:
        return _saturated(np.rint(y) + zero, dtype)
    y = np.where(zero == 0, y, y + zero)  # adding 0 would lose the sign of -0
    return np.asarray(np.clip(y, *limits(dtype)) if saturate else y).astype(dtype)


def _saturated(y: Array, dtype: np.dtype[Any]) -> Array:
    """NaN becomes the lowest value, as in ONNX Runtime."""
    low, high = limits(dtype)
    return np.asarray(np.fmin(np.fmax(y, low), high)).astype(dtype)


@kernel("DequantizeLinear", since=10)
def dequantize_linear(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    """onnx's reference has no kernel before version 19."""
    centred = x.astype(np.float32)
    if zero_point is not None:
        centred = centred - _spread(zero_point, x, axis, block_size).astype(np.float32)
    y = centred * _spread(scale, x, axis, block_size).astype(np.float32)
    return np.asarray(y).astype(dtype_of(output_dtype) if output_dtype else scale.dtype)


def _centred(x: Array, zero_point: Array | None, axis: int) -> Array:
    """In float64, where sums of products are exact and BLAS can do them."""
    data = x.astype(np.float64)
    return data if zero_point is None else data - _spread(zero_point, x, axis)


@kernel("ConvInteger", since=10)
def conv_integer(
    x: Array, w: Array, x_zero: Array | None = None, w_zero: Array | None = None, **window: Any
) -> Array:
    y = conv(_centred(x, x_zero, 1), _centred(w, w_zero, 0), **window)
    return y.astype(np.int64).astype(np.int32)


@kernel("QLinearConv", since=10)
def q_linear_conv(
    x: Array,
    x_scale: Array,
    x_zero: Array,
    w: Array,
    w_scale: Array,
    w_zero: Array,
    y_scale: Array,
    y_zero: Array,
    b: Array | None = None,
    **window: Any,
) -> Array:
    total = conv(_centred(x, x_zero, 1), _centred(w, w_zero, 0), b, **window).astype(np.float32)
    gain = _spread(np.asarray(x_scale * w_scale / y_scale), total, 1)
    return _saturated(np.rint(total * gain) + y_zero.reshape(()), y_zero.dtype)
