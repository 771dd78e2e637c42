"""The pass that respells what the preferred backend of our own compiler refuses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, removed_ops
from graphscope.ir.steps import Step
from graphscope.passes.assign import check_op
from graphscope.passes.respelling.rewrite import Rewrite, apply_in_rounds
from graphscope.plugin import Backend
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass, graph_pass

RESPELL = "respell"


def respell_pass(rewrites: Sequence[Rewrite], backend: Backend) -> GraphPass:
    """Make the pass that applies these rewrites to the ops that a backend declines."""

    @graph_pass(RESPELL, stage="simplify")
    def respell(ed: Editor) -> None:
        """Respell the ops that the preferred backend declines, as --rewrite asks."""

        def run_round(active: Sequence[Rewrite]) -> list[str]:
            ops = (op for op in ed.graph.ops(ROOT) if any(r.may_apply_to(op) for r in active))
            refused = [op.id for op in ops if check_op(backend, ed.graph, op)]
            return [each.name for each in active if each.apply(ed, refused, for_provider=False)]

        apply_in_rounds(ed.graph.source.name, rewrites, run_round)

    return respell


def respelt_kinds(steps: Sequence[Step], after: Graph) -> dict[str, Counter[str]]:
    """Count the kinds of op that each rewrite took, in the steps that led to a graph."""
    gone = {op.id: op for step in steps for op in removed_ops(step.changes)}
    counts: dict[str, Counter[str]] = {}
    for step in (step for step in steps if step.outcome == "applied"):
        op = gone.get(step.about[-1]) or after.op(step.about[-1])
        counts.setdefault(step.name, Counter())[op.kind] += 1
    return counts
