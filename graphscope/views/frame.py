"""One thing to look at: a graph, and what has just happened to it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from graphscope.ir.facts import Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.islands import IslandModel, LiveIsland
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Step
from graphscope.trace.diff import GraphDiff, diff_graphs
from graphscope.trace.model import Snapshot
from graphscope.trace.query import cycle_path, is_merge
from graphscope.views.palette import backend_hue


@dataclass(frozen=True)
class Link:
    """A value on its way from one op to another."""

    value: int
    source: Op
    target: Op


@dataclass(frozen=True)
class Hop:
    """One leg of a cycle: the way through an island, if there is one, and the wire out of it."""

    through: tuple[Link, ...]
    link: Link
    island: LiveIsland  # where it leads


class Frame:
    """With `before`, the frame is a diff. With `step`, it shows that one decision."""

    def __init__(self, graph: Graph, before: Graph | None = None, step: Step | None = None) -> None:
        self.graph, self.before, self.step = graph, before, step

    @classmethod
    def still(cls, graph: Graph) -> Frame:
        """The graph as it stands. A merge refused for a cycle changes nothing, so the cycle is
        all that there is to see at that step, and is shown too."""
        step = graph._step if isinstance(graph, Snapshot) else None
        return cls(graph, step=step if cycle_path(step) else None)

    @cached_property
    def diff(self) -> GraphDiff:
        return diff_graphs(self.before or self.graph, self.graph)

    @cached_property
    def model(self) -> IslandModel:
        return IslandModel(self.graph)

    @cached_property
    def backends(self) -> dict[str, int]:
        """The backends in use, each with its place in the order in which they were asked."""
        facts = (self.graph.fact(island.ops[0], Affinity) for island in self.model.islands.values())
        places = {fact.backend: len(fact.declined) for fact in facts if fact}
        return dict(sorted(places.items(), key=lambda item: item[1]))

    def hue(self, backend: str) -> str:
        return backend_hue(backend, self.backends.get(backend, 0))

    @cached_property
    def via(self) -> Link | None:
        """The wire that a merge was tried for."""
        if self.step is None or not is_merge(self.step):
            return None
        value, source, target = self.step.details["via"]
        return Link(value, self.graph.op(source), self.graph.op(target))

    @cached_property
    def joined(self) -> list[Op]:
        """After a merge, the ops of the smaller part."""
        if self.step is None or self.via is None or not self.step.changes:
            return []
        sizes = self.step.details["sizes"]
        pending, ops = [self.step.about[sizes[0] >= sizes[1]]], []
        for part in pending:
            if part in self.graph:
                ops.append(self.graph.op(part))
            else:
                pending += self.graph._tables["island"][part].parts
        return ops

    @cached_property
    def hops(self) -> list[Hop]:
        """A cycle among islands need not be a path of ops: a hop may enter an island at one op
        and leave it from an unrelated one. Where a path does exist, it is the one chosen."""
        hops: list[Hop] = []
        for here, there in pairwise(self.model.islands[key] for key in cycle_path(self.step)):
            ways = self._ways_from(hops[-1].link.target) if hops else {}
            exits = [link for link in self._links_into(there) if self._island(link.source) is here]
            link = next((link for link in exits if link.source.id in ways), exits[0])
            through, op = [], link.source
            while way := ways.get(op.id):
                through.append(way)
                op = way.source
            hops.append(Hop(tuple(reversed(through)), link, there))
        return hops

    @cached_property
    def focus(self) -> list[Op]:
        """The ops to bring into view, the most important first. Some may have been removed."""
        if self.via is not None:
            cycle = [op for hop in self.hops for op in (hop.link.target, hop.link.source)]
            return [self.via.target, self.via.source, *reversed(cycle), *self.joined]
        if self.diff.rewrites:
            ops = [*self.diff.added, *self.diff.removed, *(new for _, new in self.diff.changed)]
            return sorted(ops, key=lambda op: not op.computes)
        about = self.step.about if self.step else ()
        return [self.graph.op(key) for key in about if key in self.graph]

    @property
    def body(self) -> int:
        """The body in which the step took place."""
        bodies = self.graph._tables["body"]
        return next((op.body for op in self.focus if op.body in bodies), ROOT)

    def _island(self, op: Op) -> LiveIsland | None:
        return self.model.of_op.get(op.id)

    def _links_into(self, island: LiveIsland) -> list[Link]:
        reads = ((value, op) for op in island.ops for value in op.inputs if value is not None)
        return [Link(value, self.graph.producer(value), op) for value, op in reads]

    def _ways_from(self, entry: Op) -> dict[int, Link | None]:
        """The ops that `entry` reaches within its island, each with the link that gets there."""
        ways: dict[int, Link | None] = {entry.id: None}
        queue = [entry]
        for op in queue:
            for value in (value for value in op.outputs if value is not None):
                for reader in self.graph.readers(value):
                    if reader.id not in ways and self._island(reader) is self._island(entry):
                        ways[reader.id] = Link(value, op, reader)
                        queue.append(reader)
        return ways
