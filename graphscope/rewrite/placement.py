"""Keeps backends and islands consistent when a graph is edited after assignment."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from graphscope.base.errors import InvariantError
from graphscope.ir.facts import Affinity
from graphscope.ir.islands import IslandModel
from graphscope.ir.records import ROOT, Change, Island, Key, Op, created_ops
from graphscope.rewrite.mutator import Mutator, OpenStep

_Changes = Mapping[tuple[str, Key], Change]


class Placement:
    """Gives new ops a backend and an island, and keeps a backend's pass to its own ops."""

    def __init__(self, mutator: Mutator) -> None:
        self._mutator, self._graph = mutator, mutator.graph
        self.backend: str | None = None  # whose pass is running
        self._known_parents: dict[int, int] | None = None
        self._pinned = False

    def forget_islands(self) -> None:
        """Drop what is cached about islands, after a merge or an undo."""
        self._known_parents, self._pinned = None, False

    @property
    def _parents(self) -> dict[int, int]:
        """A map from each merged op or island to an island that contains it."""
        if self._known_parents is None:
            merges = self._graph.store.islands.values()
            self._known_parents = {part: merge.id for merge in merges for part in merge.parts}
        return self._known_parents

    def may_edit(self, op: Op) -> bool:
        """Whether the running pass may edit an op: a backend's pass may edit only its own."""
        return self.backend is None or self._affinity(op, {}).get("backend") == self.backend

    def may_fuse(self, ops: Sequence[Op]) -> bool:
        """Whether the running pass may fuse these ops: a backend's rule stays in one island."""
        if self.backend is None:
            return True
        islands = {self._island_of(op.id) for op in ops if op.body == ROOT}
        return len(islands) < 2 and all(map(self.may_edit, ops))

    def merge(self, parts: Iterable[int], number: int) -> int:
        """Record that some ops or islands are now one island, and return its id."""
        self.forget_islands()
        return self._add_island(parts, number)

    def place_new_ops(self, step: OpenStep) -> None:
        """Give each op that a step created a backend and an island.

        Raises if a backend's pass edited another backend's op, or if the islands now form a cycle.
        """
        changes, store = step.changes, self._graph.store
        if not store.facts and not any(table == "fact" for table, _ in changes):
            return
        edits = [c for c in changes.values() if c.table == "op" and (c.before or c.after)]
        partitioned = bool(edits and (step.within_one_island or store.islands))
        if partitioned and not self._pinned:
            self._pin_numbers(changes)
        for new in created_ops(edits):
            if new.computes and new.body == ROOT:
                self._join_neighbour(new, step.near.get(new.id, new), changes)
        for _, _, before, after in edits if self.backend else ():
            op = before or after
            if isinstance(op, Op) and op.computes and not (before and after):  # added or removed
                owner = self._affinity(op, changes).get("backend", self.backend)
                if owner != self.backend:
                    text = f"a pass of {self.backend} may not edit {op.name}, which is on {owner}"
                    raise InvariantError(text)
        if partitioned and not step.within_one_island:
            IslandModel(self._graph).in_execution_order()  # raises on a cycle

    def _affinity(self, op: Op, changes: _Changes) -> Mapping[str, Any]:
        """Return the fields of an op's Affinity fact, even if this step has removed the op.

        An op in a body has the fact of its outermost owner.
        """
        while op.body in self._graph.store.links.owner:
            op = self._graph.owner(op.body)
        key = (op.id, Affinity.__name__)
        change = changes.get(("fact", key))
        fields = self._graph.store.facts.get(key) or (change and change.before)
        return fields if isinstance(fields, Mapping) else {}

    def _join_neighbour(self, op: Op, near: Op, changes: _Changes) -> None:
        """Put a new op on the backend and island of `near`, or else of a reader or producer."""
        graph = self._graph
        for neighbour in (near, *graph.consumers(op), *graph.producers(op)):
            if fields := self._affinity(neighbour, changes):
                if fields.get("declined") and neighbour in graph:
                    # The neighbour stays, so its refusals are not about the new op.
                    fields = MappingProxyType({**fields, "declined": ()})
                self._mutator.write("fact", (op.id, Affinity.__name__), fields)
                if island := graph.store.islands.get(self._island_of(neighbour.id)):
                    self._add_island((island.id, op.id), island.number)
                return

    def _pin_numbers(self, changes: _Changes) -> None:
        """Record the number of each one-op island as it was before this step.

        Such an island is otherwise numbered by its op's position, which an edit shifts.
        """
        self._pinned = True
        before = self._graph.copy()
        for change in changes.values():
            before.store.write(change.table, change.key, change.before)
        for island in IslandModel(before).islands.values():
            if island.id not in before.store.islands:
                self._add_island((island.id,), island.number)

    def _add_island(self, parts: Iterable[int], number: int) -> int:
        """Write the record of an island made of these ops or islands, and return its id."""
        island = Island(self._mutator.new_id(), number, tuple(parts))
        self._mutator.write("island", island.id, island)
        if self._known_parents is not None:
            self._known_parents.update(dict.fromkeys(island.parts, island.id))
        return island.id

    def _island_of(self, op: int) -> int:
        """Return the id of the outermost island that holds an op, or the op's own if none does."""
        path = [op]
        while path[-1] in self._parents:
            path.append(self._parents[path[-1]])
        self._parents.update(dict.fromkeys(path[:-1], path[-1]))
        return path[-1]
