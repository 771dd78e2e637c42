"""One op's life: where it came from, what touched it, and where it runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphscope.describe.json_reports import SCHEMA, step_report
from graphscope.describe.modules import explain_origin, origin_report
from graphscope.describe.ops import explain_layers
from graphscope.describe.summary import OUTCOME_SIGNS, summarize_step
from graphscope.explain.pages.placement import explain_placement, placement_report
from graphscope.explain.pages.rules import verdict_report
from graphscope.explain.rule_verdicts import RuleVerdict
from graphscope.ir.decisions import TAKE_BRANCH, as_assignment, as_merge, is_built_in
from graphscope.ir.islands import IslandModel
from graphscope.ir.steps import Step
from graphscope.text.page import Page
from graphscope.text.spans import Span, join_names, shorten
from graphscope.trace.lineage.history import OpHistory
from graphscope.trace.model import Trace
from graphscope.trace.query import subject_names

_MAX_STEPS = 24


def explain_history(page: Page, trace: Trace, history: OpHistory, model: IslandModel) -> None:
    """Write an op's sources, its heirs, the steps that concern it, and where it runs."""
    op, heirs = history.op, history.heirs_in(model.graph)
    page.row(Span(op.name, "text!"), Span(f"  {op.kind}"), elastic=0)
    explain_origin(page, trace, [op])
    explain_layers(page, trace, op)
    if op.id in trace.lineage.creations:
        page.field("from", join_names([each.name for each in history.sources]))
    if op not in model.graph:
        names = join_names([f"{each.name} ({each.kind})" for each in heirs])
        page.field("became", names or _describe_removal(history))
    if history.steps:
        page.heading("steps")
    list_steps(page, trace, history.steps[:_MAX_STEPS])
    if len(history.steps) > _MAX_STEPS:
        page.row(Span(f"… and {len(history.steps) - _MAX_STEPS:,} more", "wire"))
    placed = {op.id: op for op in map(model.graph.outermost, heirs) if op.id in model.island_of}
    if placed:
        page.heading("where it runs")
    for outer in page.limited(list(placed.values())):
        explain_placement(page, trace, model, outer)


def list_steps(page: Page, trace: Trace, steps: Sequence[Step], current: int | None = None) -> None:
    """Write a linked row for each step, with its reason below.

    With `current`, that step is marked, and the reasons are left out.
    """
    digits = len(str(steps[-1].number)) if steps else 0
    for step in steps:
        mark, style = ("►", "accent!") if step.number == current else (" ", "wire")
        number = Span(f"{step.number:>{digits}}{mark}", style)
        spans = _describe_step(trace, step)
        if current is not None and as_merge(step):
            spans = [spans[0], *spans[2:]]
        with page.link("step", step.number):
            page.row(number, OUTCOME_SIGNS[step.outcome], *spans)
        if step.reason and not as_assignment(step) and current is None:
            page.paragraph(step.reason.text, "soft", Span(" " * (digits + 3)))


def _describe_step(trace: Trace, step: Step) -> list[Span]:
    """The text of a step's row: what it did, to which ops, and with what result."""
    if assignment := as_assignment(step):
        return [Span(f" {assignment.backend} {'takes' if assignment.accepted else 'declines'} it")]
    action, subject, result, _ = summarize_step(trace, step)
    if trace.pass_of(step.number).inferred:
        action = f"{step.name} (inferred)"
    if as_merge(step):
        action = f"merge {action}"
        subject = " → ".join(shorten(name, 28) for name in subject_names(trace, step))
    return [Span(f" {action}  "), Span(f"{shorten(subject, 60)}  ", "soft"), *result]


def _describe_removal(history: OpHistory) -> str:
    """Say which step removed an op that has no heirs."""
    last = history.last_applied_step()
    if is_built_in(last, TAKE_BRANCH) and history.op.id not in last.about:
        return f"nothing: step {last.number} dropped its branch, which is never taken"
    return f"nothing: step {last.number} ({last.name}) removed it"


def history_report(
    trace: Trace, history: OpHistory, model: IslandModel, verdicts: Sequence[RuleVerdict]
) -> dict[str, Any]:
    """An op's history and the rules' verdicts on it, as JSON data."""
    graph = model.graph
    became = [
        placement_report(model, graph.outermost(op)) | {"name": op.name, "kind": op.kind}
        for op in history.heirs_in(graph)
    ]
    return {
        "schema": SCHEMA,
        "op": history.op.name,
        **origin_report(trace, history.op),
        "sources": [op.name for op in history.sources],
        "became": became,
        "steps": [step_report(trace, step) for step in history.steps],
        "rules": [verdict_report(each) for each in verdicts],
    }
