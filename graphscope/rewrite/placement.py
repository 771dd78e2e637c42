"""Editing once ops have backends: a new op joins its neighbour, and a backend keeps to its own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from graphscope.base.errors import InvariantError
from graphscope.ir.facts import Affinity
from graphscope.ir.islands import IslandModel
from graphscope.ir.records import ROOT, Change, Island, Key, Op
from graphscope.rewrite.mutator import Mutator, OpenStep

_Changes = Mapping[tuple[str, Key], Change]


class Placement:
    def __init__(self, mutator: Mutator) -> None:
        self._mutator, self._graph = mutator, mutator.graph
        self.backend: str | None = None  # whose pass is running
        self._known_parents: dict[int, int] | None = None
        self._pinned = False

    def forget_islands(self) -> None:
        self._known_parents, self._pinned = None, False

    @property
    def _parents(self) -> dict[int, int]:
        """For each op or island that has been merged, an island that holds it."""
        if self._known_parents is None:
            merges = self._graph.store.islands.values()
            self._known_parents = {part: merge.id for merge in merges for part in merge.parts}
        return self._known_parents

    def may_edit(self, op: Op) -> bool:
        return self.backend is None or self._affinity(op, {}).get("backend") == self.backend

    def may_fuse(self, ops: Sequence[Op]) -> bool:
        """A backend's rule stays inside one of its islands."""
        if self.backend is None:
            return True
        homes = {self._island_of(op.id) for op in ops if op.body == ROOT}
        return len(homes) < 2 and all(map(self.may_edit, ops))

    def merge(self, parts: Iterable[int], number: int) -> int:
        """Record that some ops or islands are now one island, and return its id."""
        island = Island(self._mutator.new_id(), number, tuple(parts))
        self._mutator.write("island", island.id, island)
        self.forget_islands()
        return island.id

    def place_new_ops(self, step: OpenStep) -> None:
        """Give each op that a step made a backend and an island, and check that it may stand."""
        changes, near, confined = step.changes, step.near, step.within_one_island
        if not self._graph.store.facts and not any(table == "fact" for table, _ in changes):
            return
        edits = [c for c in changes.values() if c.table == "op" and (c.before or c.after)]
        partitioned = bool(edits and (confined or self._graph.store.islands))
        if partitioned and not self._pinned:
            self._pin_numbers(changes)
        for _, _, before, after in edits:
            if before is None and isinstance(after, Op) and after.computes and after.body == ROOT:
                self._adopt(after, near.get(after.id, after), changes)
        for _, _, before, after in edits if self.backend else ():
            op = before if after is None else after
            if isinstance(op, Op) and op.computes and not (before and after):
                home = self._affinity(op, changes).get("backend", self.backend)
                if home != self.backend:
                    text = f"a pass of {self.backend} may not edit {op.name}, which is on {home}"
                    raise InvariantError(text)
        if partitioned and not confined:
            IslandModel(self._graph).in_execution_order()

    def _affinity(self, op: Op, changes: _Changes) -> Mapping[str, Any]:
        """Of the op or its outermost owner, even if this step has removed it."""
        while op.body in self._graph.store.links.owner:
            op = self._graph.owner(op.body)
        key = (op.id, Affinity.__name__)
        change = changes.get(("fact", key))
        fields = self._graph.store.facts.get(key) or (change and change.before)
        return fields if isinstance(fields, Mapping) else {}

    def _adopt(self, op: Op, near: Op, changes: _Changes) -> None:
        graph = self._graph
        readers = (reader for value in op.outputs for reader in graph.readers(value))
        writers = (graph.producer(value) for value in op.inputs if value is not None)
        for neighbour in (near, *readers, *writers):
            if fields := self._affinity(neighbour, changes):
                if fields.get("declined") and neighbour in graph:
                    # It stands beside its neighbour, not for it, so nobody has declined it.
                    fields = MappingProxyType({**fields, "declined": ()})
                self._mutator.write("fact", (op.id, Affinity.__name__), fields)
                if island := graph.store.islands.get(self._island_of(neighbour.id)):
                    self._join(Island(self._mutator.new_id(), island.number, (island.id, op.id)))
                return

    def _pin_numbers(self, changes: _Changes) -> None:
        """An island of one op is numbered by its position, which an edit is about to shift."""
        self._pinned = True
        before = self._graph.copy()
        for change in changes.values():
            before.store.write(change.table, change.key, change.before)
        for island in IslandModel(before).islands.values():
            if island.id not in before.store.islands:
                self._join(Island(self._mutator.new_id(), island.number, (island.id,)))

    def _join(self, island: Island) -> None:
        self._mutator.write("island", island.id, island)
        self._parents.update(dict.fromkeys(island.parts, island.id))

    def _island_of(self, op: int) -> int:
        path = [op]
        while path[-1] in self._parents:
            path.append(self._parents[path[-1]])
        self._parents.update(dict.fromkeys(path[:-1], path[-1]))
        return path[-1]
