"""The graph: tables of records, and the queries that passes and views ask of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

from graphscope.base.display import Displayed
from graphscope.base.errors import GraphscopeError, InvariantError, did_you_mean
from graphscope.ir.order import CycleError, topological_sort
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, OWN_DOMAIN, ROOT, Model, Op, Value
from graphscope.ir.store import GraphStore
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Type

Fact = TypeVar("Fact")


@dataclass(frozen=True)
class Source:
    """Where a graph came from."""

    name: str
    sha256: str | None = None
    files: tuple[Path, ...] = ()  # the model and its weights files, which we never overwrite


class Graph(Displayed):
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
        """The kind of each computing op, in the order of `ops`."""
        return [op.kind for op in self.ops()]

    def inputs(self, body: int = ROOT) -> list[Op]:
        """The Input ops, overridable initializers among them."""
        return self._io_ops(body, INPUT)

    def outputs(self, body: int = ROOT) -> list[Op]:
        """The Output ops, in their declared order."""
        return self._io_ops(body, OUTPUT)

    def op(self, which: int | str) -> Op:
        """The op with this id or name."""
        ops = self.store.ops
        if isinstance(which, int):
            return ops[which]
        named = [op for op in ops.values() if op.name == which]
        if not named:
            hint = did_you_mean(which, (op.name for op in self.ops()))
            raise GraphscopeError(f"{self.source.name} has no op named {which!r}: {hint}")
        return min(named, key=lambda op: (not op.computes, op.id))

    def value(self, value: int | Value | None) -> Value:
        """The present record of a value. Raises InvariantError if the graph has no such value."""
        try:
            return self.store.values[value if type(value) is int else _value_id(value)]
        except (KeyError, TypeError):
            raise InvariantError(_invalid_value_message(value)) from None

    def producer(self, value: int | Value | None) -> Op:
        """The op that has this value among its outputs."""
        store = self.store
        return store.ops[store.links.producer[value if type(value) is int else _value_id(value)]]

    def readers(self, value: int | Value | None) -> list[Op]:
        """Each op that reads the value, once. Output ops count."""
        ops = self.store.ops
        return [ops[op] for op in sorted(self.store.links.readers.get(_value_id(value), ()))]

    def is_used(self, value: int | Value | None) -> bool:
        """Whether any op reads the value. Output ops count."""
        return bool(self.store.links.readers.get(_value_id(value)))

    def constant(self, value: int | Value | None) -> Tensor | None:
        """The value's data if it is a constant, or else None. An overridable initializer is not."""
        if value is None:
            return None
        origin = self.producer(value)
        if origin.domain != OWN_DOMAIN:  # the usual case, in the hottest query
            return None
        origin = self.origin(value)
        return origin.attrs["value"] if origin.is_a(CONSTANT) else None

    def fact(self, op: Op, kind: type[Fact]) -> Fact | None:
        """The fact of this class that is attached to the op, or None."""
        fields = self.store.facts.get((op.id, kind.__name__))
        if fields is None:
            return None
        # Neighbours mostly share one record, and making a frozen dataclass is slow.
        last = self._last_fact
        if last is None or last[0] is not fields or type(last[1]) is not kind:
            last = self._last_fact = fields, kind(**fields)
        return cast(Fact, last[1])

    def opset(self, domain: str = "") -> int | None:
        """The opset version that the model imports for a domain, or None."""
        for name, version in self.model.opsets:
            if name == domain:
                return version
        return None

    def __contains__(self, op: Op | int) -> bool:
        return (op if isinstance(op, int) else op.id) in self.store.ops

    def __repr__(self) -> str:
        count = sum(op.computes for op in self.store.ops.values())
        return f"<Graph {self.source.name!r}: {count} ops>"

    # The rest, with `source` and `store`, is for graphscope's own packages. It is not promised.

    @property
    def model(self) -> Model:
        """The model's opsets, IR version and properties."""
        model: Model = self.store.tables["model"][ROOT]
        return model

    def origin(self, value: int | Value) -> Op:
        """The op that produces a value, following a body's captures out to the enclosing graph."""
        op = self.producer(value)
        while op.is_a(INPUT) and "capture" in op.attrs:
            op = self.producer(self.owner(op.body).captured[op.attrs["capture"]])
        return op

    def outer_value(self, value: int | None) -> int | None:
        """The outer value that a body's captured input stands for. Any other value is itself."""
        while value and (op := self.producer(value)).is_a(INPUT) and "capture" in op.attrs:
            value = self.owner(op.body).captured[op.attrs["capture"]]
        return value

    def producers(self, op: Op) -> list[Op]:
        """The producer of each of an op's inputs that is not omitted."""
        return [self.producer(value) for value in op.inputs if value is not None]

    def consumers(self, op: Op) -> list[Op]:
        """The `readers` of each of an op's outputs in turn, so one op may be listed twice."""
        return [reader for value in op.outputs for reader in self.readers(value)]

    def types(self, values: Iterable[int | None]) -> list[Type]:
        """The type of each value, which is unknown for an omitted one."""
        return [Type() if value is None else self.value(value).type for value in values]

    def required_inputs(self) -> list[Op]:
        """The model's inputs that have no default."""
        return [op for op in self.inputs() if "default" not in op.attrs]

    def tensors(self) -> Iterator[Tensor]:
        """Every tensor that an op holds: constants, defaults and attributes."""
        attrs = (value for op in self.store.ops.values() for value in op.attrs.values())
        return (value for value in attrs if isinstance(value, Tensor))

    def is_overridable(self, value: int | Value) -> bool:
        """Whether it is an initializer that a caller may replace, and so no constant."""
        origin = self.origin(value)
        return origin.is_a(INPUT) and "default" in origin.attrs

    def owner(self, body: int) -> Op:
        """The If, Loop or Scan that a body belongs to."""
        return self.op(self.store.links.owner[body])

    def outermost(self, op: Op) -> Op:
        """The op of the root body that contains `op`, or `op` itself if it is in the root."""
        while op.body != ROOT:
            op = self.owner(op.body)
        return op

    def members(self, body: int) -> list[Op]:
        """The ops of a body, with its inputs, outputs and constants, in no particular order."""
        ops = self.store.ops
        return [ops[op] for op in self.store.links.members.get(body, ())]

    def _io_ops(self, body: int, kind: str) -> list[Op]:
        """A body's Input or Output ops, as `kind` says, in their declared order."""
        found = [op for op in self.members(body) if op.is_a(kind)]
        return sorted(found, key=lambda op: (op.rank, op.id))

    def nodes(self, body: int = ROOT) -> list[Op]:
        """All ops of a body, with inputs, outputs and constants, in topological order.

        The list is cached: do not modify it.
        """
        if body not in self.store.orders:
            ops, producer = self.store.ops, self.store.links.producer
            sources = {
                op.id: [producer[value] for value in op.inputs if value is not None]
                for op in self.members(body)
            }
            try:
                order = topological_sort(sources, lambda op: (ops[op].computes, ops[op].rank))
            except CycleError as error:
                names = [ops[op].name for op in error.cycle]
                shown = names if len(names) <= 8 else [*names[:6], "...", names[-1]]
                path = " → ".join([*shown, names[0]])
                raise InvariantError(f"the graph has a cycle: {path}") from None
            self.store.orders[body] = [ops[op] for op in order]
        return self.store.orders[body]

    def all_nodes(self, body: int = ROOT) -> Iterator[Op]:
        """The `nodes` of a body, each followed by those of its own bodies, at any depth."""
        stack = [iter(self.nodes(body))]
        while stack:
            for op in stack[-1]:
                yield op
                if op.bodies:
                    stack += [iter(self.nodes(inner)) for _, inner in reversed(op.bodies)]
                    break
            else:
                stack.pop()

    def nested_nodes(self, op: Op) -> list[Op]:
        """The nodes of an op's bodies, at any depth."""
        return [each for _, body in op.bodies for each in self.all_nodes(body)]

    def copy(self) -> Graph:
        """An independent graph that shares the frozen records."""
        return Graph(self.source, self.store.copy())


def require_graph(graph: object, caller: str) -> None:
    """Raise an error that names the API function `caller`, unless `graph` is a Graph."""
    if not isinstance(graph, Graph):
        hint = "pass its .graph" if type(graph).__name__ == "Program" else "get one from load"
        raise GraphscopeError(f"{caller} takes a Graph, not a {type(graph).__name__}; {hint}.")


def _value_id(value: int | Value | None) -> int:
    if value is None:
        return -1  # an omitted operand: nobody writes or reads it
    return value.id if isinstance(value, Value) else value


def _invalid_value_message(given: object) -> str:
    """The error text for a removed value, or for something else passed as a value."""
    if isinstance(given, int | Value):
        return "a value was used after its op was removed; replace it first, then remove the op"
    hints = {Op: "op.outputs[0]", str: 'm["name"]', float: "b.const(array)", list: "*operands"}
    hint = f"; write {hints[type(given)]}" if type(given) in hints else ""
    return f"a Value or its id is wanted, not {type(given).__name__}{hint}"
