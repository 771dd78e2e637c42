"""Patterns, written as expressions, and the matcher."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from graphscope.ir.graph import Graph
from graphscope.ir.records import Op, Value
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array
from graphscope.ops.schema import COMMUTATIVE


@dataclass(frozen=True, eq=False)
class OpPattern:
    kinds: tuple[str, ...]
    operands: tuple[Pattern, ...]
    name: str | None


@dataclass(frozen=True)
class ConstPattern:
    name: str


@dataclass(frozen=True)
class OptionalPattern:
    inner: Pattern


Pattern: TypeAlias = str | OpPattern | ConstPattern | OptionalPattern


class P:
    """Pattern constructors. A plain string matches any value and names it; a name that is used
    twice must match the same value both times."""

    @staticmethod
    def op(kind: str | Sequence[str], /, *operands: Pattern, name: str | None = None) -> OpPattern:
        """The first result of an op of this kind, or of any of these kinds."""
        return OpPattern((kind,) if isinstance(kind, str) else tuple(kind), operands, name)

    @staticmethod
    def const(name: str) -> ConstPattern:
        """A constant. An overridable initializer is not one."""
        return ConstPattern(name)

    @staticmethod
    def optional(pattern: Pattern) -> OptionalPattern:
        """An operand that the op may omit."""
        return OptionalPattern(pattern)


@dataclass(frozen=True)
class Bindings:
    values: Mapping[str, int] = field(default_factory=dict)
    ops: tuple[Op, ...] = ()  # the root first
    not_constant: tuple[int, ...] = ()  # values that stand where the pattern wants a constant


class Match:
    """Given to each rule: what its pattern's names stand for. `root` is the op to replace."""

    def __init__(self, graph: Graph, bindings: Bindings) -> None:
        self.graph = graph
        self.root = bindings.ops[0]
        self._bindings = bindings

    def __getitem__(self, name: str) -> Value:
        return self.graph.value(self._bindings.values[name])

    def __contains__(self, name: str) -> bool:
        """False for an optional operand that is omitted."""
        return name in self._bindings.values

    def op(self, name: str) -> Op:
        """The op that makes the named value."""
        return self.graph.producer(self[name])

    def array(self, name: str) -> Array:
        """The data of a `P.const`. It is read-only, since others may read it too."""
        # A default gets here only on a dry run, which asks whether --freeze would help.
        attrs = self.graph._origin(self[name]).attrs
        tensor: Tensor = attrs["value"] if "value" in attrs else attrs["default"]
        return tensor.array()


def match_pattern(graph: Graph, pattern: OpPattern, root: Op) -> Iterator[Bindings]:
    """Each way in which the ops fit, including those where a constant is wanted and not found."""
    if root.outputs and root.outputs[0] is not None:
        yield from _match(graph, pattern, root.outputs[0], Bindings())


def _match(
    graph: Graph, pattern: Pattern, value: int | None, found: Bindings
) -> Iterator[Bindings]:
    if isinstance(pattern, OptionalPattern):
        yield from [found] if value is None else _match(graph, pattern.inner, value, found)
        return
    if value is None:
        return
    name = pattern if isinstance(pattern, str) else pattern.name
    if name is not None:
        if found.values.get(name, value) != value:
            return
        found = replace(found, values={**found.values, name: value})
    if isinstance(pattern, OpPattern):
        yield from _match_op(graph, pattern, value, found)
    elif isinstance(pattern, ConstPattern) and graph.constant(value) is None:
        yield replace(found, not_constant=(*found.not_constant, value))
    else:
        yield found


def _match_op(graph: Graph, pattern: OpPattern, value: int, found: Bindings) -> Iterator[Bindings]:
    op = graph.producer(value)
    if op.qualified_kind not in pattern.kinds or op.outputs[0] != value:
        return
    count = len(pattern.operands)
    if any(extra is not None for extra in op.operands[count:]):
        return
    operands = (*op.operands, *[None] * count)[:count]
    if all(op is not seen for seen in found.ops):
        found = replace(found, ops=(*found.ops, op))
    yield from _match_all(graph, pattern.operands, operands, found)
    if count == 2 and op.qualified_kind in COMMUTATIVE and operands[0] != operands[1]:
        yield from _match_all(graph, pattern.operands, operands[::-1], found)


def _match_all(
    graph: Graph, patterns: Sequence[Pattern], values: Sequence[int | None], found: Bindings
) -> Iterator[Bindings]:
    if not patterns:
        yield found
        return
    for partial in _match(graph, patterns[0], values[0], found):
        yield from _match_all(graph, patterns[1:], values[1:], partial)
