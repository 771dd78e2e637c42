"""The tables behind a graph, and the one way to write to them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from graphscope.ir.records import TABLES, Body, Change, FactKey, Island, Key, Op, Record, Value


class LinkTables:
    """An index by id of each value's producer and readers, and each body's ops and owner."""

    def __init__(self, ops: Iterable[Op]) -> None:
        self.producer: dict[int, int] = {}
        self.readers: dict[int, dict[int, None]] = {}
        self.members: dict[int, dict[int, None]] = {}
        self.owner: dict[int, int] = {}
        for op in ops:
            self.add(op)

    def add(self, op: Op) -> None:
        """Enter an op in the index."""
        self.members.setdefault(op.body, {})[op.id] = None
        for value in op.inputs:
            if value is not None:
                self.readers.setdefault(value, {})[op.id] = None
        for value in op.outputs:
            if value is not None:
                self.producer[value] = op.id
        for _, body in op.bodies:
            self.owner[body] = op.id

    def drop(self, op: Op) -> None:
        """Remove an op from the index."""
        del self.members[op.body][op.id]
        for value in op.inputs:
            if value is not None:
                self.readers[value].pop(op.id, None)
        for value in op.outputs:
            if value is not None and self.producer.get(value) == op.id:
                del self.producer[value]
        for _, body in op.bodies:
            if self.owner.get(body) == op.id:
                del self.owner[body]


class GraphStore:
    """A graph's records by id, with the links and orders that are derived from them.

    Readers, replays and copies write here directly. A pass writes through an Editor, which records
    each change.
    """

    def __init__(
        self,
        tables: Mapping[str, Any] | None = None,
        links: LinkTables | None = None,
        orders: dict[int, list[Op]] | None = None,
    ) -> None:
        self.tables: Mapping[str, dict[Any, Any]] = tables or {table: {} for table in TABLES}
        self.ops: dict[int, Op] = self.tables["op"]
        self.values: dict[int, Value] = self.tables["value"]
        self.bodies: dict[int, Body] = self.tables["body"]
        self.islands: dict[int, Island] = self.tables["island"]
        self.facts: dict[FactKey, Mapping[str, Any]] = self.tables["fact"]
        self.orders = {} if orders is None else orders  # a cache, by body
        self._shares_links = links is not None  # with a copy, until either changes an op
        if links is not None:
            self.links = links

    @cached_property
    def links(self) -> LinkTables:
        """The index of producers and readers, built on first use."""
        return LinkTables(self.ops.values())

    def write(self, table: str, key: Key, record: Record | None) -> Change:
        """Set one record, or delete it with None."""
        rows = self.tables[table]
        before = rows.get(key)
        if record is None:
            rows.pop(key, None)
        else:
            rows[key] = record
        if table == "op":
            if self._shares_links:
                del self.links
                self._shares_links = False
            links = vars(self).get("links")
            if isinstance(before, Op):
                self.orders.pop(before.body, None)
                if links is not None:
                    links.drop(before)
            if isinstance(record, Op):
                self.orders.pop(record.body, None)
                if links is not None:
                    links.add(record)
        return Change(table, key, before, record)

    def records(self) -> Iterator[tuple[str, Key, Record]]:
        """Every record with its table and key, in a fixed order."""
        for table, rows in self.tables.items():
            for key in sorted(rows):
                yield table, key, rows[key]

    def first_free_id(self) -> int:
        """An id above that of every op, value, body and island."""
        tables = (self.ops, self.values, self.bodies, self.islands)
        return 1 + max(max(rows, default=0) for rows in tables)

    def copy(self, *, with_caches: bool = True) -> GraphStore:
        """An independent store that shares the records, which are frozen."""
        tables = {table: dict(rows) for table, rows in self.tables.items()}
        if not with_caches:
            return GraphStore(tables)
        self._shares_links = "links" in vars(self)
        return GraphStore(tables, vars(self).get("links"), dict(self.orders))
