"""Following one op through the rewrites that made it and replaced it."""

from __future__ import annotations

from graphscope.ir.decisions import DUPLICATE, is_built_in
from graphscope.ir.records import Op
from graphscope.ir.steps import Step
from graphscope.trace.index.trace_index import TraceIndex

MAX_GENERATIONS = 200


def span_of(index: TraceIndex, op: int) -> tuple[int, int | None]:
    """The step that made it, or 0; and the step that removed it, if any has."""
    edits = [edit for edit in index.versions.edits(op) if edit[0] <= index.length]
    made = 0 if op in index.graph_at(0) or not edits else edits[0][0]
    return made, edits[-1][0] if edits and edits[-1][1] is None else None


def follow(index: TraceIndex, op: int, position: int) -> int | None:
    """The op itself, what it has become by then, or what it will be made from."""
    key: int | None = op
    seen = set()
    while key is not None and key not in seen:
        seen.add(key)
        made, removed = span_of(index, key)
        if position < made:
            key = _kin(index.trace.steps[made - 1], key, forwards=False)
        elif removed is not None and removed <= position:
            key = _kin(index.trace.steps[removed - 1], key, forwards=True)
        else:
            return key
    return None


def life_of(index: TraceIndex, op: int) -> list[int]:
    """The steps that concern it, or the line of ops that it comes from and turns into."""
    numbers = set(index.by_op.get(op, ()))
    for forwards in (False, True):
        key = op
        for _ in range(MAX_GENERATIONS):
            turn = span_of(index, key)[forwards]
            kin = _kin(index.trace.steps[turn - 1], key, forwards) if turn else None
            if not turn or kin is None:
                break
            key = kin
            numbers.update(n for n in index.by_op.get(key, ()) if (n > turn) == forwards)
    return sorted(number for number in numbers if number <= index.length)


def _kin(step: Step, op: int, forwards: bool) -> int | None:
    """Of the ops on the step's other side: its namesake, one of its kind, or else the last."""
    sides = [(old, new) if forwards else (new, old) for table, _, old, new in step.changes]
    edits = [(here, there) for here, there in sides if isinstance(here or there, Op)]
    own = next((here for here, _ in edits if isinstance(here, Op) and here.id == op), None)
    others = [there for here, there in edits if here is None and isinstance(there, Op)]
    if own is None:
        return None
    if forwards and is_built_in(step, DUPLICATE) and not others:
        return step.about[-1] if step.about and step.about[-1] != op else None

    def likeness(other: Op) -> tuple[int, ...]:
        alike = (other.computes == own.computes, other.name == own.name, other.kind == own.kind)
        return (*alike, other.rank, other.id)

    return max(others, key=likeness).id if others else None
