"""Our own numpy kernels: for ops that carry the time, or that onnx's reference gets wrong."""

from graphscope.ops.kernels import (
    activation,
    convolution,
    normalization,
    pooling,
    quantization,
    shape,
)
from graphscope.ops.kernels.table import KernelTable

KERNELS = KernelTable([activation, convolution, normalization, pooling, quantization, shape])
