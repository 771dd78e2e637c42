"""Quantisation."""

from __future__ import annotations

import numpy as np

from graphscope.ir.types import Array, numpy_dtype
from graphscope.ops.kernels.table import kernel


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
    from graphscope.ops.proto import DTYPE_NAMES

    def spread(parameter: Array) -> Array:
        parameter = parameter.astype(np.float32)
        if block_size:
            return parameter.take(np.arange(x.shape[axis]) // block_size, axis)
        if parameter.size == 1:
            return parameter.reshape(())
        return parameter.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))

    centred = x.astype(np.float32)
    if zero_point is not None:
        centred = centred - spread(zero_point)
    dtype = numpy_dtype(DTYPE_NAMES[output_dtype]) if output_dtype else scale.dtype
    return np.asarray(centred * spread(scale)).astype(dtype)
