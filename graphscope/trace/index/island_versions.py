"""The island model at any step, worked out only for the islands that are looked at."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, cast

from graphscope.ir.facts import Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.islands import IslandModel, LiveIsland
from graphscope.ir.records import Change, Island, Op
from graphscope.trace.index.lazy_mapping import LazyMapping
from graphscope.trace.index.versions import as_of


class _IslandState(NamedTuple):
    """An island's id, number, op count and backend, from one step until it next changes."""

    id: int
    number: int | None  # None for a lone op, which goes by its place in the graph
    size: int
    affinity: Mapping[str, Any] | None


class IslandVersions:
    """Which island each op was in, at every position of a trace.

    It is a union-find with no path compression, so that each link can carry its position.
    """

    def __init__(self) -> None:
        self._parents: dict[int, tuple[int, int]] = {}  # with the position of the merge
        self._tree_sizes: dict[int, int] = {}
        self._states: dict[int, list[tuple[int, _IslandState]]] = {}
        self._merge_roots: dict[int, int] = {}  # for each merge, an op in it
        self._backends: dict[str, list[tuple[int, tuple[int, int]]]] = {}  # priority, op count
        self._counts = [(0, (0, 0))]
        self._islands = self._ops = 0

    def add(self, position: int, changes: Iterable[Change]) -> None:
        """Record the backend assignments and merges among one step's changes."""
        merges = []
        for table, key, before, after in changes:
            if isinstance(after, Island):
                merges.append(after)
            elif table == "fact" and isinstance(key, tuple) and key[1] == Affinity.__name__:
                self._assign(position, key[0], cast(Any, before), cast(Any, after))
        for merge in sorted(merges, key=lambda each: each.id):
            self._merge(position, merge)
        if self._counts[-1][1] != (self._islands, self._ops):
            self._counts.append((position, (self._islands, self._ops)))

    def counts(self, position: int) -> tuple[int, int]:
        """How many islands there are, and how many ops in them."""
        return as_of(self._counts, position) or (0, 0)

    def backends(self, position: int) -> dict[str, int]:
        """The backends that have ops at a position, each with its priority, in that order."""
        uses = ((name, as_of(each, position)) for name, each in list(self._backends.items()))
        places = {name: use[0] for name, use in uses if use and use[1]}
        return dict(sorted(places.items(), key=lambda item: item[1]))

    def state(self, key: int, position: int) -> _IslandState | None:
        """The state at a position of the island that holds an op, or an earlier island."""
        return as_of(self._states.get(self._root(key, position), ()), position)

    def _root(self, key: int, position: int) -> int:
        """The union-find root of an op or an island, by the links made up to a position."""
        node = self._merge_roots.get(key, key)
        while (link := self._parents.get(node)) and link[1] <= position:
            node = link[0]
        return node

    def _assign(
        self, position: int, op: int, old: Mapping[str, Any] | None, new: Mapping[str, Any] | None
    ) -> None:
        """Record that an op's Affinity fact changed from `old` to `new`."""
        for fields, delta in ((old, -1), (new, 1)):
            if fields is not None:
                uses = self._backends.setdefault(fields["backend"], [])
                place, count = uses[-1][1] if uses else (0, 0)
                uses.append((position, (max(place, len(fields["declined"])), count + delta)))
        was = self.state(op, position) or _IslandState(op, None, 0, None)
        size = was.size + (new is not None) - (old is not None)
        self._ops += size - was.size
        self._islands += bool(size) - bool(was.size)
        now = _IslandState(was.id, was.number, size, new or was.affinity)
        self._states.setdefault(self._root(op, position), []).append((position, now))

    def _merge(self, position: int, merge: Island) -> None:
        """Record a merge, by linking the roots of its parts to that of the largest tree."""
        roots = list(dict.fromkeys(self._root(part, position) for part in merge.parts))
        if not roots:
            return
        parts = [state for root in roots if (state := self.state(root, position)) and state.size]
        largest = max(roots, key=lambda root: self._tree_sizes.get(root, 1))
        self._tree_sizes[largest] = sum(self._tree_sizes.pop(root, 1) for root in roots)
        size, affinity = sum(part.size for part in parts), parts[0].affinity if parts else None
        state = _IslandState(merge.id, merge.number, size, affinity)
        self._states.setdefault(largest, []).append((position, state))
        self._parents |= {root: (largest, position) for root in roots if root != largest}
        self._merge_roots[merge.id] = largest
        self._islands += bool(size) - len(parts)


class IslandsAt(IslandModel):
    """A lazy IslandModel for one position of a trace.

    `numbers` gives each op's place in the graph's order, from 1.
    """

    def __init__(
        self,
        graph: Graph,
        versions: IslandVersions,
        position: int,
        numbers: Callable[[], Mapping[int, int]],
    ) -> None:
        self.graph, self._versions, self._position = graph, versions, position
        self._numbers, self._cache = cache(numbers), dict[int, LiveIsland]()
        islands, ops = versions.counts(position)

        def ids() -> Iterable[int]:
            return dict.fromkeys(island.id for island in self.island_of.values())

        self.island_of = cast(Any, LazyMapping(cache(self._island_of_op), self._numbers, ops))
        self.islands = cast(Any, LazyMapping(self._island, ids, islands))
        self.slots = cast(Any, LazyMapping(cache(self.slot_for), graph.store.values.keys))
        self.backends = versions.backends(position)

    def _island_of_op(self, op: int) -> LiveIsland | None:
        state = self._versions.state(op, self._position) if op in self.graph else None
        assigned = (op, Affinity.__name__) in self.graph.store.facts
        return self._island(state.id) if state and assigned else None

    def _island(self, key: int) -> LiveIsland | None:
        """The island with this id, if it exists at this position."""
        if key not in self._cache:
            state = self._versions.state(key, self._position)
            if state is None or state.id != key or not state.size or state.affinity is None:
                return None
            number = self._numbers().get(key, key) if state.number is None else state.number
            ops = cast(list[Op], _LazyOpList(state.size, partial(self._sorted_ops, key)))
            backend, tag = state.affinity["backend"], state.affinity["tag"]
            self._cache[key] = LiveIsland(key, number, backend, tag, ops)
        return self._cache[key]

    def _sorted_ops(self, island: int) -> list[Op]:
        numbers = self._numbers()
        return sorted(self.ops_under(island), key=lambda op: numbers.get(op.id, op.id))


class _LazyOpList(Sequence[Op]):
    """An island's ops, which are counted for free and listed only when they are needed."""

    def __init__(self, size: int, list_ops: Callable[[], list[Op]]) -> None:
        self._size, self._list_ops = size, list_ops

    @cached_property
    def _ops(self) -> list[Op]:
        return self._list_ops()

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: Any) -> Any:
        return self._ops[index]

    def __iter__(self) -> Iterator[Op]:
        return iter(self._ops)
