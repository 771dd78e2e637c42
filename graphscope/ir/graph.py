"""The graph: tables of records, and the queries that passes and views ask of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from graphscope.base.errors import GraphscopeError, InvariantError, suggestion
from graphscope.ir.order import CycleError, topological
from graphscope.ir.records import (
    CONSTANT,
    INPUT,
    OUTPUT,
    ROOT,
    TABLES,
    Change,
    Key,
    Model,
    Op,
    Record,
    Value,
)
from graphscope.ir.tensor import Tensor

Fact = TypeVar("Fact")


@dataclass(frozen=True)
class Source:
    """Where a graph came from."""

    name: str
    sha256: str | None = None
    files: tuple[Path, ...] = ()  # the model and its weights files, which we never overwrite


class _Links:
    """Who writes and who reads each value. Derived from the op table on first use."""

    def __init__(self, ops: Iterable[Op]) -> None:
        self.producer: dict[int, int] = {}
        self.readers: dict[int, dict[int, None]] = {}
        self.members: dict[int, dict[int, None]] = {}
        self.owner: dict[int, int] = {}
        for op in ops:
            self.add(op)

    def add(self, op: Op) -> None:
        self.members.setdefault(op.body, {})[op.id] = None
        for value in op.inputs:
            if value is not None:
                self.readers.setdefault(value, {})[op.id] = None
        for value in op.outputs:
            if value is not None:
                self.producer[value] = op.id
        for _, body in op.bodies:
            self.owner[body] = op.id

    def drop(self, op: Op) -> None:
        del self.members[op.body][op.id]
        for value in op.inputs:
            if value is not None:
                self.readers[value].pop(op.id, None)
        for value in op.outputs:
            if value is not None and self.producer.get(value) == op.id:
                del self.producer[value]
        for _, body in op.bodies:
            if self.owner.get(body) == op.id:
                del self.owner[body]


class Graph:
    """A dataflow graph with ONNX semantics. It is read-only: passes write through an Editor.

    Methods that take a value accept a Value or its id.
    """

    def __init__(self, source: Source | None = None) -> None:
        self._source = source or Source("model")
        self._tables: dict[str, dict[Any, Any]] = {table: {} for table in TABLES}
        self._cached_links: _Links | None = None
        self._shares_links = False  # with a copy, until either changes an op
        self._orders: dict[int, list[Op]] = {}
        self._last_fact: tuple[object, object] | None = None

    def ops(self, body: int | None = None) -> list[Op]:
        """The computing ops in topological order: of one body, or else of all of them."""
        nodes = self._all_nodes() if body is None else self._nodes(body)
        return [op for op in nodes if op.computes]

    def kinds(self) -> list[str]:
        return [op.kind for op in self.ops()]

    def inputs(self, body: int = ROOT) -> list[Op]:
        """The Input ops, overridable initializers among them."""
        return self._boundary(body, INPUT)

    def outputs(self, body: int = ROOT) -> list[Op]:
        return self._boundary(body, OUTPUT)

    def op(self, which: int | str) -> Op:
        """The op with this id or name."""
        ops: dict[int, Op] = self._tables["op"]
        if isinstance(which, int):
            return ops[which]
        named = [op for op in ops.values() if op.name == which]
        if not named:
            hint = suggestion(which, (op.name for op in self.ops()))
            raise GraphscopeError(f"{self._source.name} has no op named {which!r}: {hint}")
        return min(named, key=lambda op: (not op.computes, op.id))

    def value(self, value: int | Value | None) -> Value:
        try:
            found: Value = self._tables["value"][_id(value)]
        except (KeyError, TypeError):
            raise InvariantError(_not_a_value(value)) from None
        return found

    def producer(self, value: int | Value | None) -> Op:
        found: Op = self._tables["op"][self._links.producer[_id(value)]]
        return found

    def readers(self, value: int | Value | None) -> list[Op]:
        """Each op that reads the value, once. Output ops count."""
        ops = self._tables["op"]
        return [ops[op] for op in sorted(self._links.readers.get(_id(value), ()))]

    def is_used(self, value: int | Value | None) -> bool:
        return bool(self._links.readers.get(_id(value)))

    def constant(self, value: int | Value | None) -> Tensor | None:
        """The value's data, if no caller can change it."""
        if value is None:
            return None
        origin = self._origin(value)
        return origin.attrs["value"] if origin.is_a(CONSTANT) else None

    def fact(self, op: Op, kind: type[Fact]) -> Fact | None:
        fields = self._tables["fact"].get((op.id, kind.__name__))
        if fields is None:
            return None
        # Neighbours mostly share one record, and making a frozen dataclass is slow.
        last = self._last_fact
        if last is None or last[0] is not fields or type(last[1]) is not kind:
            last = self._last_fact = fields, kind(**fields)
        return cast(Fact, last[1])

    def opset(self, domain: str = "") -> int | None:
        return dict(self._model.opsets).get(domain)

    def __contains__(self, op: Op | int) -> bool:
        return (op if isinstance(op, int) else op.id) in self._tables["op"]

    def __repr__(self) -> str:
        count = sum(op.computes for op in self._tables["op"].values())
        return f"<Graph {self._source.name!r}: {count} ops>"

    # The rest is for graphscope's own layers, and is not promised to anyone else.

    @property
    def _model(self) -> Model:
        model: Model = self._tables["model"][ROOT]
        return model

    @property
    def _links(self) -> _Links:
        if self._cached_links is None:
            self._cached_links = _Links(self._tables["op"].values())
        return self._cached_links

    def _origin(self, value: int | Value) -> Op:
        """The op that makes a value, looking out of bodies through their captures."""
        op = self.producer(value)
        while op.is_a(INPUT) and "capture" in op.attrs:
            op = self.producer(self._owner(op.body).captured[op.attrs["capture"]])
        return op

    def _is_overridable(self, value: int | Value) -> bool:
        origin = self._origin(value)
        return origin.is_a(INPUT) and "default" in origin.attrs

    def _owner(self, body: int) -> Op:
        return self.op(self._links.owner[body])

    def _outermost(self, op: Op) -> Op:
        """The op of the root body that it runs as part of."""
        while op.body != ROOT:
            op = self._owner(op.body)
        return op

    def _members(self, body: int) -> list[Op]:
        """The ops of a body, of every sort, in no particular order."""
        ops = self._tables["op"]
        return [ops[op] for op in self._links.members.get(body, ())]

    def _boundary(self, body: int, kind: str) -> list[Op]:
        found = [op for op in self._members(body) if op.is_a(kind)]
        return sorted(found, key=lambda op: (op.rank, op.id))

    def _nodes(self, body: int = ROOT) -> list[Op]:
        """The ops of a body, of every sort, in topological order. Do not modify the list."""
        if body not in self._orders:
            ops, producer = self._tables["op"], self._links.producer
            sources = {
                op.id: [producer[value] for value in op.inputs if value is not None]
                for op in self._members(body)
            }
            try:
                order = topological(sources, lambda op: (ops[op].computes, ops[op].rank))
            except CycleError as error:
                names = [ops[op].name for op in error.cycle]
                shown = names if len(names) <= 8 else [*names[:6], "...", names[-1]]
                path = " → ".join([*shown, names[0]])
                raise InvariantError(f"the graph has a cycle: {path}") from None
            self._orders[body] = [ops[op] for op in order]
        return self._orders[body]

    def _all_nodes(self, body: int = ROOT) -> Iterator[Op]:
        """A body's ops, each followed by the ops of its own bodies."""
        stack = [iter(self._nodes(body))]
        while stack:
            for op in stack[-1]:
                yield op
                if op.bodies:
                    stack += [iter(self._nodes(inner)) for _, inner in reversed(op.bodies)]
                    break
            else:
                stack.pop()

    def _write(self, table: str, key: Key, record: Record | None) -> Change:
        rows = self._tables[table]
        before = rows.get(key)
        if record is None:
            rows.pop(key, None)
        else:
            rows[key] = record
        if table == "op":
            if self._shares_links:
                self._cached_links, self._shares_links = None, False
            for op, relink in ((before, _Links.drop), (record, _Links.add)):
                if isinstance(op, Op):
                    self._orders.pop(op.body, None)
                    if self._cached_links is not None:
                        relink(self._cached_links, op)
        return Change(table, key, before, record)

    def _records(self) -> Iterator[tuple[str, Key, Record]]:
        for table, rows in self._tables.items():
            for key in sorted(rows):
                yield table, key, rows[key]

    def _copy(self) -> Graph:
        copy = Graph(self._source)._fill_from(self._tables)
        copy._orders, copy._cached_links = dict(self._orders), self._cached_links
        copy._shares_links = self._shares_links = self._cached_links is not None
        return copy

    def _fill_from(self, tables: Mapping[str, Mapping[Any, Any]]) -> Graph:
        self._tables = {table: dict(rows) for table, rows in tables.items()}
        return self


def require_graph(graph: object, caller: str) -> None:
    if not isinstance(graph, Graph):
        hint = "pass its .graph" if type(graph).__name__ == "Program" else "get one from load"
        raise GraphscopeError(f"{caller} takes a Graph, not a {type(graph).__name__}; {hint}.")


def _id(value: int | Value | None) -> int:
    if value is None:
        return -1  # an omitted operand: nobody writes or reads it
    return value.id if isinstance(value, Value) else value


def _not_a_value(given: object) -> str:
    if isinstance(given, int | Value):
        return "a value was used after its op was removed; replace it first, then remove the op"
    hints = {Op: "op.outputs[0]", str: 'm["name"]', float: "b.const(array)", list: "*operands"}
    hint = f"; write {hints[type(given)]}" if type(given) in hints else ""
    return f"a Value or its id is wanted, not {type(given).__name__}{hint}"
