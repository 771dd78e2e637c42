"""Rewrites for models with QuantizeLinear and DequantizeLinear ops. Weights keep their 8 bits."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from graphscope.ir.graph import Graph
from graphscope.ir.records import Op, Value
from graphscope.passes.respelling.rewrite import rewrite
from graphscope.passes.respelling.speller import Speller, does_not_apply
from graphscope.rewrite import guards

Q, DQ = "QuantizeLinear", "DequantizeLinear"


def quantised_operands(graph: Graph, op: Op) -> Iterator[tuple[int, Op, Value]]:
    """Yield each operand that a DequantizeLinear gives: its position, that op, and its integers."""
    for position, value in enumerate(op.operands):
        if value is not None and (source := graph.producer(value)).kind == DQ:
            yield position, source, graph.value(source.inputs[0])


def signed_weights(graph: Graph, op: Op) -> dict[int, Op]:
    """The DequantizeLinear of each int8 constant of an op whose other operands are unsigned."""
    operands = list(quantised_operands(graph, op))
    if not any(data.dtype in ("uint8", "uint16") for _, _, data in operands):
        return {}
    return {n: dq for n, dq, data in operands if data.dtype == "int8" and graph.constant(data)}


@rewrite("unsigned-weights", "", "store the int8 weights of {ops} as uint8")
def unsigned_weights(s: Speller) -> None:
    """int8 weights beside unsigned activations → uint8, with 128 added to the zero point"""
    if not (sources := signed_weights(s.graph, s.op)):
        raise does_not_apply("it has no int8 weights beside unsigned activations")
    for position, source in sources.items():
        data, scale, *given = (s.graph.value(v) for v in source.inputs if v is not None)
        zero = s.array(given[0]) if given else np.zeros(s.array(scale).shape)
        shifted = [(each.astype(np.int16) + 128).astype(np.uint8) for each in (s.array(data), zero)]
        if len(s.graph.consumers(source)) == 1 and given:
            s.edit({0: shifted[0], 2: shifted[1]}, source)
        else:
            s.edit(
                {position: s(source.qualified_kind, shifted[0], scale, shifted[1], **source.attrs)}
            )


@rewrite("qdq-gather", "Gather", "wrap {ops} of 8-bit tables in Q/DQ pairs")
def qdq_gather(s: Speller) -> Value:
    """Gather of 8-bit integers → DequantizeLinear, Gather, QuantizeLinear, which devices fuse"""
    readers = s.graph.readers(s.result)
    if s.x.dtype not in ("int8", "uint8") or any(op.kind != DQ for op in readers):
        raise does_not_apply("it does not look up quantised data")
    scale, *zero = (s.graph.value(v) for v in readers[0].inputs[1:] if v is not None)
    if s.array(scale).size != 1:
        raise does_not_apply("its result has several scales")
    zero = zero or [s.constant(np.zeros(s.array(scale).shape), s.x.dtype)]
    rows = s("Gather", s(DQ, s.x, scale, *zero), s.operand(1), **s.op.attrs)
    return s(Q, rows, scale, *zero)


class SpeltGelu:
    """Finds the GELU around an Erf, looking through any Q/DQ pairs.

    `x` is its operand and `result` its result; both are None if the Erf is part of no GELU.
    """

    def __init__(self, graph: Graph, erf: Op) -> None:
        self._graph, self.is_quantised = graph, False
        self.x: Value | None = None
        self.result: Value | None = None
        scaling = graph.producer(self._source(erf.inputs[0]))
        operand, plus_one = self._scaled(scaling, math.sqrt(0.5)), self._reader(erf, "Add")
        if operand is None or plus_one is None or self._other_operand(plus_one, 1) is None:
            return
        # The other two factors, x and ½, come in any order and grouping.
        product, factors = plus_one, list[int]()
        while len(factors) < 2 and (reader := self._reader(product, "Mul", "Div")):
            others = [v for v in reader.inputs if self._source(v) != product.outputs[0]]
            if self._scaled(reader, 0.5) is not None:
                factors.append(0)
            elif reader.kind == "Div" or len(others) != 1:
                return
            elif self._source(others[0]) == self._source(operand):
                factors.append(1)
            elif half := self._scaled(graph.producer(self._source(others[0])), 0.5):
                factors += [0, 1] if self._source(half) == self._source(operand) else [2]
            else:
                return
            product = reader
        if sorted(factors) == [0, 1]:
            self.x, self.result = graph.value(operand), graph.value(product.outputs[0])

    def _source(self, value: int | None) -> int | None:
        """A value from before any quantisation and its reversal."""
        graph = self._graph
        if (dq := graph.producer(value)).kind != DQ:
            return value
        self.is_quantised = True
        return q.inputs[0] if (q := graph.producer(dq.inputs[0])).kind == Q else dq.inputs[0]

    def _reader(self, op: Op, *kinds: str) -> Op | None:
        """The only reader of an op's result, past any Q/DQ pair, if it is of one of these kinds."""
        readers = self._graph.consumers(op)
        while len(readers) == 1 and readers[0].kind in (Q, DQ):
            readers, self.is_quantised = self._graph.consumers(readers[0]), True
        return readers[0] if len(readers) == 1 and readers[0].qualified_kind in kinds else None

    def _scaled(self, op: Op, factor: float) -> int | None:
        """The operand that an op multiplies by `factor`, as a Mul or as a Div."""
        if op.qualified_kind == "Div":
            return op.inputs[0] if self._is_number(op.inputs[1], 1 / factor) else None
        return self._other_operand(op, factor) if op.qualified_kind == "Mul" else None

    def _other_operand(self, op: Op, number: float) -> int | None:
        """One operand of a binary op, if the other is this number."""
        pairs = (op.inputs, op.inputs[::-1])
        return next((a for a, b in pairs if self._is_number(b, number)), None)

    def _is_number(self, value: int | None, number: float) -> bool:
        """Whether a value is a constant scalar that equals `number`, within its quantisation."""
        source = self._graph.producer(value)
        parts = [v for v in (source.inputs if source.kind == DQ else [value]) if v is not None]
        if source.kind == DQ and (q := self._graph.producer(parts[0])).kind == Q:
            return self._is_number(q.inputs[0], number)
        tensors = [tensor for v in parts if (tensor := self._graph.constant(v))]
        if len(tensors) < len(parts) or any(t.size != 1 or len(t.shape) > 1 for t in tensors):
            return False
        data, scale, zero, *_ = [float(t.array().item()) for t in tensors] + [1, 0][
            len(parts) - 1 :
        ]
        slack = 0.01 if source.kind == DQ else 1e-3 if tensors[0].dtype == "float16" else 1e-5
        return math.isclose((data - zero) * scale, number, rel_tol=slack)


def _fuse_gelu(s: Speller, *, quantised: bool) -> None:
    found = SpeltGelu(s.graph, s.op)
    if found.x is None or found.result is None or found.is_quantised != quantised:
        raise does_not_apply("it is part of no such GELU")
    guards.require_dtype(found.x, guards.FUSED_FLOATS, "Gelu")
    kind = "com.microsoft::Gelu" if s.for_provider and s.opset < 20 else "Gelu"
    s.replace(found.result, s(kind, found.x))


@rewrite("fuse-gelu", "Erf", "fuse the GELUs around {ops}")
def fuse_gelu(s: Speller) -> None:
    """x * (Erf(x / √2) + 1) / 2 → Gelu(x); before opset 20, a provider gets ONNX Runtime's own"""
    _fuse_gelu(s, quantised=False)


@rewrite("fuse-qdq-gelu", "Erf", "fuse the quantised GELUs around {ops}", is_exact=False)
def fuse_qdq_gelu(s: Speller) -> None:
    """The same with Q/DQ pairs inside it, whose roundings go"""
    _fuse_gelu(s, quantised=True)
