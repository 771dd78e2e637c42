"""Signatures by which the ops of two graphs can be compared.

A graph becomes one flat list of ops, bodies included. Constants and captures are looked through, so
a weight counts by its data, as a part of the op that reads it.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any

from graphscope.base.errors import WeightsError
from graphscope.formats.postorder import postorder
from graphscope.ir.graph import Graph
from graphscope.ir.records import CONSTANT, INPUT, NO_ATTRS, ROOT, Op
from graphscope.ir.tensor import Tensor, attribute_key
from graphscope.ops.schema import effective_attribute

Signatures = dict[int, int]  # by op id; equal, across the two graphs, for ops that are alike


def data_key(value: object) -> Hashable:
    """A hashable key of an attribute or a tensor; of its type alone, if its data is unreadable."""
    try:
        return attribute_key(value, True)
    except WeightsError:
        return attribute_key(value, False)


def explicit_attributes(graph: Graph, op: Op) -> dict[str, Any]:
    """An op's attributes, without those that only spell out a default, as some exporters do."""
    if not op.computes:
        return {name: value for name, value in op.attrs.items() if name == "default"}
    if not op.attrs:
        return {}
    bare, found = replace(op, attrs=NO_ATTRS), {}
    for name, value in sorted(op.attrs.items()):
        default = None if op.domain else effective_attribute(graph, bare, name)
        repeats = isinstance(value, tuple) and isinstance(default, int) and set(value) == {default}
        if not repeats and repr(value) != repr(default):
            found[name] = value
    return found


class OpSignatures:
    """A graph's edges, and several signatures for each of its ops.

    `by_kind`, `with_attrs` and `with_weights` tell ops apart ever more finely. `upstream` and
    `downstream` add all of an op's ancestors or descendants. Two graphs' signatures can be compared
    if they share `numbers`.
    """

    def __init__(self, graph: Graph, numbers: dict[Hashable, int]) -> None:
        self.graph, self._numbers = graph, numbers
        nodes = (op for op in graph.all_nodes() if not op.is_a(CONSTANT))
        self.ops = {op.id: op for op in nodes if op.computes or "capture" not in op.attrs}
        self.operands: dict[int, list[int | None]] = {}
        self.edges: dict[int, list[tuple[int, int]]] = {}  # position and value; no constants
        self.producers: dict[int, list[tuple[int, int]]] = {}  # position and op
        self.readers: dict[int, list[tuple[int, int]]] = {key: [] for key in self.ops}
        self.body_io: dict[int, list[int]] = {}  # the inputs and outputs of an op's bodies
        self.by_kind: Signatures = {}
        self.with_attrs: Signatures = {}
        self.with_weights: Signatures = {}
        for op in self.ops.values():
            self._add_op(op)

    # Ops that keep their names can be paired without these three.

    @cached_property
    def upstream(self) -> Signatures:
        found: Signatures = {}
        for key in self._sorted:
            found[key] = hash((self.with_weights[key], *[found[each] for each in self._needs[key]]))
        return found

    @cached_property
    def downstream(self) -> Signatures:
        found: Signatures = {}
        for key in reversed(self._sorted):
            readers = sorted([(n, found[reader]) for n, reader in self.readers[key]])
            found[key] = hash((self.with_weights[key], *readers))
        return found

    @cached_property
    def order(self) -> list[int]:
        """The ops in an order that depends neither on their names nor on the file's."""
        unused = sorted(
            (k for k in self._sorted if not self.readers[k]), key=self.upstream.__getitem__
        )
        return [*postorder(self._needs, [op.id for op in self.graph.outputs()] + unused)]

    @cached_property
    def _needs(self) -> dict[int, list[int]]:
        return {key: [op for _, op in self.producers[key]] + self.body_io[key] for key in self.ops}

    @cached_property
    def _sorted(self) -> list[int]:
        return [*postorder(self._needs)]

    def _add_op(self, op: Op) -> None:
        """Record an op's edges, and the signatures that depend on that op alone."""
        graph, key = self.graph, op.id
        operands: list[int | None] = list(op.operands)
        if op.body != ROOT:
            operands = [graph.outer_value(value) for value in operands]
        while operands and operands[-1] is None:
            operands.pop()
        weights, edges, producers = [], [], []
        for position, value in enumerate(operands):
            if value is None:
                continue
            if (source := graph.producer(value)).is_a(CONSTANT):
                weights.append((position, source.attrs["value"]))
            else:
                edges.append((position, value))
                producers.append((position, source.id))
                self.readers[source.id].append((position, key))
        self.operands[key], self.edges[key], self.producers[key] = operands, edges, producers
        self.body_io[key], label, sizes = [], None, []
        for name, body in op.bodies:
            ports = [
                each.id for each in graph.inputs(body) + graph.outputs(body) if each.id in self.ops
            ]
            self.body_io[key] += ports
            sizes.append((name, *(self.ops[port].kind for port in ports)))
        if op.body != ROOT:
            label = next(name for name, body in graph.owner(op.body).bodies if body == op.body)
        self.by_kind[key] = self._intern(op.domain, op.kind, label, *sizes)
        attrs = explicit_attributes(graph, op)
        results = tuple(n for n, value in enumerate(op.outputs) if value is not None)
        is_input = op.is_a(INPUT) and op.body == ROOT and not attrs
        shown = (name if isinstance(v, Tensor) else (name, repr(v)) for name, v in attrs.items())
        declared = graph.value(op.outputs[0]).type if is_input else None
        self.with_attrs[key] = self._intern(self.by_kind[key], results, declared, *shown)
        held = [(name, value) for name, value in attrs.items() if isinstance(value, Tensor)]
        data = ((place, data_key(tensor)) for place, tensor in (*weights, *held))
        self.with_weights[key] = self._intern(self.with_attrs[key], "data", *data)

    def _intern(self, *parts: Hashable) -> int:
        """The number that stands for these parts in both graphs."""
        return self._numbers.setdefault(parts, len(self._numbers))
