"""OpenCV G-API's loop, literally: first candidate, merge, cycle test, roll back, ban, start again.

Which merge it tries next depends on the order of every list in its graph of islands and slots, and
even a rollback changes those orders. So the lists are kept here just as G-API keeps them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from graphscope.ir.records import CONSTANT, Op
from graphscope.passes.fusion.merger import FusionIsland, MergeEdge, Merger

T = TypeVar("T")


@dataclass(eq=False, slots=True)
class _GapiNode:
    """A node of G-API's graph: an island if `cluster` is set, or else a value's data slot."""

    cluster: FusionIsland | None = None
    value: int = -1
    ins: list[_GapiEdge] = field(default_factory=list)
    outs: list[_GapiEdge] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class _GapiEdge:
    """An edge of G-API's graph, between an island and a data slot."""

    source: _GapiNode
    target: _GapiNode
    op: Op  # that reads or writes the slot


def fuse_as_gapi(
    merger: Merger, slot_order: Sequence[int] | None = None, op_order: Sequence[Op] | None = None
) -> None:
    """Merge islands in the order that G-API's fusion would.

    G-API takes its ops from a hash set of addresses, so its result varies. By default we take the
    order that the set most often has: the reverse of the walk up from the outputs.
    """
    ops = [op for op, _ in merger.assigned]
    clusters = {op.id: merger.add(number)[0] for number, op in enumerate(ops, start=1)}
    loop = _GapiFusion(merger)
    slots = {value: _GapiNode(value=value) for value in slot_order or default_slot_order(merger)}
    loop.vertices += slots.values()
    for op in op_order or reversed(_ops_from_outputs(merger)):
        island = _GapiNode(clusters[op.id])
        loop.vertices.append(island)
        for value in op.inputs:
            if value in slots:
                _link(slots[value], island, op)
        for value in op.outputs:
            if value in slots:
                _link(island, slots[value], op)
    merger.sweep = 1
    while loop.sweep():
        merger.sweep += 1


def _ops_from_outputs(merger: Merger) -> list[Op]:
    """Return the ops as a depth-first walk from the outputs meets them, then the unreached."""
    graph, visited = merger.graph, {}
    stack = [output.inputs[0] for output in graph.outputs()]
    while stack:
        if (value := stack.pop()) is not None and (op := graph.producer(value)).id not in visited:
            visited[op.id] = op
            stack += op.inputs
    return [
        op for op in (visited | {op.id: op for op, _ in merger.assigned}).values() if op.computes
    ]


def default_slot_order(merger: Merger) -> list[int]:
    """Return the values in the order of G-API's data slots. Constants have none.

    That is the order in which the walk from the outputs reads them, and then the unread ones.
    """
    ops = _ops_from_outputs(merger)
    read = [v for op in ops for v in op.inputs]
    values = dict.fromkeys(read + [v for op in ops for v in op.outputs])
    return [v for v in values if v is not None and not merger.graph.producer(v).is_a(CONSTANT)]


