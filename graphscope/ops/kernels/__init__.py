"""Our own numpy kernels: for ops that carry the time, or that onnx's reference gets wrong."""

from graphscope.ops.kernels import (  # noqa: F401  importing a module registers its kernels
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
from graphscope.ops.kernels.table import KERNELS as KERNELS
