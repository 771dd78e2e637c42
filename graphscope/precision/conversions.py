"""Telling that one model is another's conversion to a narrower format, and by what sort of tool."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.ir.graph import Graph
from graphscope.ir.records import CONSTANT, Op

Method = Literal["float", "dynamic", "static", "weights"]
NARROW_FLOATS = ("float16", "bfloat16")
# The relative L2 error that an output may have, unless the user says otherwise.
DEFAULT_TOLERANCE = {
    "float16": 0.01,
    "bfloat16": 0.05,
    "int16": 0.01,
    "int8": 0.1,
    "float8": 0.1,
    "int4": 0.2,
}
_DYNAMIC = ("DynamicQuantizeLinear", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul")
_OF_WEIGHTS = ("DequantizeLinear", "GatherBlockQuantized", "MatMulBnb4", "MatMulNBits")
_MANY_WEIGHTS = 64  # too many to fit float16 by chance


@dataclass(frozen=True)
class Conversion:
    """What was done to a model: the narrowest format that it was given, and how."""

    format: str  # a key of DEFAULT_TOLERANCE
    method: Method

    def converter_line(self, ops: Sequence[Op]) -> str:
        """The Python that makes the usual converter for this leave these ops alone."""
        names = [op.name for op in ops]
        if self.method == "dynamic":  # which first turns each Gemm into a MatMul of another name
            names += [f"{op.name}_MatMul" for op in ops if op.kind == "Gemm"]
        call = {
            "float": "convert_float_to_float16(model, node_block_list={})",
            "dynamic": "quantize_dynamic(source, target, nodes_to_exclude={})",
            "static": "quantize_static(source, target, reader, nodes_to_exclude={})",
            "weights": "MatMulNBitsQuantizer(model, nodes_to_exclude={})",
        }
        return call[self.method].format(ascii(names))


def is_quantising(op: Op) -> bool:
    """Whether an op quantises, dequantises, or computes on quantised tensors."""
    kind = op.kind
    return kind.startswith(("QLinear", "QGemm", "QAttention")) or kind in (
        *_DYNAMIC,
        *_OF_WEIGHTS,
        *("ConvInteger", "FakeQuantize", "MatMulInteger", "MatMulIntegerToFloat", "QuantizeLinear"),
    )


def detect_conversion(original: Graph, other: Graph) -> Conversion | None:
    """Say how `other` was converted from `original`, or return None if it is no narrower."""
    before, after = (
        Counter(op.kind for op in g.ops() if is_quantising(op)) for g in (original, other)
    )
    # An optimiser fuses quantised ops into others, and repeats some, but leaves the weights' types.
    if after and (not before or _quantised_weights(other) > 1.1 * _quantised_weights(original) > 0):
        is_static = any(kind not in _OF_WEIGHTS for kind in after)
        method: Method = (
            "dynamic" if after.keys() & _DYNAMIC else "static" if is_static else "weights"
        )
        return Conversion(_quantised_format(other), method)
    old, new = ({value.dtype for value in g.store.values.values()} for g in (original, other))
    for dtype in reversed(NARROW_FLOATS):
        if dtype in new and (
            dtype not in old or _weights_of(original, "float32") > 2 * _weights_of(other, "float32")
        ):
            return Conversion(dtype, "float")
    return (
        Conversion("float16", "float")
        if _fits_float16(other) and not _fits_float16(original)
        else None
    )


def _quantised_format(graph: Graph) -> str:
    """The narrowest of the formats that a quantised graph uses."""
    dtypes = " ".join({str(value.dtype) for value in graph.store.values.values()})
    if any(op.attr("bits", 4) <= 4 for op in graph.ops() if op.kind in _OF_WEIGHTS[1:]):
        return "int4"
    narrowest = {
        "int2": "int4",
        "int4": "int4",
        "float4": "int4",
        "float8": "float8",
        "int8": "int8",
        "int16": "int16",
    }
    return next((name for part, name in narrowest.items() if part in dtypes), "int8")


def _weights_of(graph: Graph, *dtypes: str) -> int:
    """Count the elements of a graph's constants that have these dtypes."""
    return sum(tensor.size for tensor in graph.tensors() if tensor.dtype in dtypes)


def _quantised_weights(graph: Graph) -> int:
    return _weights_of(graph, "int4", "uint4", "int8", "uint8")


def _fits_float16(graph: Graph) -> bool:
    """Whether all of a graph's float32 weights fit float16, as when a reader has widened them."""
    tensors = (op.attrs["value"] for op in graph.store.ops.values() if op.is_a(CONSTANT))
    weights = [each for each in tensors if each.dtype == "float32" and each.size >= _MANY_WEIGHTS]
    with np.errstate(over="ignore"):
        arrays = (each.array() for each in weights)
        return bool(weights) and all(np.array_equal(w, w.astype(np.float16)) for w in arrays)


def parse_tolerance(text: str) -> float:
    """Read a relative error that is written as `0.01` or as `1%`."""
    with suppress(ValueError):
        number = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
        if 1 < number < math.inf and "%" not in text:
            raise GraphscopeError(
                f"--tolerance {text} would allow an error of {number:.0%}; "
                f"write {text}% or {number:.0%}."
            )
        if 0 <= number < math.inf:
            return number
    raise GraphscopeError(f"--tolerance takes a relative error, such as 0.01 or 1%, not {text!r}.")
