"""The island model: islands and the slots between them, derived from the stored merges.

An op that has a backend and is part of no merge is an island of its own, with the op's id. Only
ops of the root body form islands; a body runs wherever its owner does.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from graphscope.base.errors import InvariantError
from graphscope.base.wording import printable
from graphscope.ir.facts import Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.order import CycleError, topological_sort
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, OWN_DOMAIN, ROOT, Island, Op


@dataclass(eq=False)
class LiveIsland:
    """An island of the present graph, with its ops in topological order."""

    id: int
    number: int
    backend: str
    tag: str | None
    ops: list[Op] = field(default_factory=list)

    @property
    def label(self) -> str:
        return island_label(self.number)

    def same_affinity(self, other: LiveIsland) -> bool:
        """Whether both have the same backend and the same user-island tag, as a merge needs."""
        return (self.backend, self.tag) == (other.backend, other.tag)


@dataclass(frozen=True)
class Slot:
    """A value at an island's boundary, with the islands that write and read it.

    Constants have no slot: they go with their readers.
    """

    value: int
    writer: int | None  # an island id; None for a graph input
    readers: tuple[int, ...]  # island ids, one for each operand that reads it
    is_output: bool


def island_label(number: int) -> str:
    """The name that users see for an island, such as `I13`."""
    return f"I{number}"


def backend_of(graph: Graph, op: Op) -> str | None:
    """The name of the backend that an op is assigned to, if any."""
    affinity = graph.fact(op, Affinity)
    return affinity.backend if affinity else None


def declined_reasons(graph: Graph, op: Op) -> tuple[tuple[str, str, str], ...]:
    """Why each preferred backend said no: backend, code and sentence."""
    affinity = graph.fact(op, Affinity)
    return affinity.declined if affinity else ()


def brief_reason(text: str) -> str:
    """Shorten a backend's reason for a picture: `npu has no Div kernel` is `no Div`."""
    if match := re.fullmatch(r"\S+ has (no \S+) kernel", text):
        return printable(match[1])
    return printable(split_reason(text)[0])


def split_reason(text: str) -> tuple[str, str]:
    """Split a refusal's text into our reason, and any quotation of a vendor's that follows it."""
    found = re.fullmatch(r'(?s)(.*?); (\w+: ".*")', text)
    return (found[1], found[2]) if found else (text, "")


