"""An op's rewrites and near misses, in words and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphscope.debug.closest import Closest, describe, wanted_kinds
from graphscope.debug.lineage import Lineage
from graphscope.debug.rule_verdicts import Verdict
from graphscope.ir.graph import Graph
from graphscope.ir.types import plural
from graphscope.rewrite.matcher import Visit
from graphscope.rewrite.pattern import ConstPattern, OpPattern
from graphscope.trace.model import Trace
from graphscope.views.explain_ops import format_value
from graphscope.views.page import Page
from graphscope.views.reports import SCHEMA, place_report, reason_report, step_report
from graphscope.views.summary import OUTCOME_SIGNS, summarize_step
from graphscope.views.text import Span, line_width, shorten


def explain_history(page: Page, trace: Trace, lineage: Lineage) -> None:
    page.line(
        Span(shorten(lineage.op.name, page.width - 24), "text!"), Span(f"  {lineage.op.kind}")
    )
    if not lineage.steps:
        page.paragraph("No rewrite touched it.", "soft")
    digits = len(str(len(trace.steps)))
    for step in lineage.steps:
        action, subject, result, _ = summarize_step(trace, step)
        number = Span(f"  step {step.number:>{digits}} ", "wire")
        page.line(number, OUTCOME_SIGNS[step.outcome], Span(f" {action}  "), *result)


def explain_near(page: Page, verdicts: Sequence[Verdict]) -> None:
    """In full where the rule came close to firing, and in a line where it was far off."""
    missed = [each for each in verdicts if each.outcome != "applied"]
    close = [each for each in missed if each.nearness > 0.5]
    for verdict in close:
        explain_verdict(page, verdict)
    if far := missed[len(close) :]:
        page.heading("half of the pattern is here")
        width = max(len(each.rule) for each in far) + 2
        for each in far:
            page.paragraph(
                each.reason.text if each.reason else "", lead=Span(each.rule.ljust(width))
            )
    if not verdicts:
        page.paragraph("No rule comes near it.", "soft")


def explain_verdict(page: Page, verdict: Verdict) -> None:
    page.heading(f"rule {verdict.rule}")
    about = [verdict.doc, str(verdict.source or "")]
    for text in filter(None, about):
        page.paragraph(text, "soft")
    if match := verdict.match:
        page.gap()
        _tree(page, match)
    page.gap()
    when = f" at step {verdict.step.number}" if verdict.step else ""
    if verdict.reason is None:
        page.paragraph(f"It fired{when}.", lead=Span("✓ ", "good"))
        return
    if verdict.outcome != "unmatched":
        page.paragraph(f"{verdict.outcome.capitalize()}{when}", "bad!", Span("✗ ", "bad"))
    else:
        found = f"{len(match.found.ops)} of {plural(match.size, 'op')}" if match else "nothing"
        page.paragraph(f"Matched {found}", "bad!", Span("✗ ", "bad"))
    page.paragraph(f"{verdict.reason.code}: {verdict.reason.text}.", lead=Span("  "))


def _tree(page: Page, match: Closest) -> None:
    """The pattern from its root down, beside what stands there."""
    trail = list(match.found.trail)
    if match.above is not None:
        trail = [Visit(match.above, None, -1, "wrong-op"), *trail]
    rows = []
    for n, visit in enumerate(trail):
        branches = _branches([each.depth - trail[0].depth for each in trail[n:]])
        sign = Span("✗ ", "bad") if visit.fault else Span("✓ ", "good")
        rows.append([sign, Span(branches, "wire"), Span(_wanted(match.graph, visit))])
    width = max(map(line_width, rows)) + 2
    for row, visit in zip(rows, trail, strict=True):
        found = shorten(_found(match.graph, visit), page.width - width)
        gap = Span(" " * (width - line_width(row)))
        page.line(*row, gap, Span(found, "bad" if visit.fault else "soft"))


def _branches(depths: Sequence[int]) -> str:
    """The lines that lead to a row, from its depth and those of the rows below it."""

    def goes_on(level: int) -> bool:
        return next((depth for depth in depths[1:] if depth <= level), -1) == level

    trunk = "".join("│ " if goes_on(level) else "  " for level in range(1, depths[0]))
    return trunk + ("" if not depths[0] else "├ " if goes_on(depths[0]) else "╰ ")


def _wanted(graph: Graph, visit: Visit) -> str:
    if isinstance(visit.pattern, OpPattern):
        return wanted_kinds(visit.pattern) if visit.fault else graph.producer(visit.value).kind
    return f"const {visit.name}" if isinstance(visit.pattern, ConstPattern) else visit.pattern


def _found(graph: Graph, visit: Visit) -> str:
    if visit.value is None:
        return "missing"
    op, value = graph.producer(visit.value), graph.value(visit.value)
    if isinstance(visit.pattern, OpPattern):
        return describe(op) if visit.fault else op.name
    return f"{value.name}  {format_value(graph, value.id)}"


def why_op_report(trace: Trace, lineage: Lineage, verdicts: Sequence[Verdict]) -> dict[str, Any]:
    rules = [
        {
            "name": each.rule,
            "source": place_report(each.source),
            "outcome": each.outcome,
            "step": each.step and each.step.number,
            "matched": [op.name for op in each.match.found.ops] if each.match else [],
            "stopped_at": each.stopped_at and each.stopped_at.name,
            "reason": reason_report(each.reason),
        }
        for each in verdicts
    ]
    steps = [step_report(trace, step) for step in lineage.steps]
    return {"schema": SCHEMA, "op": lineage.op.name, "steps": steps, "rules": rules}
