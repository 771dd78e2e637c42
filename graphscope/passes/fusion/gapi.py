"""OpenCV G-API's loop, literally: first candidate, merge, cycle test, roll back, ban, start again.

Which merge it tries next depends on the order of every list in its graph of islands and slots, and
even a rollback changes those orders. So the lists are kept here just as G-API keeps them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from graphscope.ir.records import CONSTANT, Op
from graphscope.passes.fusion.merger import Cluster, Merger, Wire

T = TypeVar("T")


@dataclass(eq=False, slots=True)
class _Vertex:
    """An island if it has a cluster, and otherwise the slot of a value."""

    cluster: Cluster | None = None
    value: int = -1
    ins: list[_Edge] = field(default_factory=list)
    outs: list[_Edge] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class _Edge:
    source: _Vertex
    target: _Vertex
    op: Op  # that reads or writes the slot


def fuse_as_gapi(
    merger: Merger, slot_order: Sequence[int] | None = None, op_order: Sequence[Op] | None = None
) -> None:
    """G-API takes its ops from a hash set of addresses, so its result varies. We take the order
    that the set most often has: the reverse of the walk up from the outputs."""
    ops = [op for op, _ in merger.assigned]
    clusters = {op.id: merger.add(number)[0] for number, op in enumerate(ops, start=1)}
    loop = _Loop(merger)
    slots = {value: _Vertex(value=value) for value in slot_order or _slot_order(merger)}
    loop.vertices += slots.values()
    for op in op_order or reversed(_walk_up(merger)):
        island = _Vertex(clusters[op.id])
        loop.vertices.append(island)
        for value in op.inputs:
            if value in slots:
                _link(slots[value], island, op)
        for value in op.outputs:
            if value in slots:
                _link(island, slots[value], op)
    sweep = 1
    while loop.sweep(sweep):
        sweep += 1


def _walk_up(merger: Merger) -> list[Op]:
    """The ops as a walk up from the outputs first meets them, then any that it does not."""
    graph, noted = merger.graph, {}
    stack = [output.inputs[0] for output in graph.outputs()]
    while stack:
        if (value := stack.pop()) is not None and (op := graph.producer(value)).id not in noted:
            noted[op.id] = op
            stack += op.inputs
    return [op for op in (noted | {op.id: op for op, _ in merger.assigned}).values() if op.computes]


def _slot_order(merger: Merger) -> list[int]:
    """Values as those ops read them, then the unread ones. Constants have no slots."""
    ops = _walk_up(merger)
    values = dict.fromkeys(
        [*(v for op in ops for v in op.inputs), *(v for op in ops for v in op.outputs)]
    )
    return [v for v in values if v is not None and not merger.graph.producer(v).is_a(CONSTANT)]


class _Loop:
    def __init__(self, merger: Merger) -> None:
        self.merger = merger
        self.vertices: list[_Vertex] = []
        self.outputs = {output.inputs[0] for output in merger.graph.outputs()}
        # Every merge makes a new vertex, so a ban lapses when either side grows.
        self.banned: set[tuple[_Vertex, _Vertex]] = set()
        self.edits: list[tuple[_Edge, bool]] = []  # of the merge in hand, and whether each added

    def sweep(self, number: int) -> bool:
        """True as soon as one merge is made."""
        for island in self.sorted_islands():
            for producer, consumer, wire in self.candidates(island):
                assert producer.cluster is not None and consumer.cluster is not None
                pair = producer.cluster, consumer.cluster
                objection = self.merger.objection(*pair)
                if objection is not None:  # not a candidate after all, so look further
                    self.merger.attempt(*pair, wire, objection, sweep=number)
                    self.banned.add((producer, consumer))
                    continue
                merged, dropped = self.merge(producer, consumer)
                if self.merger.attempt(*pair, wire, None, sweep=number) is None:
                    merged.cluster = producer.cluster.live()
                    for vertex in (*dropped, producer, consumer):
                        _remove(self.vertices, vertex)
                    return True
                self.roll_back(merged)
                self.banned.add((producer, consumer))
                break  # to the next island, which is why it can stop short
        return False

    def sorted_islands(self) -> list[_Vertex]:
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

    def candidates(self, island: _Vertex) -> Iterator[tuple[_Vertex, _Vertex, Wire]]:
        upstream = ((write, read) for read in island.ins for write in read.source.ins)
        downstream = ((write, read) for write in island.outs for read in write.target.outs)
        for wires in (upstream, downstream):
            for write, read in wires:
                producer, consumer = write.source, read.target
                assert producer.cluster is not None and consumer.cluster is not None
                if producer.cluster.can_join(consumer.cluster):
                    if (producer, consumer) not in self.banned:
                        yield producer, consumer, Wire(write.target.value, write.op, read.op)

    def merge(self, producer: _Vertex, consumer: _Vertex) -> tuple[_Vertex, list[_Vertex]]:
        """Gives the new island, and the slots that nothing needs any more."""
        merged, self.edits = _Vertex(), []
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

    def move_ins(self, island: _Vertex, merged: _Vertex) -> None:
        for edge in list(island.ins):
            self.link(edge.source, merged, edge.op)
            self.unlink(edge)

    def move_outs(self, island: _Vertex, merged: _Vertex) -> None:
        for edge in list(island.outs):
            self.link(merged, edge.target, edge.op)
            self.unlink(edge)

    def link(self, source: _Vertex, target: _Vertex, op: Op) -> None:
        self.edits.append((_link(source, target, op), True))

    def unlink(self, edge: _Edge) -> None:
        _unlink(edge)
        self.edits.append((edge, False))

    def roll_back(self, merged: _Vertex) -> None:
        """A restored edge goes to the end of its lists, not back to its old place."""
        for edge, added in reversed(self.edits):
            if added:
                _unlink(edge)
            else:
                _link(edge.source, edge.target, edge.op)
        _remove(self.vertices, merged)


def _link(source: _Vertex, target: _Vertex, op: Op) -> _Edge:
    edge = _Edge(source, target, op)
    source.outs.append(edge)
    target.ins.append(edge)
    return edge


def _unlink(edge: _Edge) -> None:
    _remove(edge.source.outs, edge)
    _remove(edge.target.ins, edge)


def _remove(items: list[T], item: T) -> None:
    """The last item fills the hole."""
    items[items.index(item)] = items[-1]
    items.pop()
