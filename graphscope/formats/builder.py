"""The base of every reader: it hands out ids and writes records into a new Graph."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable
from types import MappingProxyType
from typing import Any

from graphscope.base.errors import GraphscopeError, GraphscopeWarning
from graphscope.ir.facts import fact_fields
from graphscope.ir.graph import Graph, Source
from graphscope.ir.records import ROOT, Body, Op, Value
from graphscope.ir.types import Type

Ids = Iterable[int | None]  # of values; None is an omitted input or output


class GraphBuilder:
    """Builds the Graph of a model file. It writes to the store directly, so no step is recorded."""

    def __init__(self, source: Source) -> None:
        self.graph = Graph(source)
        self.where = str(source.files[0] if source.files else source.name)  # starts each message
        self.graph.store.write("body", ROOT, Body(ROOT, source.name))
        self.ids = itertools.count(ROOT + 1)

    def error(self, clause: str) -> GraphscopeError:
        """Return an error, for the caller to raise, that names the model file."""
        return GraphscopeError(f"{self.where}: {clause}.")

    def warn(self, clause: str) -> None:
        """Issue a warning that names the model file."""
        warnings.warn(f"{self.where}: {clause}.", GraphscopeWarning, stacklevel=1)

    def write_value(self, value: Value) -> Value:
        """Store a new or changed value under its id, and return it."""
        self.graph.store.write("value", value.id, value)
        return value

    def write_new_value(self, name: str, type_: Type) -> Value:
        """Store a value with a fresh id, and return it."""
        return self.write_value(Value(next(self.ids), name, *type_))

    def write_op(
        self, name: str, kind: str, domain: str, inputs: Ids, outputs: Ids, attrs: Any, **more: Any
    ) -> Op:
        """Store a new op, ranked after all earlier ones. `more` holds further fields of Op."""
        key, frozen = next(self.ids), MappingProxyType(attrs)
        op = Op(key, name, kind, domain, tuple(inputs), tuple(outputs), frozen, rank=key, **more)
        self.graph.store.write("op", key, op)
        return op

    def write_fact(self, op: Op, fact: object) -> None:
        """Attach a fact, which is a dataclass instance, to an op."""
        self.graph.store.write("fact", (op.id, type(fact).__name__), fact_fields(fact))
