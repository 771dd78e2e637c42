"""What became of an op: an op made in a step descends from those that the step removed."""

from __future__ import annotations

from dataclasses import dataclass

from graphscope.base.errors import GraphscopeError
from graphscope.ir.decisions import DUPLICATE, is_built_in
from graphscope.ir.graph import Graph
from graphscope.ir.islands import IslandModel
from graphscope.ir.records import OUTPUT, Op
from graphscope.ir.steps import Step
from graphscope.rewrite.provenance import Provenance, subjects_of
from graphscope.rewrite.vetoes import parse_veto
from graphscope.trace.model import Trace
from graphscope.trace.query import ops_named, subject_ids


@dataclass(frozen=True)
class Lineage:
    op: Op
    sources: tuple[Op, ...]  # the model's own ops that it stands for
    made_at: int  # the step's number, or 0 for an op of the model
    removed_by: Step | None
    heirs: frozenset[int]  # it, and every op that descends from it
    steps: tuple[Step, ...]  # that made it, or concern any of those

    def heirs_in(self, graph: Graph) -> list[Op]:
        return [graph.op(key) for key in sorted(self.heirs) if key in graph]


def find_op(trace: Trace, name: str) -> Op:
    """By its own name, or else by that of the tensor that it writes."""
    if not any(op.name == name and op.computes for op in trace.known_ops.values()):
        first = trace.at(0)
        values = (value for value in first.store.values.values() if value.name == name)
        if value := next(values, None):
            return first.producer(value)
    op = ops_named(trace, name)[0]
    return trace.at(0).producer(op.inputs[0]) if op.is_a(OUTPUT) else op


def lineage_of(trace: Trace, op: Op) -> Lineage:
    heirs, steps = {op.id}, []
    made_at, removed_by = 0, None
    provenance = provenance_of(trace, len(trace.steps))
    forebears = {each.id for each in provenance.ancestry(op)}
    for step in trace.steps:
        edits = [c for c in step.changes if isinstance(c.before or c.after, Op)]
        gone = {c.before.id for c in edits if isinstance(c.before, Op) and c.after is None}
        made = {c.after.id for c in edits if isinstance(c.after, Op) and c.before is None}
        moved = {
            new.id
            for _, _, old, new in edits
            if isinstance(old, Op) and isinstance(new, Op) and old.body != new.body
        }
        made_at = step.number if op.id in made else made_at
        removed_by = step if op.id in gone else removed_by
        about = subject_ids(step)
        veto = step.reason and step.veto and parse_veto(step.veto, provenance.model_names)
        if (
            heirs & {*about, *gone, *made, *moved}
            or forebears & made
            or (veto and op.name in veto[1:])
        ):
            steps.append(step)
        if heirs & gone & set(about):
            # A duplicate lives on in its twin, which is the step's last subject.
            heirs |= {about[-1]} if is_built_in(step, DUPLICATE) and not made else made
        heirs -= {key for key in made if not trace.known_ops[key].computes}
    sources = tuple(provenance.sources(op))
    return Lineage(op, sources, made_at, removed_by, frozenset(heirs), tuple(steps))


def provenance_of(trace: Trace, position: int) -> Provenance:
    """As the editor had it after that many steps."""
    provenance = Provenance(trace.first.store.ops.values())
    for step in trace.steps[:position]:
        if edits := [change for change in step.changes if change.table == "op"]:
            about = (trace.known_ops[key] for key in step.about if key in trace.known_ops)
            provenance.note(subjects_of(about, edits), edits)
    return provenance


def final_op(trace: Trace, model: IslandModel, name: str) -> Op:
    """The op in an island that the named one is, became, or runs inside."""
    where, lineage = trace.source.name, lineage_of(trace, find_op(trace, name))
    if not lineage.op.computes:
        raise GraphscopeError(f"{where}: {name} is an input or a constant, and is in no island.")
    for op in map(model.graph.outermost, lineage.heirs_in(model.graph)):
        if op.id not in model.of_op:
            if not trace.header.backends:
                raise GraphscopeError(f"{where}: {op.name} is in no cluster.")
            raise GraphscopeError(f"{where}: {op.name} has no backend, since `assign` did not run.")
        return op
    last = next(step for step in reversed(lineage.steps) if step.outcome == "applied")
    raise GraphscopeError(
        f"{where}: {name} is in no island: step {last.number} ({last.name}) removed it."
    )
