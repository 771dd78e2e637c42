"""What became of an op: an op made in a step descends from those that the step removed."""

from __future__ import annotations

from dataclasses import dataclass

from graphscope.ir.records import OUTPUT, Op
from graphscope.ir.steps import Step
from graphscope.trace.model import Trace
from graphscope.trace.query import is_assignment, is_merge, ops_named


@dataclass(frozen=True)
class Lineage:
    op: Op
    made_at: int  # the step's number, or 0 for an op of the model
    removed_by: Step | None
    heirs: frozenset[int]  # it, and every op that descends from it
    steps: tuple[Step, ...]  # the rewrites, made or refused, of any of those


def find_op(trace: Trace, name: str) -> Op:
    """By its own name, or else by that of the tensor that it writes."""
    if not any(op.name == name and op.computes for op in trace._ops.values()):
        first = trace.at(0)
        values = (value for value in first._tables["value"].values() if value.name == name)
        if value := next(values, None):
            return first.producer(value)
    op = ops_named(trace, name)[0]
    return trace.at(0).producer(op.inputs[0]) if op.is_a(OUTPUT) else op


def lineage_of(trace: Trace, op: Op) -> Lineage:
    heirs, steps = {op.id}, []
    made_at, removed_by = 0, None
    for step in trace.steps:
        edits = [change for change in step.changes if change.table == "op"]
        gone = {c.before.id for c in edits if isinstance(c.before, Op) and c.after is None}
        made = {c.after.id for c in edits if isinstance(c.after, Op) and c.before is None}
        made_at = step.number if op.id in made else made_at
        removed_by = step if op.id in gone else removed_by
        if not (is_merge(step) or is_assignment(step)) and heirs & {*step.about, *gone, *made}:
            steps.append(step)
        if heirs & gone:
            # A duplicate lives on in its twin, which is the step's last subject.
            heirs |= {step.about[-1]} if step.name == "duplicate" and not made else made
    return Lineage(op, made_at, removed_by, frozenset(heirs), tuple(steps))
