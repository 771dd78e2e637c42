"""What simplification must leave alone, so that a quantised model stays one."""

from __future__ import annotations

from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ir.types import element_bits

_Q_DQ = ("QuantizeLinear", "DequantizeLinear")
_QUANTIZED_DTYPES = ("int2", "uint2", "int4", "uint4", "int8", "uint8")
_MIN_WEIGHT_SIZE = 256  # elements; a smaller constant is a parameter, such as a zero point


def folding_refusal(graph: Graph, op: Op) -> Refusal | None:
    """Refuse to fold an op that quantises or dequantises weights."""
    if op.qualified_kind in _Q_DQ:
        return Refusal("quantized", f"runtimes find quantised weights by their {op.kind}")
    if op.qualified_kind in ("Cast", "CastLike") and _widens_weights(graph, op):
        return Refusal("quantized", "it would widen quantised weights")
    return None


def merging_refusal(op: Op) -> Refusal | None:
    """Refuse to merge equal Q or DQ ops: quantisers repeat them so that each op has its own."""
    if op.qualified_kind in _Q_DQ:
        return Refusal("quantized", f"a runtime fuses each {op.kind} with the op beside it")
    return None


def _widens_weights(graph: Graph, cast: Op) -> bool:
    """Whether a Cast widens quantised weights, as the first op of a spelled-out dequantisation."""
    weights, dtype = graph.constant(cast.inputs[0]), graph.value(cast.outputs[0]).dtype
    if weights is None or weights.dtype not in _QUANTIZED_DTYPES or dtype is None:
        return False
    return weights.size >= _MIN_WEIGHT_SIZE and element_bits(dtype) > 8