class _GapiFusion:
    """G-API's graph of islands and data slots, and its fusion loop."""

    def __init__(self, merger: Merger) -> None:
        self.merger = merger
        self.vertices: list[_GapiNode] = []
        self.outputs = {output.inputs[0] for output in merger.graph.outputs()}
        # Every merge makes a new vertex, so a ban lapses when either side grows.
        self.banned: set[tuple[_GapiNode, _GapiNode]] = set()
        self.edits: list[tuple[_GapiEdge, bool]] = []  # (edge, added?), to roll a merge back

    def sweep(self) -> bool:
        """Try merges in topological order until one is made, and return whether one was."""
        for island in self.sorted_islands():
            for producer, consumer, via in self.candidates(island):
                assert producer.cluster is not None and consumer.cluster is not None
                pair = producer.cluster, consumer.cluster
                objection = self.merger.objection(*pair)
                if objection is not None:  # not a candidate after all, so look further
                    self.merger.attempt(*pair, via, objection)
                    self.banned.add((producer, consumer))
                    continue
                merged, dropped = self.merge(producer, consumer)
                if self.merger.attempt(*pair, via, None) is None:
                    merged.cluster = producer.cluster.live()
                    for vertex in (*dropped, producer, consumer):
                        _swap_remove(self.vertices, vertex)
                    return True
                self.roll_back(merged)
                self.banned.add((producer, consumer))
                break  # to the next island, which is why it can stop short
        return False

    def sorted_islands(self) -> list[_GapiNode]:
        """Return the islands in the topological order that G-API's depth-first sort gives."""
        order, seen = [], set()
        for start in self.vertices:
            if start in seen:
                continue
            seen.add(start)
            stack = [(start, iter(start.ins))]
            while stack:
                vertex, edges = stack[-1]
                for edge in edges:
                    if edge.source not in seen:
                        seen.add(edge.source)
                        stack.append((edge.source, iter(edge.source.ins)))
                        break
                else:
                    stack.pop()
                    if vertex.cluster is not None:
                        order.append(vertex)
        return order

    def candidates(self, island: _GapiNode) -> Iterator[tuple[_GapiNode, _GapiNode, MergeEdge]]:
        """Yield the (producer, consumer, edge) merges to try for an island, upstream ones first."""
        upstream = ((write, read) for read in island.ins for write in read.source.ins)
        downstream = ((write, read) for write in island.outs for read in write.target.outs)
        for edges in (upstream, downstream):
            for write, read in edges:
                producer, consumer = write.source, read.target
                assert producer.cluster is not None and consumer.cluster is not None
                if producer.cluster.can_join(consumer.cluster):
                    if (producer, consumer) not in self.banned:
                        yield producer, consumer, MergeEdge(write.target.value, write.op, read.op)

    def merge(self, producer: _GapiNode, consumer: _GapiNode) -> tuple[_GapiNode, list[_GapiNode]]:
        """Rewire two islands into a new node; return it and the slots now internal to it."""
        merged, self.edits = _GapiNode(), []
        self.vertices.append(merged)
        read = dict.fromkeys(edge.source for edge in consumer.ins)
        inner = [slot for slot in read if slot.ins and slot.ins[0].source is producer]
        dropped = [
            slot
            for slot in inner
            if slot.value not in self.outputs and all(e.target is consumer for e in slot.outs)
        ]
        self.move_ins(producer, merged)
        self.move_outs(consumer, merged)
        for slot in dropped:
            for edge in (*slot.ins, *slot.outs):
                self.unlink(edge)
        for slot in (slot for slot in inner if slot.ins):
            (write,) = slot.ins
            for edge in (write, *(edge for edge in slot.outs if edge.target is consumer)):
                self.unlink(edge)
            self.link(merged, slot, write.op)
        self.move_outs(producer, merged)
        self.move_ins(consumer, merged)
        return merged, dropped

    def move_ins(self, island: _GapiNode, merged: _GapiNode) -> None:
        """Move an island's incoming edges to the merged node."""
        for edge in list(island.ins):
            self.link(edge.source, merged, edge.op)
            self.unlink(edge)

    def move_outs(self, island: _GapiNode, merged: _GapiNode) -> None:
        """Move an island's outgoing edges to the merged node."""
        for edge in list(island.outs):
            self.link(merged, edge.target, edge.op)
            self.unlink(edge)

    def link(self, source: _GapiNode, target: _GapiNode, op: Op) -> None:
        """Add an edge, and log it for `roll_back`."""
        self.edits.append((_link(source, target, op), True))

    def unlink(self, edge: _GapiEdge) -> None:
        """Remove an edge, and log it for `roll_back`."""
        _unlink(edge)
        self.edits.append((edge, False))

    def roll_back(self, merged: _GapiNode) -> None:
        """Undo the latest `merge`.

        A restored edge goes to the end of its lists, not back to its old place.
        """
        for edge, added in reversed(self.edits):
            if added:
                _unlink(edge)
            else:
                _link(edge.source, edge.target, edge.op)
        _swap_remove(self.vertices, merged)


def _link(source: _GapiNode, target: _GapiNode, op: Op) -> _GapiEdge:
    """Add an edge at the end of both its nodes' lists."""
    edge = _GapiEdge(source, target, op)
    source.outs.append(edge)
    target.ins.append(edge)
    return edge


def _unlink(edge: _GapiEdge) -> None:
    """Remove an edge from both its nodes' lists."""
    _swap_remove(edge.source.outs, edge)
    _swap_remove(edge.target.ins, edge)


def _swap_remove(items: list[T], item: T) -> None:
    """Remove an item from a list by moving the last item into its place, as G-API does."""
    items[items.index(item)] = items[-1]
    items.pop()
