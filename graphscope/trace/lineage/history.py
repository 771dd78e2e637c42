"""One op's whole history in a finished trace: its sources, its heirs and the steps about them."""

from __future__ import annotations

from dataclasses import dataclass

from graphscope.base.errors import GraphscopeError
from graphscope.ir.graph import Graph
from graphscope.ir.islands import IslandModel
from graphscope.ir.records import OUTPUT, Op
from graphscope.ir.steps import Step
from graphscope.rewrite.provenance import Provenance
from graphscope.rewrite.vetoes import parse_veto
from graphscope.trace.lineage.op_lineage import Lineage
from graphscope.trace.model import Trace
from graphscope.trace.query import is_of_script, ops_named, subject_ids


@dataclass(frozen=True)
class OpHistory:
    """Where one op came from, what it became, and the steps that concern it."""

    op: Op
    sources: tuple[Op, ...]  # the model's own ops that it was made from
    heirs: frozenset[int]  # it, and every op that took its place
    steps: tuple[Step, ...]  # that created it or an ancestor, or concern an heir

    def heirs_in(self, graph: Graph) -> list[Op]:
        """The op, or those that took its place, as they stand in a graph."""
        return [graph.op(key) for key in sorted(self.heirs) if key in graph]

    def last_applied_step(self) -> Step:
        """The last of its steps that changed anything; if no heir is left, the one to blame."""
        return next(step for step in reversed(self.steps) if step.outcome == "applied")


def find_op(trace: Trace, name: str) -> Op:
    """Find the op that has this name, or else the one that produces the tensor of this name."""
    first = trace.first
    if not any(op.name == name and op.computes for op in trace.known_ops.values()):
        values = (value for value in first.store.values.values() if value.name == name)
        if value := next(values, None):
            return first.producer(value)
    # Inductor numbers its ops afresh, and those are the names that kernels show.
    op = ops_named(trace, name)[-1 if is_of_script(trace) else 0]
    return first.producer(op.inputs[0]) if op.is_a(OUTPUT) else op


def history_of(trace: Trace, op: Op) -> OpHistory:
    """Collect an op's sources and heirs, and scan the trace for the steps that concern them."""
    lineage, provenance = trace.lineage, trace.lineage.provenance
    heirs = lineage.heirs(op.id)
    creations = {lineage.lifetime(each.id)[0] for each in provenance.ancestry(op)}

    def concerns(step: Step) -> bool:
        keys = (*subject_ids(step), *_removed_or_moved(step))
        # A duplicate's twin was there before it became an heir, and those steps are its own.
        if any(key in heirs and heirs[key] <= step.number for key in keys):
            return True
        veto = step.reason and step.veto and parse_veto(step.veto, provenance.model_names)
        return bool(veto and op.name in veto[1:])

    steps = tuple(step for step in trace.steps if step.number in creations or concerns(step))
    return OpHistory(op, tuple(provenance.sources(op)), frozenset(heirs), steps)


def _removed_or_moved(step: Step) -> list[int]:
    """The ids of the ops that a step removed, or moved to another body."""
    edits = ((old, new) for _, _, old, new in step.changes if isinstance(old, Op))
    return [old.id for old, new in edits if not isinstance(new, Op) or new.body != old.body]


def provenance_at(trace: Trace, position: int) -> Provenance:
    """Rebuild the editor's provenance after `position` steps, for an editor to continue from."""
    lineage = Lineage(trace.first.store.ops.values())
    for step in trace.steps[:position]:
        lineage.add(step)
    return lineage.provenance


def final_op(trace: Trace, model: IslandModel, name: str) -> Op:
    """Find the op in an island that the named op is, became, or runs inside."""
    where, op = trace.source.name, find_op(trace, name)
    if not op.computes:
        raise GraphscopeError(f"{where}: {name} is an input or a constant, and is in no island.")
    history = history_of(trace, op)
    for heir in map(model.graph.outermost, history.heirs_in(model.graph)):
        if heir.id in model.island_of:
            return heir
        if not trace.header.backends:
            raise GraphscopeError(f"{where}: {heir.name} is in no cluster.")
        raise GraphscopeError(f"{where}: {heir.name} has no backend, since `assign` did not run.")
    last = history.last_applied_step()
    cause = f"step {last.number} ({last.name}) removed it"
    raise GraphscopeError(f"{where}: {name} is in no island: {cause}.")
