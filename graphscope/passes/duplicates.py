"""Common subexpression elimination."""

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
from graphscope.rewrite.worklist import MissedRewrite, Rewriter


class MergeDuplicates(Rewriter):
    """Keep one of the ops that have the same kind, attributes and operands."""

    def __init__(self, ed: Editor) -> None:
        super().__init__(ed)
        # Weights are read and hashed only once two ops agree in everything else.
        self._first: dict[Hashable, Op] = {}
        self._alike: dict[Hashable, Op] = {}

    def visit(self, op: Op) -> Iterable[MissedRewrite]:
        """Replace an op by an earlier one that computes the same, if there is one."""
        if op.bodies or not any(map(self.graph.is_used, op.outputs)):
            return
        # Two outputs of one value need an Identity, which old opsets have only for tensors.
        if any("(" in (self.graph.value(v).dtype or "") for v in op.outputs if v is not None):
            return
        try:
            if (twin := self._find_duplicate(op)) is None:
                return
            reason = self._refusal(op)
        except WeightsError:
            return
        if reason:
            yield MissedRewrite(DUPLICATE, [twin, op], reason, self.source)
        else:
            with self.ed.step(DUPLICATE, op, twin):
                self.ed.mutator.step.source = self.source
                for old, new in zip(op.outputs, twin.outputs, strict=True):
                    if old is not None:
                        self.ed.mutator.replace_uses(old, new)
                self.ed.remove(op)

    def _find_duplicate(self, op: Op) -> Op | None:
        """Return an op seen earlier that computes the same as this one, if there is one."""
        first = self._first.setdefault(self._key(op, hashed=False), op)
        if first is op:
            return None
        if self._is_current(first):
            self._intern(first)
        twin = self._intern(op)
        return None if twin is op else twin

    def _intern(self, op: Op) -> Op:
        """Return the live op with the same full key, registering this one if there is none."""
        key = self._key(op, hashed=True)
        if key not in self._alike or not self._is_current(self._alike[key]):
            self._alike[key] = op
        return self._alike[key]

    def _is_current(self, op: Op) -> bool:
        """Whether an op is still in the graph, and unchanged."""
        return op in self.graph and self.graph.op(op.id) is op

    def _key(self, op: Op, hashed: bool) -> Hashable:
        """Return a key that is equal for duplicates. Only if `hashed` does it cover tensor data."""
        operands: list[Hashable] = []
        for value in op.inputs:
            tensor = self.graph.constant(value)
            operands.append(value if tensor is None else attribute_key(tensor, hashed))
        commutes = len(operands) == 2 and op.qualified_kind in COMMUTATIVE
        attrs = tuple((name, attribute_key(op.attrs[name], hashed)) for name in sorted(op.attrs))
        results = tuple(value is None for value in op.outputs)
        inputs = frozenset(operands) if commutes else tuple(operands)
        return op.body, op.qualified_kind, attrs, inputs, results

    def _refusal(self, op: Op) -> Refusal | None:
        """Return why an op must not be merged with its duplicate, or None if it may be."""
        if schema_of(self.graph, op) is None:
            return Refusal("unknown-op", f"{op.qualified_kind} is not an op that we know")
        if is_random(self.graph, op):
            return Refusal("random", f"each {op.kind} draws its own values")
        return merging_refusal(op)
