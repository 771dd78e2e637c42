"""Quantisation, and the ops that compute on quantised tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.convolution import conv
from graphscope.ops.kernels.table import dtype_from_code, dtype_limits, kernel


def _align(parameter: Array, x: Array, axis: int, block_size: int = 0) -> Array:
    """Reshape a per-tensor, per-axis or blocked scale or zero point to broadcast against `x`."""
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
    """x / scale + zero_point, rounded and saturated to the zero point's type.

    onnx's reference wraps around where a value is too large for int32.
    """
    if zero_point is None:
        zero_point = np.zeros((), dtype_from_code(output_dtype) if output_dtype else np.uint8)
    dtype = zero_point.dtype
    working = dtype_from_code(precision) if precision else np.dtype(np.float32)
    y = x.astype(working) / _align(scale, x, axis, block_size).astype(working)
    y, zero = y.astype(np.float32), _align(zero_point, x, axis, block_size).astype(np.float32)
    if "int" in dtype.name:
        return _saturate(np.rint(y) + zero, dtype)
    y = np.where(zero == 0, y, y + zero)  # adding 0 would lose the sign of -0
    return np.asarray(np.clip(y, *dtype_limits(dtype)) if saturate else y).astype(dtype)


def _saturate(y: Array, dtype: np.dtype[Any]) -> Array:
    """Clamp `y` to the range of `dtype`, and cast it.

    NaN becomes the lowest value, as in ONNX Runtime.
    """
    low, high = dtype_limits(dtype)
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
    """(x - zero_point) * scale. onnx's reference has no kernel before version 19."""
    centred = x.astype(np.float32)
    if zero_point is not None:
        centred = centred - _align(zero_point, x, axis, block_size).astype(np.float32)
    y = centred * _align(scale, x, axis, block_size).astype(np.float32)
    return np.asarray(y).astype(dtype_from_code(output_dtype) if output_dtype else scale.dtype)


def _minus_zero_point(x: Array, zero_point: Array | None, axis: int) -> Array:
    """x - zero_point in float64, where sums of products are exact and BLAS can do them."""
    data = x.astype(np.float64)
    return data if zero_point is None else data - _align(zero_point, x, axis)


@kernel("ConvInteger", since=10)
def conv_integer(
    x: Array, w: Array, x_zero: Array | None = None, w_zero: Array | None = None, **window: Any
) -> Array:
    """Convolve quantised tensors, less their zero points, into int32."""
    y = conv(_minus_zero_point(x, x_zero, 1), _minus_zero_point(w, w_zero, 0), **window)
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
    """Convolve quantised tensors, and requantise the result to `y_scale` and `y_zero`."""
    total = conv(_minus_zero_point(x, x_zero, 1), _minus_zero_point(w, w_zero, 0), b, **window)
    gain = _align(np.asarray(x_scale * w_scale / y_scale), total, 1)
    return _saturate(np.rint(total.astype(np.float32) * gain) + y_zero.reshape(()), y_zero.dtype)


@kernel("MatMulInteger", since=10)
def matmul_integer(
    a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None
) -> Array:
    """Multiply quantised matrices, less their zero points, into int32.

    onnx's reference multiplies integers, for which numpy has no BLAS.
    """
    if a_zero is not None and a_zero.ndim == 1 and a.ndim > 1:  # one for each row
        a_zero = a_zero[:, None]
    left, right = (
        x.astype(np.float64) - (0 if z is None else z) for x, z in ((a, a_zero), (b, b_zero))
    )
    return np.asarray(left @ right).astype(np.int64).astype(np.int32)
