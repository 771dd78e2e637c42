"""Paths between islands, down to the ops and values that they go through."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

from graphscope.ir.islands import IslandModel, LiveIsland
from graphscope.ir.records import Op

_LARGE = 200  # ops; the wires into such an island are quicker to find from their other end


@dataclass(frozen=True)
class Link:
    """A dataflow edge: a value, its producer, and one op that reads it."""

    value: int
    source: Op
    target: Op


@dataclass(frozen=True)
class Hop:
    """One leg of a path between islands: the links inside an island, then the link out of it."""

    through: tuple[Link, ...]
    link: Link
    island: LiveIsland  # where it leads


def hops_along(model: IslandModel, path: Sequence[LiveIsland]) -> list[Hop]:
    """Turn a path of islands into the op-level links that join each island to the next.

    A hop may enter an island at one op and leave it from an unrelated one. Where a path through the
    island does exist, it is the one chosen. The list is empty if two of the islands are not joined.
    """
    hops: list[Hop] = []
    for here, there in pairwise(path):
        reached = _reachable_in_island(model, hops[-1].link.target) if hops else {}
        if not (exits := links_between(model, here, there)):
            return []  # a trace file can claim any path
        link = next((link for link in exits if link.source.id in reached), exits[0])
        through, op = [], link.source
        while incoming := reached.get(op.id):
            through.append(incoming)
            op = incoming.source
        hops.append(Hop(tuple(reversed(through)), link, there))
    return hops


def ops_along(hops: Sequence[Hop]) -> list[Op]:
    """The ops at which a path leaves and enters islands, in order."""
    return list({op.id: op for hop in hops for op in (hop.link.source, hop.link.target)}.values())


def links_between(model: IslandModel, here: LiveIsland, there: LiveIsland) -> list[Link]:
    """Every link from an op of island `here` to an op of island `there`."""
    targets = there.ops
    if len(targets) > _LARGE and len(here.ops) < len(targets):
        readers = {reader.id: reader for op in here.ops for reader in model.graph.consumers(op)}
        targets = [op for op in readers.values() if model.island_of.get(op.id) is there]
    reads = ((value, op) for op in targets for value in op.inputs if value is not None)
    links = (Link(value, model.graph.producer(value), op) for value, op in reads)
    return [link for link in links if model.island_of.get(link.source.id) is here]


def find_indirect_path(
    model: IslandModel, first: LiveIsland, last: LiveIsland
) -> list[LiveIsland] | None:
    """A shortest path from `first` to `last` through other islands, or None.

    A path through an island of another backend or user island is preferred to a shorter one that
    has none.
    """
    import networkx as nx

    # A node is an island, and whether the path to it has been through another affinity.
    start, paths = (first.id, False), nx.DiGraph()
    paths.add_node(start)
    for slot in model.slots.values():
        for reader, has_left in product(slot.readers, (False, True)):
            if slot.writer != last.id and ((slot.writer, has_left), reader) != (start, last.id):
                leaves = not model.islands[reader].same_affinity(first)
                paths.add_edge((slot.writer, has_left), (reader, has_left or leaves))
    tree = nx.bfs_tree(paths, start)  # of equally short paths, it keeps that of the earliest slots
    for end in ((last.id, True), (last.id, False)):
        if end in tree:
            return [model.islands[key] for key, _ in nx.shortest_path(tree, start, end)]
    return None


def _reachable_in_island(model: IslandModel, entry: Op) -> dict[int, Link | None]:
    """The ids of the ops that `entry` reaches within its island, each with the link into it.

    It runs for each frame that shows a cycle, so it visits only what it reaches, and does not build
    a networkx graph of the whole island.
    """
    reached: dict[int, Link | None] = {entry.id: None}
    queue, home = [entry], model.island_of[entry.id]
    for op in queue:
        for value in (value for value in op.outputs if value is not None):
            for reader in model.graph.readers(value):
                if reader.id not in reached and model.island_of.get(reader.id) is home:
                    reached[reader.id] = Link(value, op, reader)
                    queue.append(reader)
    return reached
