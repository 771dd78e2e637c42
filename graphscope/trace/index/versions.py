"""Every version of every record, so that the graph at any step is had without a replay.

One thread may add steps while another reads earlier positions: lists only grow, and dicts are
copied before they are iterated.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from types import SimpleNamespace
from typing import Any, TypeVar, cast

from graphscope.ir.graph import Graph, Source
from graphscope.ir.records import Op
from graphscope.ir.steps import Step
from graphscope.ir.store import GraphStore, LinkTables
from graphscope.trace.index.lazy_mapping import LazyMapping

T = TypeVar("T")
_POSITION = itemgetter(0)


def as_of(history: Sequence[tuple[int, T]], position: int) -> T | None:
    """The value of the last (position, value) entry at or before a position, if there is one."""
    count = bisect.bisect_right(history, position, key=_POSITION)
    return history[count - 1][1] if count else None


class RecordVersions:
    """The history of each record of a trace's graph, from which `graph_at` makes views."""

    def __init__(self, source: Source, first: Mapping[str, dict[Any, Any]]) -> None:
        self._source, self._first = source, first
        self._later: dict[str, dict[Any, list[tuple[int, Any]]]] = {table: {} for table in first}
        # Each op that ever wrote a value, read it, stood in a body or owned one.
        self._writers: dict[int | None, list[int]] = {}
        self._readers: dict[int | None, dict[int, None]] = {}
        self._members: dict[int, dict[int, None]] = {}
        self._owners: dict[int, list[int]] = {}
        self._rewrites = [0]  # the positions at which ops changed
        self._reader_changes: dict[int | None, list[int]] = {}  # the same, for a value's readers
        self._orders = lru_cache(maxsize=4)(lambda epoch: dict[int, list[Op]]())
        self._cached_readers = lru_cache(maxsize=4096)(self._find_readers)
        for op in first["op"].values():
            self._index_links(op)

    def add(self, step: Step) -> None:
        """Record the versions that the next step wrote."""
        for table, key, before, after in step.changes:
            self._later[table].setdefault(key, []).append((step.number, after))
            if table != "op":
                continue
            if self._rewrites[-1] != step.number:
                self._rewrites.append(step.number)
            for op in (before, after):
                for value in op.inputs if isinstance(op, Op) else ():
                    self._reader_changes.setdefault(value, []).append(step.number)
            if isinstance(after, Op):
                self._index_links(after)

    def epoch(self, position: int) -> int:
        """The last position, up to this one, at which an op changed."""
        return self._rewrites[bisect.bisect_right(self._rewrites, position) - 1]

    def graph_at(self, position: int) -> Graph:
        """A read-only view of the graph at a position, which cannot be copied or run."""
        ops = self._finder("op", position)

        def find_op(keys: Sequence[int], matches: Callable[[Op], bool]) -> int | None:
            for key in keys:
                if (op := ops(key)) is not None and matches(op):
                    return key
            return None

        def producer(value: int) -> int | None:
            return find_op(self._writers.get(value, ()), lambda op: value in op.outputs)

        def owner(body: int) -> int | None:
            return find_op(self._owners.get(body, ()), lambda op: body in dict(op.bodies).values())

        def readers(value: int) -> list[int]:
            changes = self._reader_changes.get(value, ())
            count = bisect.bisect_right(changes, position)
            return self._cached_readers(value, changes[count - 1] if count else 0)

        def members(body: int) -> list[int]:
            ever = list(self._members.get(body, ()))
            return [key for key in ever if (op := ops(key)) is not None and op.body == body]

        tables = {
            t: LazyMapping(self._finder(t, position), partial(self._keys, t)) for t in self._first
        }
        finders = {"producer": producer, "readers": readers, "members": members, "owner": owner}
        links = SimpleNamespace(**{key: LazyMapping(find, tuple) for key, find in finders.items()})
        orders = self._orders(self.epoch(position))
        return Graph(self._source, GraphStore(tables, cast(LinkTables, links), orders))

    def _finder(self, table: str, position: int) -> Callable[[Any], Any]:
        """Make a function from a key to its record in a table at a position, or to None."""
        first, later = self._first[table], self._later[table]

        def find(key: Any) -> Any:
            history = later.get(key)
            if not history or history[0][0] > position:
                return first.get(key)
            last = history[-1]
            return last[1] if last[0] <= position else as_of(history, position)

        return find

    def _keys(self, table: str) -> list[Any]:
        """Every key that a table has ever had."""
        first = self._first[table]
        return [*first, *(key for key in list(self._later[table]) if key not in first)]

    def _find_readers(self, value: int, position: int) -> list[int]:
        """The ids of the ops that read a value at a position, in order."""
        ops, ever = self._finder("op", position), sorted(self._readers.get(value, ()))
        return [key for key in ever if (op := ops(key)) is not None and value in op.inputs]

    def _index_links(self, op: Op) -> None:
        """Note the values that a version of an op reads and writes, its body, and those it owns."""
        self._members.setdefault(op.body, {})[op.id] = None
        for value in op.inputs:
            if value is not None:
                self._readers.setdefault(value, {})[op.id] = None
        for value in op.outputs:
            if value is not None and op.id not in self._writers.setdefault(value, []):
                self._writers[value].append(op.id)
        for _, body in op.bodies:
            if op.id not in self._owners.setdefault(body, []):
                self._owners[body].append(op.id)
