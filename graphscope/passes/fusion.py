"""Island fusion in one pass. docs/island-fusion.md explains the algorithm."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import cast

from graphscope.ir.facts import UNSUPPORTED, Affinity
from graphscope.ir.islands import island_label
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Refusal
from graphscope.ir.types import plural
from graphscope.passes.ordered_dag import Node, OrderedDag
from graphscope.plugin import Backend
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass, graph_pass


def fuse_islands(backends: Sequence[Backend]) -> GraphPass:
    limits = {b.name: b.max_island_ops for b in backends if b.max_island_ops is not None}

    @graph_pass("fuse-islands", stage="partition")
    def fuse(ed: Editor) -> None:
        """Merge neighbouring islands of one backend, unless that would make a cycle."""
        facts = [(op, ed.graph.fact(op, Affinity)) for op in ed.graph.ops(ROOT)]
        assigned = [(op, affinity) for op, affinity in facts if affinity is not None]
        if len(assigned) < max(2, len(facts)):
            return
        backend = assigned[0][1].backend
        alike = all(affinity.backend == backend and not affinity.tag for _, affinity in assigned)
        if alike and backend != UNSUPPORTED and len(assigned) <= limits.get(backend, len(assigned)):
            with ed.step("merge-all", backend=backend, size=len(assigned)):
                ed._merge((op.id for op, _ in assigned), number=1)
        else:
            _OnePass(ed, limits).run(assigned)

    return fuse


class _Island(Node):
    __slots__ = ("backend", "id", "merged_into", "number", "size", "tag")

    def __init__(self, op: Op, affinity: Affinity, number: int) -> None:
        super().__init__()
        self.id, self.number, self.size = op.id, number, 1
        self.backend, self.tag = affinity.backend, affinity.tag
        self.merged_into: _Island | None = None

    def live(self) -> _Island:
        island = self
        while island.merged_into is not None:  # small merges into large, so this is short
            island = island.merged_into
        return island

    def can_join(self, other: _Island) -> bool:
        same = self.backend == other.backend and self.tag == other.tag
        return same and self.backend != UNSUPPORTED


class _OnePass:
    def __init__(self, ed: Editor, limits: Mapping[str, int]) -> None:
        self.ed, self.limits = ed, limits
        self.dag = OrderedDag()
        self.refused: set[tuple[int, int]] = set()

    def run(self, assigned: Sequence[tuple[Op, Affinity]]) -> None:
        graph = self.ed.graph
        writers: dict[int | None, _Island] = {}
        for number, (op, affinity) in enumerate(assigned, start=1):
            feeders: dict[_Island, int] = {}
            for value in op.inputs:
                if value is not None and value in writers:
                    known = feeders.setdefault(writers[value].live(), value)
                    if writers[value].number > writers[known].number:
                        feeders[writers[value].live()] = value  # the shortest wire reads best
            island = _Island(op, affinity, number)
            self.dag.append(island, list(feeders))
            writers.update(dict.fromkeys(op.outputs, island))
            for feeder, value in feeders.items():
                if feeder.can_join(island):
                    self.attempt(
                        feeder, island.live(), via=(value, graph.producer(value).id, op.id)
                    )

    def attempt(self, producer: _Island, consumer: _Island, via: tuple[int, int, int]) -> None:
        """`via` is the wire that prompts it: a value, its writer and its reader."""
        pair = (producer.number, consumer.number)
        if pair in self.refused:
            return  # growing cannot remove a detour through another backend, or shrink an island
        sizes = (producer.size, consumer.size)
        details = {"backend": producer.backend, "numbers": pair, "sizes": sizes, "via": via}
        survivor, gone = (producer, consumer) if sizes[0] >= sizes[1] else (consumer, producer)
        with self.ed.step("merge", producer.id, consumer.id, **details):
            refusal = self.over_limit(producer.backend, sum(sizes))
            if refusal is None and (path := self.dag.contract(producer, consumer, survivor)):
                refusal = self.cycle(cast(list[_Island], path))
            if refusal is not None:
                self.refused.add(pair)
                self.ed.refuse(refusal)
                return
            survivor.id = self.ed._merge((producer.id, consumer.id), survivor.number)
            survivor.size, gone.merged_into = sum(sizes), survivor

    def over_limit(self, backend: str, size: int) -> Refusal | None:
        limit = self.limits.get(backend, size)
        if size <= limit:
            return None
        text = f"{backend} takes at most {plural(limit, 'op')} in an island, and this has {size}"
        return Refusal("island-too-large", text, limit=limit)

    def cycle(self, path: list[_Island]) -> Refusal:
        # A path of one class explains nothing, so look for what keeps two of its islands apart.
        hop = 0
        while hop + 1 < len(path) and all(island.can_join(path[0]) for island in path):
            if detour := self.dag.detour(path[hop], path[hop + 1]):
                path[hop : hop + 2] = cast(list[_Island], detour)
            else:
                hop += 1
        blocker = next((island for island in path if not island.can_join(path[0])), path[1])
        first, last = island_label(path[0].number), island_label(path[-1].number)
        text = (
            f"{first} + {last} would wait for its own output, by way of "
            f"{island_label(blocker.number)} on {blocker.backend}"
        )
        return Refusal("cycle", text, path=[island.id for island in path])
