"""The lineage queries that the debugger makes at every key, as far as a trace is indexed."""

from __future__ import annotations

from itertools import islice

from graphscope.trace.index.trace_index import TraceIndex

MAX_GENERATIONS = 200


def op_lifetime(index: TraceIndex, op: int) -> tuple[int, int | None]:
    """The numbers of the steps that created an op (or 0) and removed it (or None)."""
    created, removed = index.trace.lineage.lifetime(op)
    return created, removed if removed and removed <= index.length else None


def follow_op(index: TraceIndex, op: int, position: int) -> int | None:
    """The op that stands for this one after `position` steps; see `Lineage.follow`."""
    return index.trace.lineage.follow(op, position)


def steps_about_op(index: TraceIndex, op: int) -> list[int]:
    """The numbers of the steps that concern an op, or its closest ancestors and successors."""
    numbers = set(index.by_op.get(op, ()))
    for forwards in (False, True):
        line = index.trace.lineage.main_line(op, forwards=forwards)
        for handover, kin in islice(line, MAX_GENERATIONS):
            numbers.update(n for n in index.by_op.get(kin, ()) if (n > handover) == forwards)
    return sorted(number for number in numbers if number <= index.length)
