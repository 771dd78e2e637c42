"""The one matcher. It notes what does not fit as it goes, which is what explains a near miss."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from graphscope.base.errors import InvariantError
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op, Value
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array
from graphscope.ops.own import standard_kind
from graphscope.ops.schema import COMMUTATIVE
from graphscope.rewrite.pattern import (
    ConstPattern,
    EitherPattern,
    OpPattern,
    OptionalPattern,
    Pattern,
)

Fault: TypeAlias = Literal["not-constant", "different-values", "wrong-op", "wrong-operands"]


class Visit(NamedTuple):
    """One part of a pattern, and the value that stands there."""

    pattern: str | OpPattern | ConstPattern
    value: int | None
    depth: int
    fault: Fault | None = None

    @property
    def name(self) -> str | None:
        return self.pattern if isinstance(self.pattern, str) else self.pattern.name


class Bindings(NamedTuple):
    values: Mapping[str, int]
    ops: tuple[Op, ...]  # the root first
    trail: tuple[Visit, ...]  # each part before its operands
    faults: tuple[Visit, ...]

    def after(self, visit: Visit, op: Op | None = None) -> Bindings:
        values, name = self.values, visit.name
        if name is not None and visit.value is not None and name not in values:
            values = {**values, name: visit.value}
        ops = self.ops if op is None or any(op is seen for seen in self.ops) else (*self.ops, op)
        faults = (*self.faults, visit) if visit.fault else self.faults
        return Bindings(values, ops, (*self.trail, visit), faults)

    @property
    def in_order(self) -> list[Op]:
        """The ops as the model has them, with the root last."""
        return [*sorted(self.ops[1:], key=lambda op: (op.rank, op.id)), self.ops[0]]

    @property
    def distance(self) -> tuple[int, int]:
        """How far from a match this is. A wrong wire is worse than a missing constant."""
        return sum(visit.fault != "not-constant" for visit in self.faults), len(self.faults)


class Match:
    """Given to each rule: what its pattern's names stand for. `root` is the op to replace."""

    def __init__(self, graph: Graph, bindings: Bindings) -> None:
        self.graph = graph
        self.root = bindings.ops[0]
        self._bindings = bindings

    def __getitem__(self, name: str) -> Value:
        if name not in self:
            raise InvariantError(f"this match has no {name!r}; if it may be omitted, test `in m`")
        return self.graph.value(self._bindings.values[name])

    def __contains__(self, name: str) -> bool:
        """False for an omitted operand, and for a name in a choice that was not taken."""
        return name in self._bindings.values

    def op(self, name: str) -> Op:
        """The op that makes the named value."""
        return self.graph.producer(self[name])

    def array(self, name: str) -> Array:
        """The data of a `P.const`. It is read-only, since others may read it too."""
        return self._tensor(name).array()

    def _tensor(self, name: str) -> Tensor:
        # A default gets here only on a dry run, which asks whether --freeze would help.
        attrs = self.graph.origin(self[name]).attrs
        tensor = attrs.get("value", attrs.get("default"))
        if not isinstance(tensor, Tensor) or self.graph.origin(self[name]).computes:
            raise InvariantError(f"{name!r} is not a constant; match it with P.const({name!r})")
        return tensor


def match_pattern(
    graph: Graph, pattern: Pattern, root: Op, *, patient: bool = False
) -> Iterator[Bindings]:
    """Each way in which the pattern's ops are all there, even if constants, or one wire, are amiss.
    A patient search also goes on past ops that do not fit."""
    if root.outputs and root.outputs[0] is not None:
        matcher = _Matcher(graph, patient)
        yield from matcher.value(pattern, root.outputs[0], 0, Bindings({}, (), (), ()))


class _Matcher(NamedTuple):
    graph: Graph
    patient: bool

    def value(
        self, pattern: Pattern, value: int | None, depth: int, found: Bindings
    ) -> Iterator[Bindings]:
        if isinstance(pattern, OptionalPattern):
            yield from [found] if value is None else self.value(pattern.inner, value, depth, found)
            return
        if isinstance(pattern, EitherPattern):
            for choice in pattern.choices:
                yield from self.value(choice, value, depth, found)
            return
        name = pattern if isinstance(pattern, str) else pattern.name
        bound = None if name is None else found.values.get(name)
        if value is None:
            if self.patient:
                yield found.after(Visit(pattern, value, depth, "wrong-operands"))
        elif bound is not None and bound != value:
            if self.patient or not found.faults:
                yield found.after(Visit(pattern, value, depth, "different-values"))
        elif bound is not None and any(visit.pattern is pattern for visit in found.trail):
            yield found.after(Visit(str(name), value, depth))  # a shared part is matched once
        elif isinstance(pattern, OpPattern):
            yield from self.op(pattern, value, depth, found)
        elif isinstance(pattern, ConstPattern) and self.graph.constant(value) is None:
            if self.patient or not found.distance[0]:
                yield found.after(Visit(pattern, value, depth, "not-constant"))
        else:
            yield found.after(Visit(pattern, value, depth))

    def op(self, pattern: OpPattern, value: int, depth: int, found: Bindings) -> Iterator[Bindings]:
        op, count = self.graph.producer(value), len(pattern.operands)
        kind = standard_kind(op)
        fault: Fault | None = None
        if kind not in pattern.kinds or op.outputs[0] != value:
            fault = "wrong-op"
        elif any(extra is not None for extra in op.operands[count:]):
            fault = "wrong-operands"
        if fault:
            if self.patient:
                yield found.after(Visit(pattern, value, depth, fault))
            return
        operands = (*op.operands, *[None] * count)[:count]
        found = found.after(Visit(pattern, value, depth), op)
        yield from self.each(pattern.operands, operands, depth + 1, found)
        if count == 2 and kind in COMMUTATIVE and operands[0] != operands[1]:
            yield from self.each(pattern.operands, operands[::-1], depth + 1, found)

    def each(
        self, patterns: Sequence[Pattern], values: Sequence[int | None], depth: int, found: Bindings
    ) -> Iterator[Bindings]:
        if not patterns:
            yield found
            return
        for partial in self.value(patterns[0], values[0], depth, found):
            yield from self.each(patterns[1:], values[1:], depth, partial)
