"""How two graphs of one trace differ. Ids are never reused, so they say what is the same op."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from graphscope.ir.facts import Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.records import Change, Island, Op, Value


class GraphDiff:
    """The ops, types, backends and islands that differ between two graphs of one trace.

    If `changes` holds every change between the two, only those records are compared.
    """

    def __init__(
        self, before: Graph, after: Graph, changes: Sequence[Change] | None = None
    ) -> None:
        self.before, self.after, self._changes = before, after, changes
        ops = list(self._differences("op"))
        removed = (old for _, old, new in ops if new is None)
        self.removed: list[Op] = sorted(removed, key=lambda op: (op.rank, op.id))
        self.added: list[Op] = [new for _, old, new in ops if old is None]
        self.changed: list[tuple[Op, Op]] = [(old, new) for _, old, new in ops if old and new]
        self.changes_ops = bool(ops)

    @cached_property
    def retyped(self) -> list[tuple[Value, Value]]:
        """The values whose dtype or shape changed, as (before, after)."""
        pairs = ((old, new) for _, old, new in self._differences("value") if old and new)
        return [(a, b) for a, b in pairs if a.dtype != b.dtype or a.shape != b.shape]

    @cached_property
    def assigned(self) -> list[Op]:
        """The ops that were given a backend, or another one."""
        facts = (key for key, _, new in self._differences("fact") if new)
        return [self.after.op(op) for op, kind in facts if kind == Affinity.__name__]

    @cached_property
    def merges(self) -> list[Island]:
        """The new islands that join two or more parts."""
        return [new for _, _, new in self._differences("island") if new and new.parts[1:]]

    def _differences(self, table: str) -> Iterator[tuple[Any, Any, Any]]:
        """Yield (key, before, after) for each record of a table that differs, by key."""
        if self._changes is None:
            old, new = self.before.store.tables[table], self.after.store.tables[table]
            keys = [key for key, record in old.items() if new.get(key) is not record]
            keys += new.keys() - old.keys()
        else:
            changes = [change for change in self._changes if change.table == table]
            old = {change.key: change.before for change in reversed(changes)}
            new = {change.key: change.after for change in changes}
            keys = list(new)
        for key in sorted(keys):
            if old.get(key) != new.get(key):
                yield key, old.get(key), new.get(key)
