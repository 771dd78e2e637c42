"""The kernel of FusedConv, an op that only graphscope makes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphscope.ir.types import Array
from graphscope.ops.kernels.convolution import conv
from graphscope.ops.kernels.table import kernel
from graphscope.ops.own import ACTIVATION_PARAMS, FUSED_CONV


@kernel(FUSED_CONV)
def fused_conv(
    *operands: Array, activation: str, activation_params: Sequence[float] = (), **attrs: Any
) -> Array:
    """A Conv, then its activation, applied in place to the Conv's result."""
    y = conv(*operands, **attrs)
    defaults = list(ACTIVATION_PARAMS[activation].values())
    params = [*activation_params, *defaults[len(activation_params) :]]
    match activation:
        case "Relu":
            np.maximum(y, 0, out=y)
        case "Clip":
            np.clip(y, *params, out=y)
        case "LeakyRelu":
            np.multiply(y, params[0], out=y, where=y < 0)
        case "Tanh":
            np.tanh(y, out=y)
        case "Sigmoid":
            np.reciprocal(1 + np.exp(-y), out=y)
        case "HardSigmoid":
            np.clip(y * params[0] + params[1], 0, 1, out=y)
        case "HardSwish":
            y *= np.clip(y / 6 + 0.5, 0, 1)
    return y
