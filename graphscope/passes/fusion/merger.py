"""The Merger, through which both fusion strategies merge islands and record each attempt."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

from graphscope.base.wording import plural
from graphscope.ir.decisions import MERGE, MERGE_ALL, MergeAttempt
from graphscope.ir.facts import UNSUPPORTED, Affinity
from graphscope.ir.islands import island_label
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.passes.fusion.ordered_dag import DagNode, OrderedDag
from graphscope.plugin import Backend
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.vetoes import parse_veto, veto_id


class MergeEdge(NamedTuple):
    """The edge between two ops that makes their islands candidates for a merge."""

    value: int
    writer: Op
    reader: Op


class FusionIsland(DagNode):
    """An island while fusion runs: a node of the ordered DAG, and of a union-find forest."""

    __slots__ = ("backend", "id", "merged_into", "number", "ops", "tag", "veto_sides")

    def __init__(self, op: Op, affinity: Affinity, number: int) -> None:
        super().__init__()
        self.id, self.number, self.ops = op.id, number, [op]
        self.backend, self.tag = affinity.backend, affinity.tag
        self.merged_into: FusionIsland | None = None
        self.veto_sides: tuple[tuple[str, int], ...] = ()  # (veto id, 0 or 1) for its ops in vetoes

    def live(self) -> FusionIsland:
        """Return the island that this one has been merged into, or itself if it has not been."""
        island = self
        while island.merged_into is not None:  # small merges into large, so this is short
            island = island.merged_into
        return island

    def can_join(self, other: FusionIsland) -> bool:
        """Whether both islands have the same real backend and the same user island name."""
        same = self.backend == other.backend and self.tag == other.tag
        return same and self.backend != UNSUPPORTED


class Merger:
    """Holds the islands during fusion, and tests and records each merge that a strategy tries."""

    def __init__(
        self, ed: Editor, backends: Sequence[Backend], assigned: Sequence[tuple[Op, Affinity]]
    ) -> None:
        self.ed, self.graph, self.assigned = ed, ed.graph, assigned
        self._backends = {backend.name: backend for backend in backends}
        self.sweep: int | None = None  # G-API's pass over the islands, recorded with each attempt
        self._dag = OrderedDag()
        self._writers: dict[int | None, tuple[FusionIsland, Op]] = {}
        self._vetoes_by_op: dict[str, list[tuple[str, int]]] = {}
        for veto in ed.vetoes.ids:
            step, *names = parse_veto(veto, ed.provenance.model_names) or (veto,)
            for side, name in enumerate(names if step == MERGE else ()):
                self._vetoes_by_op.setdefault(name, []).append((veto, side))

    def merge_all(self) -> bool:
        """Put all ops in one island if nothing could keep any two apart; return whether it did."""
        name, size = self.assigned[0][1].backend, len(self.assigned)
        backend = self._backends.get(name)
        if name == UNSUPPORTED or self._vetoes_by_op:
            return False
        if backend and (backend.can_merge or size > (backend.max_island_ops or size)):
            return False
        if any(affinity.backend != name or affinity.tag for _, affinity in self.assigned):
            return False
        with self.ed.step(MERGE_ALL, backend=name, size=size):
            self.ed.mutator.step.veto = MERGE_ALL
            if MERGE_ALL in self.ed.vetoes.ids:
                self.ed.refuse(self.ed.vetoes.refusal(MERGE_ALL))
                return False
            self.ed.placement.merge((op.id for op, _ in self.assigned), number=1)
        return True

    def add(self, number: int) -> tuple[FusionIsland, dict[FusionIsland, MergeEdge]]:
        """Make an island of the Nth op; return it, and an edge from each island that feeds it.

        The ops must be added in order, from 1.
        """
        op, affinity = self.assigned[number - 1]
        feeders: dict[FusionIsland, MergeEdge] = {}
        nearest: dict[FusionIsland, int] = {}
        for value in op.inputs:
            if value is not None and value in self._writers:
                first, writer = self._writers[value]
                feeder = first.live()
                if first.number > nearest.get(
                    feeder, 0
                ):  # the shortest edge is the clearest in a log
                    feeders[feeder], nearest[feeder] = MergeEdge(value, writer, op), first.number
        island = FusionIsland(op, affinity, number)
        if self._vetoes_by_op:
            names = (each.name for each in self.ed.provenance.sources(op))
            island.veto_sides = tuple(v for n in names for v in self._vetoes_by_op.get(n, ()))
        self._dag.append(island, list(feeders))
        for value in op.outputs:
            self._writers[value] = island, op
        return island, feeders

    def objection(self, producer: FusionIsland, consumer: FusionIsland) -> Refusal | None:
        """Return why two islands must not merge, leaving cycles aside, or None if they may."""
        for veto, side in producer.veto_sides:
            if (veto, 1 - side) in consumer.veto_sides and (
                veto,
                1 - side,
            ) not in producer.veto_sides:
                return Refusal("vetoed", self.ed.vetoes.refusal(veto).text, veto=veto)
        backend = self._backends.get(producer.backend)
        if backend is None:
            return None
        size, limit = len(producer.ops) + len(consumer.ops), backend.max_island_ops
        if limit is not None and size > limit:
            most = plural(limit, "op")
            text = f"{backend.name} takes at most {most} in an island, and this has {size}"
            return Refusal("island-too-large", text, limit=limit)
        if backend.can_merge is None:
            return None
        verdict: object = backend.can_merge(self.graph, producer.ops, consumer.ops)
        if not isinstance(verdict, Refusal | bool | None):
            raise TypeError(f"can_merge returns None or a Refusal, not {type(verdict).__name__}")
        if verdict is False:
            return Refusal("backend-veto", f"{backend.name} does not merge these islands")
        return verdict if isinstance(verdict, Refusal) else None

    def attempt(
        self,
        producer: FusionIsland,
        consumer: FusionIsland,
        via: MergeEdge,
        objection: Refusal | None,
    ) -> Refusal | None:
        """Merge two islands as one step, or record and return why not: `objection` or a cycle."""
        ed, sizes = self.ed, (len(producer.ops), len(consumer.ops))
        survivor, absorbed = (producer, consumer) if sizes[0] >= sizes[1] else (consumer, producer)
        numbers, op_ids = (producer.number, consumer.number), (via.writer.id, via.reader.id)
        attempt = MergeAttempt(producer.backend, numbers, sizes, via.value, *op_ids, self.sweep)
        with ed.step(MERGE, producer.id, consumer.id):
            ed.mutator.step.details = attempt.details()
            refusal = objection
            if refusal is None and (path := self._dag.contract(producer, consumer, survivor)):
                refusal = self._cycle_refusal(cast(list[FusionIsland], path))
            if refusal is not None:
                if refusal.code == "vetoed":
                    ed.mutator.step.veto = refusal.details.get("veto")
                ed.refuse(refusal)
                return refusal
            ed.mutator.step.veto = veto_id(MERGE, (via.writer, via.reader), ed.provenance)
            survivor.id = ed.placement.merge((producer.id, consumer.id), survivor.number)
            survivor.ops += absorbed.ops
            survivor.veto_sides += absorbed.veto_sides
            absorbed.merged_into, absorbed.ops = survivor, []
        return None

    def _cycle_refusal(self, path: list[FusionIsland]) -> Refusal:
        """Make the refusal for a merge that `path` would turn into a cycle, naming the blocker."""
        # A path through mergeable islands explains nothing, so find what keeps two of them apart.
        hop = 0
        while hop + 1 < len(path) and all(island.can_join(path[0]) for island in path):
            if detour := self._dag.detour(path[hop], path[hop + 1]):
                path[hop : hop + 2] = cast(list[FusionIsland], detour)
            else:
                hop += 1
        blocker = next((island for island in path if not island.can_join(path[0])), path[1])
        first, last = island_label(path[0].number), island_label(path[-1].number)
        text = (
            f"{first} + {last} would wait for its own output, by way of "
            f"{island_label(blocker.number)} on {blocker.backend}"
        )
        return Refusal("cycle", text, path=[island.id for island in path])
