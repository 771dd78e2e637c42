"""Activations, and the error function that Gelu needs."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.table import kernel, upcast

_KNOTS_PER_UNIT = 4096
_ERF_REACHES_ONE = 6  # in float64
_BLOCK = 1 << 14  # elements, so that temporaries stay in the cache


@cache
def _erf_series() -> list[Array]:
    """The first Taylor coefficients of erf, at each knot."""
    knots = np.arange(_ERF_REACHES_ONE * _KNOTS_PER_UNIT + 1) / _KNOTS_PER_UNIT
    slope = 2 / math.sqrt(math.pi) * np.exp(-knots * knots)
    series = [np.array([math.erf(knot) for knot in knots.tolist()]), slope]
    for n in range(3):  # from erf'' = -2 x erf'
        term = knots * (n + 1) * series[n + 1] + n * series[n]
        series.append(-2 * term / ((n + 1) * (n + 2)))
    return series


@kernel("Erf", since=9)
def erf(x: Array) -> Array:
    """The error function, which numpy lacks, as a Taylor series about the nearest tabulated point.

    Two terms are enough for float32.
    """
    series = _erf_series()[: None if x.dtype == np.float64 else 2]
    flat = x.ravel()
    y = np.empty(x.size, x.dtype)
    for start in range(0, x.size, _BLOCK):
        block = flat[start : start + _BLOCK].astype(np.float64)
        size = np.minimum(np.abs(block), _ERF_REACHES_ONE)
        nearest = np.rint(np.fmin(size, _ERF_REACHES_ONE) * _KNOTS_PER_UNIT)  # fmin drops NaN
        offset, knot = size - nearest / _KNOTS_PER_UNIT, nearest.astype(np.intp)
        total = series[-1].take(knot)
        for coefficients in series[-2::-1]:
            total *= offset
            total += coefficients.take(knot)
        y[start : start + _BLOCK] = np.copysign(total, block)
    return y.reshape(x.shape)


@kernel("Gelu", since=20)
def gelu(x: Array, *, approximate: str = "none") -> Array:
    """x times the normal CDF of x, or its tanh approximation."""
    data = upcast(x)
    if approximate == "tanh":
        gate = np.tanh(math.sqrt(2 / math.pi) * (data + 0.044715 * data * data * data))
    else:
        gate = erf(np.asarray(data * math.sqrt(0.5)))
    return np.asarray(0.5 * data * (1 + gate), x.dtype)


@kernel("HardSwish", since=14)
def hard_swish(x: Array) -> Array:
    """x * clip(x / 6 + 0.5, 0, 1)."""
    data = upcast(x)
    return np.asarray(data * np.clip(data / 6 + 0.5, 0, 1), x.dtype)


@kernel("Softsign")
def softsign(x: Array) -> Array:
    """x / (1 + abs(x)). onnx's reference fails on a scalar."""
    data = upcast(x)
    return np.asarray(data / (1 + np.abs(data)), x.dtype)


@kernel("PRelu", since=7)
def p_relu(x: Array, slope: Array) -> Array:
    """x where x >= 0, slope * x elsewhere.

    onnx's reference multiplies 0 by the slope, which may be infinite.
    """
    return np.where(x < 0, x * slope, x)
