"""What simplification must leave alone, so that a quantised model stays one."""

from __future__ import annotations

from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal

_Q_DQ = ("QuantizeLinear", "DequantizeLinear")
_QUANTIZED_DTYPES = ("int2", "uint2", "int4", "uint4", "int8", "uint8")
_MIN_WEIGHT_SIZE = 256  # elements; a smaller constant is a setting or a zero point


def folding_refusal(graph: Graph, op: Op) -> Refusal | None:
    """Refuse to fold an op that quantises or dequantises weights."""
    if op.qualified_kind in _Q_DQ:
        return Refusal("quantized", f"runtimes find quantised weights by their {op.kind}")
    if op.qualified_kind == "Cast" and _dequantizes_weights(graph, op):
        return Refusal("quantized", "it would turn quantised weights into floats")
    return None


def merging_refusal(op: Op) -> Refusal | None:
    """Refuse to merge equal Q or DQ ops: quantisers repeat them so that each op has its own."""
    if op.qualified_kind in _Q_DQ:
        return Refusal("quantized", f"a runtime fuses each {op.kind} with the op beside it")
    return None


def _dequantizes_weights(graph: Graph, cast: Op) -> bool:
    """Whether it begins `(Cast(w) - zero_point) * scale`, a DequantizeLinear written out."""
    weights = graph.constant(cast.inputs[0])
    if weights is None or weights.dtype not in _QUANTIZED_DTYPES or weights.size < _MIN_WEIGHT_SIZE:
        return False
    readers = graph.readers(cast.outputs[0])
    shifted = (op.outputs[0] for op in readers if op.kind in ("Add", "Sub"))
    readers += [op for value in shifted for op in graph.readers(value)]
    return any(op.kind == "Mul" and _scales_by_a_constant(graph, op) for op in readers)


def _scales_by_a_constant(graph: Graph, mul: Op) -> bool:
    return any(graph.constant(value) is not None for value in mul.inputs)
