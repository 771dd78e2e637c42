"""What both strategies share: islands as they grow, and one recorded attempt to merge two."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

from graphscope.ir.decisions import MERGE, MERGE_ALL, MergeAttempt
from graphscope.ir.facts import UNSUPPORTED, Affinity
from graphscope.ir.islands import island_label
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ir.types import plural
from graphscope.passes.fusion.ordered_dag import Node, OrderedDag
from graphscope.plugin import Backend
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.vetoes import parse_veto, veto_id


class Wire(NamedTuple):
    """What prompts a merge."""

    value: int
    writer: Op
    reader: Op


class Cluster(Node):
    """An island while fusion runs."""

    __slots__ = ("backend", "ends", "id", "merged_into", "number", "ops", "tag")

    def __init__(self, op: Op, affinity: Affinity, number: int) -> None:
        super().__init__()
        self.id, self.number, self.ops = op.id, number, [op]
        self.backend, self.tag = affinity.backend, affinity.tag
        self.merged_into: Cluster | None = None
        self.ends: tuple[tuple[str, int], ...] = ()  # each veto that it holds an op of, and which

    def live(self) -> Cluster:
        cluster = self
        while cluster.merged_into is not None:  # small merges into large, so this is short
            cluster = cluster.merged_into
        return cluster

    def can_join(self, other: Cluster) -> bool:
        same = self.backend == other.backend and self.tag == other.tag
        return same and self.backend != UNSUPPORTED


class Merger:
    def __init__(
        self, ed: Editor, backends: Sequence[Backend], assigned: Sequence[tuple[Op, Affinity]]
    ) -> None:
        self.ed, self.graph, self.assigned = ed, ed.graph, assigned
        self._backends = {backend.name: backend for backend in backends}
        self._dag = OrderedDag()
        self._writers: dict[int | None, tuple[Cluster, Op]] = {}
        self._ends: dict[str, list[tuple[str, int]]] = {}
        for veto in ed.vetoes.ids:
            step, *names = parse_veto(veto, ed.provenance.model_names) or (veto,)
            for side, name in enumerate(names if step == MERGE else ()):
                self._ends.setdefault(name, []).append((veto, side))

    def merge_all(self) -> bool:
        """Trivial fusion, if nothing could keep any two ops apart."""
        name, size = self.assigned[0][1].backend, len(self.assigned)
        backend = self._backends.get(name)
        if name == UNSUPPORTED or self._ends:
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

    def add(self, number: int) -> tuple[Cluster, dict[Cluster, Wire]]:
        """Make an island of the Nth op, after all before it. Gives the islands that feed it."""
        op, affinity = self.assigned[number - 1]
        feeders: dict[Cluster, Wire] = {}
        nearest: dict[Cluster, int] = {}
        for value in op.inputs:
            if value is not None and value in self._writers:
                first, writer = self._writers[value]
                feeder = first.live()
                if first.number > nearest.get(feeder, 0):  # the shortest wire reads best
                    feeders[feeder], nearest[feeder] = Wire(value, writer, op), first.number
        cluster = Cluster(op, affinity, number)
        if self._ends:
            names = (each.name for each in self.ed.provenance.sources(op))
            cluster.ends = tuple(end for name in names for end in self._ends.get(name, ()))
        self._dag.append(cluster, list(feeders))
        for value in op.outputs:
            self._writers[value] = cluster, op
        return cluster, feeders

    def objection(self, producer: Cluster, consumer: Cluster) -> Refusal | None:
        """Any reason but a cycle."""
        for veto, side in producer.ends:
            if (veto, 1 - side) in consumer.ends and (veto, 1 - side) not in producer.ends:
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
        producer: Cluster,
        consumer: Cluster,
        via: Wire,
        objection: Refusal | None,
        sweep: int | None = None,
    ) -> Refusal | None:
        """One step. Without an objection it merges the two, unless that makes a cycle."""
        ed, sizes = self.ed, (len(producer.ops), len(consumer.ops))
        survivor, gone = (producer, consumer) if sizes[0] >= sizes[1] else (consumer, producer)
        numbers, ends = (producer.number, consumer.number), (via.writer.id, via.reader.id)
        attempt = MergeAttempt(producer.backend, numbers, sizes, via.value, *ends, sweep)
        with ed.step(MERGE, producer.id, consumer.id):
            ed.mutator.step.details = attempt.details()
            refusal = objection
            if refusal is None and (path := self._dag.contract(producer, consumer, survivor)):
                refusal = self._cycle(cast(list[Cluster], path))
            if refusal is not None:
                ed.mutator.step.veto = (
                    refusal.details.get("veto") if refusal.code == "vetoed" else None
                )
                ed.refuse(refusal)
                return refusal
            ed.mutator.step.veto = veto_id(MERGE, (via.writer, via.reader), ed.provenance)
            survivor.id = ed.placement.merge((producer.id, consumer.id), survivor.number)
            survivor.ops += gone.ops
            survivor.ends += gone.ends
            gone.merged_into, gone.ops = survivor, []
        return None

    def _cycle(self, path: list[Cluster]) -> Refusal:
        # A path of one class explains nothing, so look for what keeps two of its islands apart.
        hop = 0
        while hop + 1 < len(path) and all(island.can_join(path[0]) for island in path):
            if detour := self._dag.detour(path[hop], path[hop + 1]):
                path[hop : hop + 2] = cast(list[Cluster], detour)
            else:
                hop += 1
        blocker = next((island for island in path if not island.can_join(path[0])), path[1])
        first, last = island_label(path[0].number), island_label(path[-1].number)
        text = (
            f"{first} + {last} would wait for its own output, by way of "
            f"{island_label(blocker.number)} on {blocker.backend}"
        )
        return Refusal("cycle", text, path=[island.id for island in path])
