"""What a debugger asks of a trace at every key, at a cost that does not grow with the trace."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial

from graphscope.ir.decisions import INFER, as_assignment, as_merge, is_built_in
from graphscope.ir.graph import Graph
from graphscope.ir.islands import IslandModel
from graphscope.ir.records import ROOT, Change, Op
from graphscope.ir.steps import Step
from graphscope.trace.index.island_versions import IslandsAt, IslandVersions
from graphscope.trace.index.op_names import OpNames
from graphscope.trace.index.places import OpLocations
from graphscope.trace.index.step_groups import StepGroups
from graphscope.trace.index.versions import RecordVersions, as_of
from graphscope.trace.model import Trace
from graphscope.trace.query import resets_islands, subject_ids
from graphscope.trace.sections import PassRun

SORTED_ON_DEMAND = 2000  # ops; past this, lone islands keep the numbers that fusion knew them by


class TraceIndex:
    """Lookups of a trace's graphs, islands and steps by position, op, name or refusal code.

    `catch_up` may run in another thread. Positions up to `length` are safe to ask about.
    """

    def __init__(self, trace: Trace) -> None:
        first = trace.at(0)
        self.trace, self.length = trace, 0
        self.versions = RecordVersions(trace.source, trace.first.store.tables)
        self.locations = OpLocations(first)
        self.op_names = OpNames(filter(self._is_drawn, first.store.ops.values()))
        self.typed_from = 0  # the step that first inferred the shapes
        self.refusals: list[int] = []  # the steps that were not applied
        self.groups = StepGroups()
        self.by_code: dict[str, list[int]] = {}
        self.by_name: dict[str, list[int]] = {}
        self.by_op: dict[int, list[int]] = {}
        self._islands = [(0, _track_islands(first, 0))]  # a new one whenever islands split
        sizes = Counter(op.body for op in first.store.ops.values() if op.computes)
        self._sizes: dict[int | None, list[tuple[int, int]]] = {None: [(0, sizes.total())]}
        self._sizes |= {body: [(0, size)] for body, size in sizes.items()}
        self._numbering: list[tuple[int, Mapping[int, int]]] = [(0, _op_numbers(first))]
        self._numbered_in: PassRun | None = None
        self.graph_at = lru_cache(maxsize=8)(lambda n: self.versions.graph_at(n) if n else first)
        self._numbers_in = lru_cache(maxsize=4)(lambda epoch: _op_numbers(self.graph_at(epoch)))
        self.catch_up()

    def catch_up(self) -> None:
        """Index the steps that the trace has gained since the last call."""
        for step in self.trace.steps[self.length :]:
            self._add(step)
            self.length = step.number

    def islands_at(self, position: int) -> IslandModel:
        numbers = partial(self._op_numbers_at, position)
        islands = as_of(self._islands, position) or self._islands[0][1]
        return IslandsAt(self.graph_at(position), islands, position, numbers)

    def group_of(self, number: int) -> Sequence[int]:
        """The numbers of the steps that are folded with this one, itself among them."""
        return self.groups.of_step(self.trace.pass_of(number), self.trace.steps[number - 1])

    def op_count(self, position: int, body: int | None = None) -> int:
        """How many computing ops there are: in one body, or else in all."""
        return as_of(self._sizes.get(body, ()), position) or 0

    def _op_numbers_at(self, position: int) -> Mapping[int, int]:
        """Each top-level op's place in the graph's order; in a large one, as fusion last saw it."""
        if self.op_count(position, ROOT) <= SORTED_ON_DEMAND:
            return self._numbers_in(self.versions.epoch(position))
        return as_of(self._numbering, position) or {}

    def _add(self, step: Step) -> None:
        """Enter one step in every index."""
        number = step.number
        self.versions.add(step)
        if resets_islands(step.changes):
            self._islands.append((number, _track_islands(self.versions.graph_at(number), number)))
        else:
            self._islands[-1][1].add(number, step.changes)
        self.groups.add(self.trace.pass_of(number), step)
        self.by_name.setdefault(step.name, []).append(number)
        if step.outcome != "applied":
            self.refusals.append(number)
        elif not self.typed_from and is_built_in(step, INFER) and self._is_preparing(number):
            self.typed_from = number
        if step.reason is not None:
            self.by_code.setdefault(step.reason.code, []).append(number)
        concerned = dict.fromkeys(subject_ids(step))
        if self.versions.epoch(number) == number:
            self.locations.add(step)
            for table, key, before, after in step.changes:
                if table == "op" and isinstance(key, int):
                    concerned[key] = None
                    self._adjust_op_count(number, before, -1)
                    self._adjust_op_count(number, after, 1)
                    if before is None and isinstance(after, Op) and self._is_drawn(after):
                        self.op_names.add(after)
        for key in concerned:
            self.by_op.setdefault(key, []).append(number)
        if as_merge(step) or as_assignment(step):
            self._renumber(number)

    def _is_preparing(self, number: int) -> bool:
        return self.trace.pass_of(number).stage == "prepare"

    def _is_drawn(self, op: Op) -> bool:
        """Whether the views give an op a box: it computes, or lies on a path from an input."""
        return op.computes or op.id in self.locations.depths

    def _adjust_op_count(self, position: int, op: object, delta: int) -> None:
        """Add `delta` to the op counts from this position on, if `op` is a computing op."""
        if isinstance(op, Op) and op.computes:
            for sizes in (self._sizes[None], self._sizes.setdefault(op.body, [(0, 0)])):
                sizes.append((position, sizes[-1][1] + delta))

    def _renumber(self, position: int) -> None:
        """Store the ops' order at this position, for the numbers of one-op islands.

        Sorting is slow, so it is done once in a pass, and only if ops have changed.
        """
        run, stale = self.trace.pass_of(position), self._numbering[-1][0]
        if run is not self._numbered_in and stale < self.versions.epoch(position):
            self._numbering.append((position, _op_numbers(self.versions.graph_at(position))))
        self._numbered_in = run


def _track_islands(graph: Graph, position: int) -> IslandVersions:
    """Start a history of islands from those that a graph has at a position."""
    islands = IslandVersions()
    changes = (Change(table, key, None, row) for table, key, row in graph.store.records())
    islands.add(position, changes)
    return islands


def _op_numbers(graph: Graph) -> dict[int, int]:
    """Each top-level op's place in the graph's order, from 1, by op id."""
    return {op.id: number for number, op in enumerate(graph.ops(ROOT), start=1)}
