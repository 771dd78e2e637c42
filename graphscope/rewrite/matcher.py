"""Matches patterns against a graph, noting each mismatch so that a near miss can be explained."""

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
    """One part of a pattern, the value that it was matched against, and any mismatch."""

    pattern: str | OpPattern | ConstPattern
    value: int | None
    depth: int
    mismatch: Fault | None = None

    @property
    def name(self) -> str | None:
        """The name that this part of the pattern binds, if any."""
        return self.pattern if isinstance(self.pattern, str) else self.pattern.name


class Bindings(NamedTuple):
    """One full or partial match: the value of each name, the ops, and the mismatches."""

    values: Mapping[str, int]
    ops: tuple[Op, ...]  # the matched ops, root first
    visits: tuple[Visit, ...]  # every visit, each before those of its operands
    mismatches: tuple[Visit, ...]

    def plus(self, visit: Visit, op: Op | None = None) -> Bindings:
        """Return these bindings extended by one visit, and by the op that it matched."""
        values, name = self.values, visit.name
        if name is not None and visit.value is not None and name not in values:
            values = {**values, name: visit.value}
        ops = self.ops if op is None or any(op is seen for seen in self.ops) else (*self.ops, op)
        faults = (*self.mismatches, visit) if visit.mismatch else self.mismatches
        return Bindings(values, ops, (*self.visits, visit), faults)

    @property
    def in_order(self) -> list[Op]:
        """The matched ops in the model's order, with the root last."""
        return [*sorted(self.ops[1:], key=lambda op: (op.rank, op.id)), self.ops[0]]

    @property
    def distance(self) -> tuple[int, int]:
        """How far this is from a full match, as a sort key.

        It counts the structural mismatches, and then all of them, so a missing constant weighs
        less.
        """
        return sum(visit.mismatch != "not-constant" for visit in self.mismatches), len(
            self.mismatches
        )


class Match:
    """What a rule is given: the values and ops that its pattern's names matched.

    `root` is the op to replace.
    """

    def __init__(self, graph: Graph, bindings: Bindings) -> None:
        self.graph = graph
        self.root = bindings.ops[0]
        self.matched_ops, self._values = bindings.ops, bindings.values

    def __getitem__(self, name: str) -> Value:
        if name not in self:
            raise InvariantError(f"this match has no {name!r}; if it may be omitted, test `in m`")
        return self.graph.value(self._values[name])

    def __contains__(self, name: str) -> bool:
        """Whether a name was matched: not if its operand is omitted or its choice was not taken."""
        return name in self._values

    def op(self, name: str) -> Op:
        """Return the producer of the named value."""
        return self.graph.producer(self[name])

    def array(self, name: str) -> Array:
        """Return the data of a `P.const`. It is read-only, since other ops may read it too."""
        return self.tensor(name).array()

    def tensor(self, name: str) -> Tensor:
        """Return the tensor of a `P.const` without loading its data. Not public API."""
        # A default gets here only on a dry run, which asks whether --freeze would help.
        origin = self.graph.origin(self[name])
        tensor = origin.attr("value", origin.attr("default"))
        if not isinstance(tensor, Tensor) or origin.computes:
            raise InvariantError(f"{name!r} is not a constant; match it with P.const({name!r})")
        return tensor


def match_pattern(
    graph: Graph, pattern: Pattern, root: Op, *, past_mismatches: bool = False
) -> Iterator[Bindings]:
    """Yield each way in which a pattern's ops match at `root`.

    A result may still have mismatches: operands that are not constant, or one name bound to two
    values. With `past_mismatches`, it also goes on past ops of the wrong kind, to explain them.
    """
    if root.outputs and root.outputs[0] is not None:
        if not (past_mismatches or _has_kinds_of(graph, pattern, root.outputs[0])):
            return
        matcher = _PatternMatcher(graph, past_mismatches)
        yield from matcher.match_value(pattern, root.outputs[0], 0, Bindings({}, (), (), ()))


def _has_kinds_of(graph: Graph, pattern: Pattern, value: int | None) -> bool:
    """Whether the ops above a value are of the kinds that a match needs. Most are not.

    It binds nothing, so it is far quicker than the search, and says yes wherever that could.
    """
    if isinstance(pattern, OpPattern):
        if value is None or standard_kind(op := graph.producer(value)) not in pattern.kinds:
            return False
        for wanted in pattern.operands:
            # One with a name may be bound already, and a mismatch is then reported.
            if isinstance(wanted, OpPattern) and wanted.name is None:
                if not any(_has_kinds_of(graph, wanted, each) for each in op.inputs):
                    return False
    elif isinstance(pattern, EitherPattern):
        return any(_has_kinds_of(graph, choice, value) for choice in pattern.choices)
    return True


class _PatternMatcher(NamedTuple):
    """A backtracking search for the matches of a pattern."""

    graph: Graph
    past_mismatches: bool

    def match_value(
        self, pattern: Pattern, value: int | None, depth: int, found: Bindings
    ) -> Iterator[Bindings]:
        """Yield each extension of `found` that matches a pattern against a value."""
        if isinstance(pattern, OptionalPattern):
            if value is None:
                yield found
            else:
                yield from self.match_value(pattern.inner, value, depth, found)
            return
        if isinstance(pattern, EitherPattern):
            for choice in pattern.choices:
                yield from self.match_value(choice, value, depth, found)
            return
        name = pattern if isinstance(pattern, str) else pattern.name
        bound = None if name is None else found.values.get(name)
        if value is None:
            if self.past_mismatches:
                yield found.plus(Visit(pattern, value, depth, "wrong-operands"))
        elif bound is not None and bound != value:
            if self.past_mismatches or not found.mismatches:
                yield found.plus(Visit(pattern, value, depth, "different-values"))
        elif bound is not None and any(visit.pattern is pattern for visit in found.visits):
            yield found.plus(Visit(str(name), value, depth))  # a shared part is matched once
        elif isinstance(pattern, OpPattern):
            yield from self.match_op(pattern, value, depth, found)
        elif isinstance(pattern, ConstPattern) and self.graph.constant(value) is None:
            if self.past_mismatches or not found.distance[0]:
                yield found.plus(Visit(pattern, value, depth, "not-constant"))
        else:
            yield found.plus(Visit(pattern, value, depth))

    def match_op(
        self, pattern: OpPattern, value: int, depth: int, found: Bindings
    ) -> Iterator[Bindings]:
        """Yield each extension of `found` that matches an op pattern against a value's producer."""
        op, count = self.graph.producer(value), len(pattern.operands)
        kind = standard_kind(op)
        fault: Fault | None = None
        if kind not in pattern.kinds or op.outputs[0] != value:
            fault = "wrong-op"
        elif any(extra is not None for extra in op.operands[count:]):
            fault = "wrong-operands"
        if fault:
            if self.past_mismatches:
                yield found.plus(Visit(pattern, value, depth, fault))
            return
        operands = (*op.operands, *[None] * count)[:count]
        found = found.plus(Visit(pattern, value, depth), op)
        yield from self.match_all(pattern.operands, operands, depth + 1, found)
        if count == 2 and kind in COMMUTATIVE and operands[0] != operands[1]:
            yield from self.match_all(pattern.operands, operands[::-1], depth + 1, found)

    def match_all(
        self, patterns: Sequence[Pattern], values: Sequence[int | None], depth: int, found: Bindings
    ) -> Iterator[Bindings]:
        """Yield each extension of `found` that matches the patterns against the values in turn."""
        if not patterns:
            yield found
            return
        for partial in self.match_value(patterns[0], values[0], depth, found):
            yield from self.match_all(patterns[1:], values[1:], depth, partial)
