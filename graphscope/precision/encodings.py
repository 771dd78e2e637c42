"""How a converted model holds a tensor: in a narrower float, or as integers with a scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.types import Array, numpy_dtype
from graphscope.ops.kernels.quantization import dequantize_linear, quantize_linear
from graphscope.ops.kernels.table import dtype_limits
from graphscope.precision.conversions import is_quantising

_QUANTISED = ("int8", "uint8", "int16", "uint16")


@dataclass(frozen=True, eq=False)
class Encoding:
    """A tensor's dtype and, if it is quantised, its scale and zero point."""

    dtype: str
    scale: Array | None = None
    zero_point: Array | None = None

    def encode(self, data: Any) -> Any:
        """Convert the original model's data to this form."""
        if self.scale is not None:
            return quantize_linear(data, self.scale, self.zero_point)
        return convert_floats(data, self.dtype)

    def decode(self, data: Any, dtype: str | None) -> Any:
        """Convert data of this form to the original model's dtype."""
        if self.scale is not None:
            data = dequantize_linear(data, self.scale, self.zero_point)
        return convert_floats(data, dtype)

    @property
    def range(self) -> tuple[float, float]:
        """The lowest and the highest number that it can hold."""
        low, high = dtype_limits(numpy_dtype(self.dtype))
        if self.scale is None or self.zero_point is None:
            return low, high
        zero, step = self.zero_point.astype(float), self.scale.astype(float)
        return float(((low - zero) * step).min()), float(((high - zero) * step).max())


def convert_floats(data: Any, dtype: str | None) -> Any:
    """Cast an array of floats to another float type. Anything else is returned as it is."""
    if (
        not isinstance(data, np.ndarray)
        or "float" not in data.dtype.name
        or not str(dtype).startswith(("float", "bfloat"))
    ):
        return data
    with np.errstate(over="ignore"):
        return data.astype(numpy_dtype(str(dtype)), copy=False)


def quantiser_encoding(graph: Graph, op: Op, position: int = 0) -> Encoding | None:
    """The encoding that the constant scale and zero point after an op's operand stand for."""
    after = [
        graph.constant(v) if v is not None else None for v in op.inputs[position + 1 : position + 3]
    ]
    scale, zero = (*after, None, None)[:2]
    if scale is None or "float" not in scale.dtype or scale.size != 1:
        return None
    held = op.outputs[0] if op.kind == "QuantizeLinear" else op.inputs[position]
    dtype = zero.dtype if zero else graph.value(held).dtype or "uint8"
    if dtype not in _QUANTISED:
        return None
    return Encoding(dtype, scale.array(), zero.array() if zero else np.zeros((), dtype))


def quantised_encodings(graph: Graph) -> dict[int, Encoding]:
    """The encoding of each statically quantised value, as the ops that read it take it."""
    found: dict[int, Encoding] = {}
    for op in reversed(graph.ops(ROOT)):
        for position, value in enumerate(op.inputs):
            if value is None or graph.value(value).dtype not in (*_QUANTISED, None):
                continue
            if is_quantising(op):
                if op.kind != "QuantizeLinear" and (
                    encoding := quantiser_encoding(graph, op, position)
                ):
                    found[value] = encoding
            elif position == 0 and op.outputs[0] in found:  # a MaxPool or a Reshape of integers
                found.setdefault(value, found[op.outputs[0]])
    return found


def is_recoding(graph: Graph, op: Op) -> bool:
    """Whether an op only changes how a tensor is held: a Cast between floats, or a Q or a DQ."""
    if op.kind == "Cast":
        dtypes = (str(graph.value(value).dtype) for value in (op.inputs[0], op.outputs[0]))
        return all("float" in dtype or dtype == "None" for dtype in dtypes)
    return op.kind in ("DequantizeLinear", "QuantizeLinear")
