"""Our own numpy kernels: for ops that carry the time, or that onnx's reference gets wrong."""

from graphscope.ops.kernels import (
    activation,
    arithmetic,
    convolution,
    fused,
    indexing,
    normalization,
    optional,
    pooling,
    quantization,
    recurrent,
    reduction,
    resize,
    sampling,
    shape,
)
from graphscope.ops.kernels.table import KernelTable

KERNELS = KernelTable(
    [
        activation,
        arithmetic,
        convolution,
        fused,
        indexing,
        normalization,
        optional,
        pooling,
        quantization,
        recurrent,
        reduction,
        resize,
        sampling,
        shape,
    ]
)
