"""One op's life: where it came from, what touched it, and where it runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphscope.describe.json_reports import SCHEMA, step_report
from graphscope.describe.ops import explain_layers
from graphscope.describe.summary import OUTCOME_SIGNS, summarize_step
from graphscope.ir.decisions import TAKE_BRANCH, as_assignment, as_merge, is_built_in
from graphscope.ir.islands import IslandModel
from graphscope.ir.steps import Step
from graphscope.text.page import Page
from graphscope.text.spans import Span, shorten
from graphscope.trace.lineage.history import OpHistory
from graphscope.trace.model import Trace
from graphscope.trace.query import subject_names
from graphscope.why.pages.partition import explain_place, op_place_report
from graphscope.why.pages.rules import verdict_report
from graphscope.why.rule_verdicts import Verdict

_MAX_STEPS = 24


def explain_history(page: Page, trace: Trace, history: OpHistory, model: IslandModel) -> None:
    op, finals = history.op, history.heirs_in(model.graph)
    page.row(Span(op.name, "text!"), Span(f"  {op.kind}"), elastic=0)
    explain_layers(page, trace, op)
    if op.id in trace.lineage.creations:
        page.field("from", _names([each.name for each in history.sources]))
    if op not in model.graph:
        page.field("became", _names([f"{e.name} ({e.kind})" for e in finals]) or _fate(history))
    if history.steps:
        page.heading("steps")
    list_steps(page, trace, history.steps[:_MAX_STEPS])
    if len(history.steps) > _MAX_STEPS:
        page.row(Span(f"… and {len(history.steps) - _MAX_STEPS:,} more", "wire"))
    homes = {home.id: home for home in map(model.graph.outermost, finals) if home.id in model.of_op}
    if homes:
        page.heading("where it runs")
    for home in page.limited(list(homes.values())):
        explain_place(page, trace, model, home)


def list_steps(page: Page, trace: Trace, steps: Sequence[Step], current: int | None = None) -> None:
    """With `current`, which is marked, each takes one line."""
    digits = len(str(steps[-1].number)) if steps else 0
    for step in steps:
        here = step.number == current
        number = Span(
            f"{step.number:>{digits}}{'►' if here else ' '}", "accent!" if here else "wire"
        )
        words = _step_words(trace, step)
        if current is not None and as_merge(step):
            words = [words[0], *words[2:]]
        with page.link("step", step.number):
            page.row(number, OUTCOME_SIGNS[step.outcome], *words)
        if step.reason and not as_assignment(step) and current is None:
            page.paragraph(step.reason.text, "soft", Span(" " * (digits + 3)))


def _step_words(trace: Trace, step: Step) -> list[Span]:
    if assignment := as_assignment(step):
        return [Span(f" {assignment.backend} {'takes' if assignment.accepted else 'declines'} it")]
    action, subject, result, _ = summarize_step(trace, step)
    if trace.pass_of(step.number).inferred:
        action = f"{step.name} (inferred)"
    if as_merge(step):
        action = f"merge {action}"
        subject = " → ".join(shorten(name, 28) for name in subject_names(trace, step))
    return [Span(f" {action}  "), Span(f"{shorten(subject, 60)}  ", "soft"), *result]


def _fate(history: OpHistory) -> str:
    last = history.last_applied_step()
    if is_built_in(last, TAKE_BRANCH) and history.op.id not in last.about:
        return f"nothing: step {last.number} dropped its branch, which is never taken"
    return f"nothing: step {last.number} ({last.name}) removed it"


def _names(names: Sequence[str]) -> str:
    return ", ".join([*names[:12], *[f"and {len(names) - 12:,} more"] * (len(names) > 12)])


def history_report(
    trace: Trace, history: OpHistory, model: IslandModel, verdicts: Sequence[Verdict]
) -> dict[str, Any]:
    graph = model.graph
    became = [
        op_place_report(model, graph.outermost(op)) | {"name": op.name, "kind": op.kind}
        for op in history.heirs_in(graph)
    ]
    return {
        "schema": SCHEMA,
        "op": history.op.name,
        "sources": [op.name for op in history.sources],
        "became": became,
        "steps": [step_report(trace, step) for step in history.steps],
        "rules": [verdict_report(each) for each in verdicts],
    }
