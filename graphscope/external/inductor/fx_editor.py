"""Edits a graph by the names of FX nodes, and collects the changes of each step."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from types import MappingProxyType

from graphscope.base.errors import WeightsError
from graphscope.external.inductor.events import Node
from graphscope.ir.facts import SourceModule, fact_fields, to_plain_data
from graphscope.ir.graph import Graph, Source
from graphscope.ir.records import (
    CONSTANT,
    INPUT,
    OUTPUT,
    OWN_DOMAIN,
    ROOT,
    Body,
    Change,
    Key,
    Model,
    Op,
    Record,
    Value,
)
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, Dim, Type, numpy_dtype, static_shape
from graphscope.ops.dialects import FX_DOMAIN


class FxEditor:
    """A graph in the making. `names` gives the op of each node."""

    def __init__(self, source: Source) -> None:
        self.graph, self.ids = Graph(source), itertools.count(ROOT + 1)
        self.names: dict[str, int] = {}
        self._changes: dict[tuple[str, Key], Change] = {}
        self.write("model", ROOT, Model(((FX_DOMAIN, 1),), 0))
        self.write("body", ROOT, Body(ROOT, source.name))

    def op(self, name: str) -> Op:
        return self.graph.op(self.names[name])

    def put(self, node: Node, rank: int | None = None) -> Op:
        """Add a node's op, or change the one that it has."""
        types = [_type(*each) for each in node.types] or [Type()] * (node.kind != OUTPUT)
        inputs = tuple(
            self.result(name, port) for name, port in node.operands if name in self.names
        )
        attrs = to_plain_data(node.attributes)
        if node.name in self.names:
            op = replace(self.op(node.name), inputs=inputs)
            op = replace(op, kind=node.kind, attrs=attrs) if op.computes else op
        else:
            kind, key = node.kind, next(self.ids)
            if kind == CONSTANT:
                data = self._absent_data(types[0])
                kind, attrs = (
                    (CONSTANT, MappingProxyType({"value": data})) if data else (INPUT, attrs)
                )
            domain = OWN_DOMAIN if kind in (INPUT, CONSTANT, OUTPUT) else FX_DOMAIN
            op = Op(key, node.label or node.name, kind, domain, inputs, (), attrs, rank=rank or key)
            self.names[node.name] = key
            if source := node.source:
                self.write_fact(op, source)
        for port in range(len(op.outputs), len(types)):
            value = Value(next(self.ids), f"{op.name}:{port}" if port else op.name, *types[port])
            self.write("value", value.id, value)
            op = replace(op, outputs=(*op.outputs, value.id))
        self.write("op", op.id, op)
        return op

    def result(self, name: str, port: int) -> int | None:
        """The value of one of a node's results."""
        outputs = self.op(name).outputs
        return outputs[min(port, len(outputs) - 1)]

    def remove(self, op: Op, stand_ins: Sequence[int | None] = ()) -> None:
        """Remove an op. Any readers of its results read `stand_ins`, or else lose the operand."""
        op = self.graph.op(op.id)
        for port, value in enumerate(op.outputs):
            new = stand_ins[min(port, len(stand_ins) - 1)] if stand_ins else None
            for reader in self.graph.readers(value):
                inputs = (new if each == value else each for each in reader.inputs)
                self.write("op", reader.id, replace(reader, inputs=tuple(filter(None, inputs))))
            self.write("value", value or 0, None)
        self.write("fact", (op.id, SourceModule.__name__), None)
        self.write("op", op.id, None)

    def write_fact(self, op: Op, fact: object) -> None:
        self.write("fact", (op.id, type(fact).__name__), fact_fields(fact))

    def write(self, table: str, key: Key, record: Record | None) -> None:
        change = self.graph.store.write(table, key, record)
        self._changes[table, key] = change._replace(
            before=self._changes.get((table, key), change).before
        )

    def take_changes(self) -> tuple[Change, ...]:
        """The changes since this was last called."""
        changes, self._changes = self._changes.values(), {}
        return tuple(each for each in changes if each.before is not each.after)

    def ids_of(self, names: Iterable[str]) -> tuple[int, ...]:
        """The ops of those of the nodes that are in the graph."""
        return tuple(self.names[name] for name in names if name in self.names)

    def _absent_data(self, type_: Type) -> Tensor | None:
        """A weight that has its type and no data, or None if the type is not static."""

        def load() -> Array:
            raise WeightsError(f"{self.graph.source.name}: a script's weights are not recorded.")

        shape = static_shape(type_.shape)
        return Tensor(type_.dtype, shape, load) if type_.dtype and shape is not None else None


def _type(dtype: str | None, shape: Sequence[Dim] | None) -> Type:
    """A node's type, with no dtype if it is one that only torch has."""
    try:
        dtype = dtype and numpy_dtype(dtype).name
    except AttributeError:
        dtype = None
    return Type(dtype, None if shape is None else tuple(shape))
