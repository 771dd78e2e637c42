"""Ops that compute the same thing twice."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from graphscope.base.errors import WeightsError
from graphscope.ir.decisions import DUPLICATE
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ir.tensor import attribute_key
from graphscope.ops.schema import COMMUTATIVE, is_random, schema_of
from graphscope.passes.quantized import merging_refusal
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import place_of
from graphscope.rewrite.worklist import Miss, Rewriter


class MergeDuplicates(Rewriter):
    """Keep one of the ops that have the same kind, attributes and operands."""

    def __init__(self, ed: Editor) -> None:
        super().__init__(ed)
        # Weights are read and hashed only once two ops agree in everything else.
        self._first: dict[Hashable, Op] = {}
        self._alike: dict[Hashable, Op] = {}

    def visit(self, op: Op) -> Iterable[Miss]:
        if op.bodies or not any(map(self.graph.is_used, op.outputs)):
            return
        # Two outputs of one value need an Identity, which old opsets have only for tensors.
        if any("(" in (self.graph.value(v).dtype or "") for v in op.outputs if v is not None):
            return
        try:
            if (twin := self._twin(op)) is None:
                return
            reason, source = self._objection(op), place_of(MergeDuplicates.visit)
        except WeightsError:
            return
        if reason:
            yield Miss(DUPLICATE, [twin, op], reason, source)
        else:
            with self.ed.step(DUPLICATE, op, twin):
                self.ed.mutator.step.source = source
                for old, new in zip(op.outputs, twin.outputs, strict=True):
                    if old is not None:
                        self.ed.mutator.replace_uses(old, new)
                self.ed.remove(op)

    def _twin(self, op: Op) -> Op | None:
        outline = self._key(op, hashed=False)
        first = self._first.setdefault(outline, op)
        if first is op:
            return None
        if self._is_current(first):
            self._claim(first)
        twin = self._claim(op)
        return None if twin is op else twin

    def _claim(self, op: Op) -> Op:
        key = self._key(op, hashed=True)
        if key not in self._alike or not self._is_current(self._alike[key]):
            self._alike[key] = op
        return self._alike[key]

    def _is_current(self, op: Op) -> bool:
        return op in self.graph and self.graph.op(op.id) is op

    def _key(self, op: Op, hashed: bool) -> Hashable:
        operands: list[Hashable] = []
        for value in op.inputs:
            tensor = self.graph.constant(value)
            operands.append(value if tensor is None else attribute_key(tensor, hashed))
        commutes = len(operands) == 2 and op.qualified_kind in COMMUTATIVE
        attrs = tuple((name, attribute_key(op.attrs[name], hashed)) for name in sorted(op.attrs))
        results = tuple(value is None for value in op.outputs)
        inputs = frozenset(operands) if commutes else tuple(operands)
        return op.body, op.qualified_kind, attrs, inputs, results

    def _objection(self, op: Op) -> Refusal | None:
        if schema_of(self.graph, op) is None:
            return Refusal("unknown-op", f"{op.qualified_kind} is not an op that we know")
        if is_random(self.graph, op):
            return Refusal("random", f"each {op.kind} draws its own values")
        return merging_refusal(op)
