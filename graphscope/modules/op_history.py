"""The root body's ops, edges, backends and islands through a trace, as columns of integers.

A view of modules sums over all their ops at each key press. With numpy, picking the rows that hold
at a step and summing them takes about a millisecond for 10,000 ops.
"""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary, proxy

import numpy as np

from graphscope.ir.facts import Affinity
from graphscope.ir.records import CONSTANT, ROOT, Change, Island, Key, Op, Record, Value
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, Type
from graphscope.modules.module_map import module_map
from graphscope.modules.op_table import (
    DATA,
    OUTSIDE,
    SIZES,
    WEIGHTS,
    Codes,
    NumberedModules,
    OpEdges,
    OpTable,
)
from graphscope.modules.size_ops import SizeOps
from graphscope.ops.dialects import dialect_of
from graphscope.trace.index.trace_index import TraceIndex

T = TypeVar("T", bound=Hashable)
_FOREVER = 1 << 62
_histories: WeakKeyDictionary[TraceIndex, OpTableHistory] = WeakKeyDictionary()


def op_table(index: TraceIndex, position: int) -> OpTable:
    """The table of ops after `position` steps. Before shapes are inferred, it has those to come."""
    if index not in _histories:
        _histories[index] = OpTableHistory(proxy(index))
    return _histories[index].table_at(position, max(position, index.typed_from))


class _Coder(Generic[T]):
    """Numbers things from 0, in the order that they are first seen."""

    def __init__(self) -> None:
        self.items: list[T] = []
        self._codes: dict[T, int] = {}

    def __call__(self, item: T) -> int:
        code = self._codes.setdefault(item, len(self.items))
        if code == len(self.items):
            self.items.append(item)
        return code


class _Rows:
    """Rows of integers, each with the range of positions at which it holds."""

    def __init__(self, columns: int) -> None:
        self._width = columns
        self._cells, self._starts, self._stops = array("q"), array("q"), array("q")
        self._current: dict[Key, range] = {}

    def put(self, key: Key, position: int, cells: list[int]) -> None:
        """From `position` on, replace the rows of a key by those that `cells` fill."""
        for row in self._current.pop(key, ()):
            self._stops[row] = position
        if count := len(cells) // self._width:
            self._current[key] = range(len(self._starts), len(self._starts) + count)
            self._cells.fromlist(cells)
            self._starts.fromlist([position] * count)
            self._stops.fromlist([_FOREVER] * count)

    def at(self, position: int) -> Array:
        """The columns of the rows that hold at a position."""
        starts, stops = np.frombuffer(self._starts, np.int64), np.frombuffer(self._stops, np.int64)
        rows = np.frombuffer(self._cells, np.int64).reshape(-1, self._width)
        return rows.take(np.flatnonzero((starts <= position) & (position < stops)), axis=0).T


class OpTableHistory:
    """Follows a trace as far as it is asked about, and makes an OpTable for any position."""

    def __init__(self, index: TraceIndex) -> None:
        self._index, self._modules = index, module_map(index.trace)
        self._numbered = NumberedModules(self._modules.root)
        self._homes = self._numbered.homes
        self._slot, self._kind, self._backend = _Coder[int](), _Coder[str](), _Coder[str]()
        self._reason, self._type, self._signature = _Coder[str](), _Coder[Type](), _Coder[Any]()
        self._ops, self._reads, self._writes = _Rows(7), _Rows(3), _Rows(3)
        self._types, self._places, self._merges = _Rows(2), _Rows(3), _Rows(2)
        self._reached, self._size_ops = 0, SizeOps()
        self._dataflow_in = lru_cache(maxsize=2)(self._dataflow)
        self.table_at = lru_cache(maxsize=2)(self._table)
        first = index.graph_at(0)
        self._record(0, (("op", op.id, op) for op in first.nodes(ROOT) if not op.is_a(CONSTANT)))
        for table, records in first.store.tables.items():
            self._record(0, ((table, key, row) for key, row in records.items() if table != "op"))

    def _table(self, position: int, types_at: int) -> OpTable:
        for step in self._index.trace.steps[self._reached : types_at]:
            changes = sorted(step.changes, key=self._order_of)
            self._record(step.number, ((c.table, c.key, c.after) for c in changes))
            self._reached = step.number
        flow = self._dataflow_in(self._index.versions.epoch(position))
        names = self._kind.items, self._backend.items, self._reason.items, self._type.items
        codes = Codes(len(self._slot.items), *names, self._numbered)
        places, merges = self._places.at(position), self._merges.at(position)
        return OpTable(flow, codes, self._types.at(types_at), places, merges)

    def _order_of(self, change: Change) -> tuple[bool, int]:
        """The sort key that puts a step's new ops first, and each after those that it reads."""
        depth = self._index.locations.depths.get(change.key) if isinstance(change.key, int) else 0
        return change.before is not None, depth or 0

    def _dataflow(self, epoch: int) -> OpEdges:
        rows = (each.at(epoch) for each in (self._ops, self._reads, self._writes))
        return OpEdges(len(self._slot.items), *rows)

    def _record(self, position: int, writes: Iterable[tuple[str, Key, Record | None]]) -> None:
        """Enter the records that one step wrote, or those of the first graph."""
        slot = self._slot
        for table, key, record in writes:
            if table == "op":
                self._record_op(position, key, record if isinstance(record, Op) else None)
            elif table == "value":
                typed = (
                    [slot(record.id), self._type(record.type)] if isinstance(record, Value) else []
                )
                self._types.put(key, position, typed)
            elif table == "island":
                links = ((p, record.id) for p in record.parts) if isinstance(record, Island) else ()
                self._merges.put(key, position, [slot(each) for link in links for each in link])
            elif isinstance(key, tuple) and key[1] == Affinity.__name__:
                self._places.put(key, position, list(self._place(key[0], record)))

    def _place(self, op: int, affinity: Any) -> Iterator[int]:
        """Yield the row of an op's Affinity fact, if it has one."""
        if affinity is not None:
            declined = affinity["declined"]
            reason = self._reason(declined[0][2]) if declined else -1
            yield from (self._slot(op), self._backend(affinity["backend"]), reason)

    def _record_op(self, position: int, key: Key, op: Op | None) -> None:
        """Enter an op, or its removal. Only one that depends on an input has edges."""
        row: list[int] = []
        reads, writes = list[int](), list[int]()
        if op is not None and op.body == ROOT and not op.is_a(CONSTANT):
            slot, places = self._slot, self._index.locations
            own, runs = slot(op.id), op.id in places.depths
            home = self._homes[self._modules.home(op.id)] if op.computes else OUTSIDE
            signature = self._signature(_likeness(op)) + 1 if runs else 0
            role = WEIGHTS if not runs else SIZES if self._size_ops.add(op) else DATA
            row = [own, op.id, home, places.rows.get(op.id, 0)]
            row += [self._kind(op.kind), signature, role]
            for port, value in enumerate(op.inputs if runs else ()):
                reads += (own, slot(value), port) if value is not None else ()
            for value in op.outputs if runs else ():
                writes += (own, slot(value), value) if value is not None else ()
        for rows, cells in ((self._ops, row), (self._reads, reads), (self._writes, writes)):
            rows.put(key, position, cells)


def _likeness(op: Op) -> Hashable:
    """What two ops must share for their layers to be drawn as one."""
    if not op.attrs or dialect_of(op).is_drawing:  # a drawing's attributes are labels and names
        return op.kind
    attrs = ((name, v.type if isinstance(v, Tensor) else repr(v)) for name, v in op.attrs.items())
    return op.kind, frozenset(attrs)
