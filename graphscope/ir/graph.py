"""The graph: tables of records, and the queries that passes and views ask of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

from graphscope.base.errors import GraphscopeError, InvariantError, suggestion
from graphscope.ir.order import CycleError, topological
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, ROOT, Model, Op, Value
from graphscope.ir.store import GraphStore
from graphscope.ir.tensor import Tensor

Fact = TypeVar("Fact")


@dataclass(frozen=True)
class Source:
    """Where a graph came from."""

    name: str
    sha256: str | None = None
    files: tuple[Path, ...] = ()  # the model and its weights files, which we never overwrite


class Graph:
    """A dataflow graph with ONNX semantics. It is read-only: passes write through an Editor.

    Methods that take a value accept a Value or its id.
    """

    def __init__(self, source: Source | None = None, store: GraphStore | None = None) -> None:
        self.source = source or Source("model")
        self.store = store or GraphStore()
        self._last_fact: tuple[object, object] | None = None

    def ops(self, body: int | None = None) -> list[Op]:
        """The computing ops in topological order: of one body, or else of all of them."""
        nodes = self.all_nodes() if body is None else self.nodes(body)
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
        ops = self.store.ops
        if isinstance(which, int):
            return ops[which]
        named = [op for op in ops.values() if op.name == which]
        if not named:
            hint = suggestion(which, (op.name for op in self.ops()))
            raise GraphscopeError(f"{self.source.name} has no op named {which!r}: {hint}")
        return min(named, key=lambda op: (not op.computes, op.id))

    def value(self, value: int | Value | None) -> Value:
        try:
            return self.store.values[_id(value)]
        except (KeyError, TypeError):
            raise InvariantError(_not_a_value(value)) from None

    def producer(self, value: int | Value | None) -> Op:
        return self.store.ops[self.store.links.producer[_id(value)]]

    def readers(self, value: int | Value | None) -> list[Op]:
        """Each op that reads the value, once. Output ops count."""
        ops = self.store.ops
        return [ops[op] for op in sorted(self.store.links.readers.get(_id(value), ()))]

    def is_used(self, value: int | Value | None) -> bool:
        return bool(self.store.links.readers.get(_id(value)))

    def constant(self, value: int | Value | None) -> Tensor | None:
        """The value's data, if no caller can change it."""
        if value is None:
            return None
        origin = self.origin(value)
        return origin.attrs["value"] if origin.is_a(CONSTANT) else None

    def fact(self, op: Op, kind: type[Fact]) -> Fact | None:
        fields = self.store.facts.get((op.id, kind.__name__))
        if fields is None:
            return None
        # Neighbours mostly share one record, and making a frozen dataclass is slow.
        last = self._last_fact
        if last is None or last[0] is not fields or type(last[1]) is not kind:
            last = self._last_fact = fields, kind(**fields)
        return cast(Fact, last[1])

    def opset(self, domain: str = "") -> int | None:
        return dict(self.model.opsets).get(domain)

    def __contains__(self, op: Op | int) -> bool:
        return (op if isinstance(op, int) else op.id) in self.store.ops

    def __repr__(self) -> str:
        count = sum(op.computes for op in self.store.ops.values())
        return f"<Graph {self.source.name!r}: {count} ops>"

    # The rest, with `source` and `store`, is for graphscope's own packages. It is not promised.

    @property
    def model(self) -> Model:
        """What holds for the whole file: its opsets, IR version and properties."""
        model: Model = self.store.tables["model"][ROOT]
        return model

    def origin(self, value: int | Value) -> Op:
        """The op that makes a value, looking out of bodies through their captures."""
        op = self.producer(value)
        while op.is_a(INPUT) and "capture" in op.attrs:
            op = self.producer(self.owner(op.body).captured[op.attrs["capture"]])
        return op

    def is_overridable(self, value: int | Value) -> bool:
        """Whether it is an initializer that a caller may replace, and so no constant."""
        origin = self.origin(value)
        return origin.is_a(INPUT) and "default" in origin.attrs

    def owner(self, body: int) -> Op:
        """The If, Loop or Scan that a body belongs to."""
        return self.op(self.store.links.owner[body])

    def outermost(self, op: Op) -> Op:
        """The op of the root body that it runs as part of."""
        while op.body != ROOT:
            op = self.owner(op.body)
        return op

    def members(self, body: int) -> list[Op]:
        """The ops of a body, with its inputs, outputs and constants, in no particular order."""
        ops = self.store.ops
        return [ops[op] for op in self.store.links.members.get(body, ())]

    def _boundary(self, body: int, kind: str) -> list[Op]:
        found = [op for op in self.members(body) if op.is_a(kind)]
        return sorted(found, key=lambda op: (op.rank, op.id))

    def nodes(self, body: int = ROOT) -> list[Op]:
        """A body's `members` in topological order. Do not modify the list."""
        if body not in self.store.orders:
            ops, producer = self.store.ops, self.store.links.producer
            sources = {
                op.id: [producer[value] for value in op.inputs if value is not None]
                for op in self.members(body)
            }
            try:
                order = topological(sources, lambda op: (ops[op].computes, ops[op].rank))
            except CycleError as error:
                names = [ops[op].name for op in error.cycle]
                shown = names if len(names) <= 8 else [*names[:6], "...", names[-1]]
                path = " → ".join([*shown, names[0]])
                raise InvariantError(f"the graph has a cycle: {path}") from None
            self.store.orders[body] = [ops[op] for op in order]
        return self.store.orders[body]

    def all_nodes(self, body: int = ROOT) -> Iterator[Op]:
        """A body's ops, each followed by the ops of its own bodies."""
        stack = [iter(self.nodes(body))]
        while stack:
            for op in stack[-1]:
                yield op
                if op.bodies:
                    stack += [iter(self.nodes(inner)) for _, inner in reversed(op.bodies)]
                    break
            else:
                stack.pop()

    def copy(self) -> Graph:
        return Graph(self.source, self.store.copy())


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
