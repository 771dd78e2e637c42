"""One of the two models of a conversion, ready to compute any part of itself."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np

from graphscope.ir.records import ROOT, Op
from graphscope.numerics.op_by_op import OpByOp
from graphscope.numerics.probe import Feeds

_CACHED_BYTES = 1 << 29  # of what is computed from weights alone, such as dequantised ones


class ModelRunner:
    """A graph's top-level ops, computed singly so that each result is really rounded."""

    def __init__(self, ops: OpByOp) -> None:
        self.graph, self._ops = ops.graph, ops
        self.order = self.graph.ops(ROOT)
        self._position = {op.id: n for n, op in enumerate(self.order)}
        self.varying = {op.outputs[0] for op in self.graph.inputs()}  # values that inputs reach
        for op in self.order:
            if not self.varying.isdisjoint(op.inputs):
                self.varying.update(op.outputs)
        self.varying.discard(None)
        self._fixed: dict[int, Any] = {}
        self._room = _CACHED_BYTES

    def inputs_from(self, feeds: Feeds) -> dict[int, Any]:
        """The data of the graph's inputs, by value."""
        return {
            self.graph.value(op.outputs[0]).id: feeds[op.name]
            if op.name in feeds or "default" not in op.attrs
            else op.attrs["default"].array()
            for op in self.graph.inputs()
            if op.name in feeds or "default" in op.attrs
        }

    def compute(self, ops: Iterable[Op], values: dict[int, Any]) -> None:
        """Add the results of these ops to `values`, unless they are there or are constant."""
        for op in ops:
            first = next(value for value in op.outputs if value is not None)
            if first in values or first in self._fixed:
                continue
            results = self._ops.compute(op, [self.data(value, values) for value in op.inputs])
            size = sum(each.nbytes for each in results if isinstance(each, np.ndarray))
            is_kept = first not in self.varying and size <= self._room
            self._room -= size * is_kept
            pairs = zip(op.outputs, results, strict=False)
            (self._fixed if is_kept else values).update((v, y) for v, y in pairs if v is not None)

    def data(self, value: int | None, values: dict[int, Any]) -> Any:
        """The data of a value that is omitted, constant, or among those computed."""
        if value is None or value in values:
            return None if value is None else values[value]
        if value not in self._fixed and (tensor := self.graph.constant(value)):
            if (array := tensor.array()).nbytes > self._room:
                return array
            self._fixed[value], self._room = array, self._room - array.nbytes
        return self._fixed.get(value)

    def cone(self, value: int, known: Container[int]) -> tuple[list[Op], list[int]]:
        """The ops that compute a value from `known` ones and constants, and the known ones read."""
        ops: dict[int, Op] = {}
        reads: dict[int, None] = {}
        pending = [self.graph.producer(value)]
        while pending:
            if (op := pending.pop()).computes and op.id not in ops:
                ops[op.id] = op
                for each in (v for v in op.inputs if v is not None):
                    if each in known:
                        reads[each] = None
                    else:
                        pending.append(self.graph.producer(each))
        return self.in_order(list(ops.values())), list(reads)

    def in_order(self, ops: Sequence[Op]) -> list[Op]:
        return sorted(ops, key=lambda op: self._position[op.id])
