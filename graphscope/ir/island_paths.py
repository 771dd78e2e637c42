"""Paths between islands, down to the ops and wires that make them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

from graphscope.ir.islands import IslandModel, LiveIsland
from graphscope.ir.records import Op

_LARGE = 200  # ops; the wires into such an island are quicker to find from their other end


@dataclass(frozen=True)
class Link:
    """A value on its way from one op to another."""

    value: int
    source: Op
    target: Op


@dataclass(frozen=True)
class Hop:
    """One leg of a path: the way through an island, if there is one, and the wire out of it."""

    through: tuple[Link, ...]
    link: Link
    island: LiveIsland  # where it leads


def hops_along(model: IslandModel, path: Sequence[LiveIsland]) -> list[Hop]:
    """A path among islands need not be a path of ops: a hop may enter an island at one op and
    leave it from an unrelated one. Where a path does exist, it is the one chosen."""
    hops: list[Hop] = []
    for here, there in pairwise(path):
        ways = _ways_from(model, hops[-1].link.target) if hops else {}
        if not (exits := links_between(model, here, there)):
            return []  # a trace file can claim any path
        link = next((link for link in exits if link.source.id in ways), exits[0])
        through, op = [], link.source
        while way := ways.get(op.id):
            through.append(way)
            op = way.source
        hops.append(Hop(tuple(reversed(through)), link, there))
    return hops


def links_between(model: IslandModel, here: LiveIsland, there: LiveIsland) -> list[Link]:
    targets = there.ops
    if len(targets) > _LARGE and len(here.ops) < len(targets):
        readers = (r for op in here.ops for value in op.outputs for r in model.graph.readers(value))
        targets = list({op.id: op for op in readers if model.of_op.get(op.id) is there}.values())
    reads = ((value, op) for op in targets for value in op.inputs if value is not None)
    links = (Link(value, model.graph.producer(value), op) for value, op in reads)
    return [link for link in links if model.of_op.get(link.source.id) is here]


def detour(model: IslandModel, first: LiveIsland, last: LiveIsland) -> list[LiveIsland] | None:
    """A shortest path by way of other islands: if there is one, by way of another class."""
    import networkx as nx

    # A node is an island, and whether the path to it has been through another affinity.
    start, paths = (first.id, False), nx.DiGraph()
    paths.add_node(start)
    for slot in model.slots.values():
        for reader, has_left in product(slot.readers, (False, True)):
            if slot.writer != last.id and ((slot.writer, has_left), reader) != (start, last.id):
                leaves = not model.islands[reader].is_like(first)
                paths.add_edge((slot.writer, has_left), (reader, has_left or leaves))
    tree = nx.bfs_tree(paths, start)  # of equally short paths, it keeps that of the earliest slots
    for end in ((last.id, True), (last.id, False)):
        if end in tree:
            return [model.islands[key] for key, _ in nx.shortest_path(tree, start, end)]
    return None


def _ways_from(model: IslandModel, entry: Op) -> dict[int, Link | None]:
    """The ops that `entry` reaches within its island, each with the link that gets there."""
    ways: dict[int, Link | None] = {entry.id: None}
    queue, home = [entry], model.of_op[entry.id]
    for op in queue:
        for value in (value for value in op.outputs if value is not None):
            for reader in model.graph.readers(value):
                if reader.id not in ways and model.of_op.get(reader.id) is home:
                    ways[reader.id] = Link(value, op, reader)
                    queue.append(reader)
    return ways
