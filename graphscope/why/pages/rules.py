"""An op's rewrites and near misses, in words and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphscope.describe.json_reports import place_report, reason_report
from graphscope.describe.ops import format_value
from graphscope.ir.graph import Graph
from graphscope.ir.types import plural
from graphscope.rewrite.matcher import Visit
from graphscope.rewrite.pattern import ConstPattern, OpPattern
from graphscope.rewrite.refusals import Everyday
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope.why.closest_match import Closest, describe, wanted_kinds
from graphscope.why.rule_verdicts import Verdict


def explain_near(page: Page, verdicts: Sequence[Verdict]) -> None:
    """In full where a rule came close to firing, and in a line where it is an everyday miss."""
    missed = [each for each in verdicts if each.outcome != "applied"]
    close = [
        e for e in missed if e.step or (e.nearness > 0.5 and not isinstance(e.reason, Everyday))
    ]
    for verdict in close:
        explain_verdict(page, verdict)
    fired = len(missed) < len(verdicts)
    if far := [
        each for each in missed if each not in close and not (fired and each.nearness <= 0.5)
    ]:
        page.heading("other rules that look here")
        width = max(len(each.rule) for each in far) + 2
        for each in far:
            text = each.reason.text if each.reason else ""
            page.paragraph(text, "soft", Span(each.rule.ljust(width)))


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
        found = "each op, but not each operand" if match and match.nearness == 1 else found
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
        sign = Span("✗", "bad") if visit.fault else Span("✓", "good")
        wanted = Span(f"{branches}{_wanted(match.graph, visit)}")
        rows.append(
            [sign, wanted, Span(_found(match.graph, visit), "bad" if visit.fault else "soft")]
        )
    page.table(rows, elastic=2)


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


def verdict_report(verdict: Verdict) -> dict[str, Any]:
    return {
        "name": verdict.rule,
        "source": place_report(verdict.source),
        "outcome": verdict.outcome,
        "step": verdict.step and verdict.step.number,
        "matched": [op.name for op in verdict.match.found.ops] if verdict.match else [],
        "stopped_at": verdict.stopped_at and verdict.stopped_at.name,
        "reason": reason_report(verdict.reason),
    }
