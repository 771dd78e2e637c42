"""Signatures by which the ops of two graphs can be compared.

A graph becomes one flat list of ops, bodies included. Constants and captures are looked through, so
a weight counts by its data, as a part of the op that reads it.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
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
        self.upstream: Signatures = {}
        self.downstream: Signatures = {}
        needs = {key: [op for _, op in self.producers[key]] + self.body_io[key] for key in self.ops}
        order = postorder(needs)
        for key in order:
            before = (self.upstream[source] for source in needs[key])
            self.upstream[key] = hash((self.with_weights[key], *before))
        for key in reversed(order):
            readers = sorted((n, self.downstream[reader]) for n, reader in self.readers[key])
            self.downstream[key] = hash((self.with_weights[key], *readers))
        outputs = [op.id for op in graph.outputs()]
        unused = sorted((k for k in order if not self.readers[k]), key=self.upstream.__getitem__)
        self.order = [*postorder(needs, outputs + unused)]  # independent of names and file order

    def _add_op(self, op: Op) -> None:
        """Record an op's edges, and the signatures that depend on that op alone."""
        graph, key = self.graph, op.id
        operands = self.operands[key] = [graph.outer_value(value) for value in op.operands]
        while operands and operands[-1] is None:
            operands.pop()
        weights = [(n, t) for n, value in enumerate(operands) if (t := graph.constant(value))]
        self.edges[key] = [(n, v) for n, v in enumerate(operands) if v and not graph.constant(v)]
        self.producers[key] = [(n, graph.producer(value).id) for n, value in self.edges[key]]
        for position, source in self.producers[key]:
            self.readers[source].append((position, key))
        bodies = [(label, graph.inputs(b), graph.outputs(b)) for label, b in op.bodies]
        ports = [(label, [e.id for e in i + o if e.id in self.ops]) for label, i, o in bodies]
        self.body_io[key] = [port for _, keys in ports for port in keys]
        owner = None if op.body == ROOT else graph.owner(op.body)
        label = owner and next(label for label, body in owner.bodies if body == op.body)
        sizes = [(label, [self.ops[port].kind for port in keys]) for label, keys in ports]
        self.by_kind[key] = self._intern(op.qualified_kind, label, repr(sizes))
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