class IslandModel:
    """A graph's partition into islands, and the values that pass between them.

    It describes the graph as it stands: make a new one after an edit.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.islands: dict[int, LiveIsland] = {}
        self.island_of: dict[int, LiveIsland] = {}
        merges: dict[int, Island] = graph.store.islands
        roots: dict[int, Island] = {}
        for key in sorted(merges, reverse=True):  # a merge is younger than its parts
            for part in merges[key].parts:
                roots[part] = roots.get(key, merges[key])
        for position, op in enumerate(graph.ops(ROOT), start=1):
            affinity = graph.fact(op, Affinity)
            if affinity is None:
                continue
            root = roots.get(op.id)
            key, number = (root.id, root.number) if root else (op.id, position)
            if key not in self.islands:
                self.islands[key] = LiveIsland(key, number, affinity.backend, affinity.tag)
            self.islands[key].ops.append(op)
            self.island_of[op.id] = self.islands[key]

    @cached_property
    def backends(self) -> dict[str, int]:
        """The backends in use, each with its place in the order in which they were asked."""
        facts = (self.graph.fact(island.ops[0], Affinity) for island in self.islands.values())
        # An op that a later pass placed was declined by nobody, so the highest counts.
        places = dict(sorted((fact.backend, len(fact.declined)) for fact in facts if fact))
        return dict(sorted(places.items(), key=lambda item: item[1]))

    @cached_property
    def slots(self) -> dict[int, Slot]:
        """The slot of each value at an island's boundary, by value id."""
        values = (value for op in self.graph.nodes(ROOT) for value in op.outputs)
        return {slot.value: slot for slot in map(self.slot_for, values) if slot}

    def slot_for(self, value: int | None) -> Slot | None:
        """The value's slot, or None if it is a constant or is read only inside its own island."""
        if value is None:
            return None
        writer = self.graph.producer(value)
        island = self.island_of.get(writer.id)
        if island is None and not writer.is_a(INPUT):
            return None
        readers = self.graph.readers(value)
        outside = [r for r in readers if not island or self.island_of.get(r.id) is not island]
        if readers and not outside:
            return None
        reads = tuple(
            self.island_of[reader.id].id
            for reader in outside
            if reader.id in self.island_of
            for operand in reader.inputs
            if operand == value
        )
        is_output = any(reader.is_a(OUTPUT) for reader in readers)
        return Slot(value, island.id if island else None, reads, is_output)

    def ops_under(self, part: int) -> list[Op]:
        """The ops of an island, or of one that has since been merged, in no particular order."""
        pending, ops, merges = [part], [], self.graph.store.islands
        for key in pending:
            if key in self.graph:
                ops.append(self.graph.op(key))
            elif key in merges:
                pending += merges[key].parts
        return ops

    def inputs_of(self, island: LiveIsland) -> list[int]:
        """The values that an island needs from outside, in order of first use."""
        values = dict.fromkeys(v for op in island.ops for v in op.inputs if v is not None)
        writers = ((value, self.graph.producer(value)) for value in values)
        return [
            value
            for value, writer in writers
            if writer.is_a(INPUT) or self.island_of.get(writer.id, island).id != island.id
        ]

    def outputs_of(self, island: LiveIsland) -> list[int]:
        """The values of an island that something outside it reads."""
        slots = (self.slots.get(v) for op in island.ops for v in op.outputs if v is not None)
        return [slot.value for slot in slots if slot and (slot.readers or slot.is_output)]

    def in_execution_order(self) -> list[LiveIsland]:
        """The islands in topological order. Raises InvariantError if they form a cycle."""
        producers: dict[int, list[int]] = {key: [] for key in self.islands}
        for slot in self.slots.values():
            if slot.writer is not None:
                for reader in slot.readers:
                    producers[reader].append(slot.writer)
        position = {key: index for index, key in enumerate(self.islands)}
        try:
            return [self.islands[key] for key in topological_sort(producers, position.__getitem__)]
        except CycleError as error:
            labels = [self.islands[key].label for key in error.cycle]
            path = " → ".join([*labels, labels[0]])
            raise InvariantError(f"the islands form a cycle: {path}") from None

    def extract(self, island: LiveIsland) -> Graph:
        """One island as an ordinary graph, whose inputs and outputs are named by `slot_name`."""
        part = extract_subgraph(
            self.graph, island.ops, self.inputs_of(island), self.outputs_of(island)
        )
        facts = self.graph.store.facts
        for key in ((op, kind) for kind in self._backend_fact_kinds for op in part.store.ops):
            if key in facts:
                part.store.write("fact", key, facts[key])
        return part

    @cached_property
    def _backend_fact_kinds(self) -> list[str]:
        """The names of the fact classes that an extracted island keeps: all but Affinity.

        A backend's passes may have left them for its `build`.
        """
        return sorted({kind for _, kind in self.graph.store.facts} - {Affinity.__name__})


def slot_name(value: int) -> str:
    """The name that a value has as an input or output of an extracted island."""
    return f"slot{value}"


def extract_subgraph(
    graph: Graph, ops: Iterable[Op], inputs: list[int], outputs: list[int]
) -> Graph:
    """Copy these ops and their bodies into a new graph with the given input and output values.

    The constants that they read are copied too, unless they are among `inputs`.
    """
    part = Graph(graph.source)
    part.store.write("model", ROOT, graph.model)
    part.store.write("body", ROOT, graph.store.bodies[ROOT])

    def put(op: Op) -> None:
        part.store.write("op", op.id, op)
        for value in op.outputs:
            if value is not None:
                part.store.write("value", value, graph.value(value))

    # Negative ids cannot meet the whole graph's.
    for rank, value in enumerate(inputs):
        put(Op(-2 * value, slot_name(value), INPUT, OWN_DOMAIN, outputs=(value,), rank=rank))
    for rank, value in enumerate(outputs):
        put(Op(-2 * value - 1, slot_name(value), OUTPUT, OWN_DOMAIN, inputs=(value,), rank=rank))
    pending = list(ops)
    while pending:
        op = pending.pop()
        put(op)
        for operand in op.inputs:
            if operand is not None and operand not in part.store.values:
                if (source := graph.producer(operand)).is_a(CONSTANT):
                    put(source)
        for _, body in op.bodies:
            part.store.write("body", body, graph.store.bodies[body])
            pending += graph.members(body)
    return part


def without_placement(graph: Graph) -> Graph:
    """A copy of a graph with no backends and no islands, which is a plain model again."""
    copy = graph.copy()
    for key in [key for key in copy.store.facts if key[1] == Affinity.__name__]:
        copy.store.write("fact", key, None)
    for island in list(copy.store.islands):
        copy.store.write("island", island, None)
    return copy
