"""An op's rewrites and near misses, in words and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphscope.base.wording import plural
from graphscope.describe.json_reports import place_report, reason_report
from graphscope.describe.ops import format_value
from graphscope.explain.closest_match import PartialMatch, describe_kinds, describe_op
from graphscope.explain.rule_verdicts import RuleVerdict
from graphscope.ir.graph import Graph
from graphscope.rewrite.matcher import Visit
from graphscope.rewrite.pattern import ConstPattern, OpPattern
from graphscope.rewrite.refusals import QuietRefusal
from graphscope.text.page import Page
from graphscope.text.spans import Span


def explain_near_misses(page: Page, verdicts: Sequence[RuleVerdict]) -> None:
    """Write the rules that did not fire: in full if they came close, and otherwise in a line."""
    missed = [each for each in verdicts if each.outcome != "applied"]
    one_fired, far = len(missed) < len(verdicts), []
    for verdict in missed:
        mostly_matched = verdict.matched_share > 0.5
        if verdict.step or (mostly_matched and not isinstance(verdict.reason, QuietRefusal)):
            explain_verdict(page, verdict)
        elif mostly_matched or not one_fired:
            far.append(verdict)
    if far:
        page.heading("other rules that look here")
        width = max(len(each.rule) for each in far) + 2
        for each in far:
            text = each.reason.text if each.reason else ""
            page.paragraph(text, "soft", Span(each.rule.ljust(width)))


def explain_verdict(page: Page, verdict: RuleVerdict) -> None:
    """Write a rule, how far its pattern matched, and why it did or did not fire."""
    page.heading(f"rule {verdict.rule}")
    for text in filter(None, [verdict.doc, str(verdict.source or "")]):
        page.paragraph(text, "soft")
    if match := verdict.match:
        page.gap()
        _draw_match_tree(page, match)
    page.gap()
    when = f" at step {verdict.step.number}" if verdict.step else ""
    if verdict.reason is None:
        page.paragraph(f"It fired{when}.", lead=Span("✓ ", "good"))
        return
    if verdict.outcome != "unmatched":
        page.paragraph(f"{verdict.outcome.capitalize()}{when}", "bad!", Span("✗ ", "bad"))
    else:
        found = f"{len(match.found.ops)} of {plural(match.size, 'op')}" if match else "nothing"
        found = "each op, but not each operand" if match and match.matched_share == 1 else found
        page.paragraph(f"Matched {found}", "bad!", Span("✗ ", "bad"))
    page.paragraph(f"{verdict.reason.code}: {verdict.reason.text}.", lead=Span("  "))


def _draw_match_tree(page: Page, match: PartialMatch) -> None:
    """Write a pattern as a tree from its root down, beside what the graph has at each place."""
    trail = list(match.found.visits)
    if match.missing_consumer is not None:
        trail = [Visit(match.missing_consumer, None, -1, "wrong-op"), *trail]
    rows = []
    for n, visit in enumerate(trail):
        branches = _tree_prefix([each.depth - trail[0].depth for each in trail[n:]])
        sign = Span("✗", "bad") if visit.mismatch else Span("✓", "good")
        wanted = Span(f"{branches}{_describe_wanted(match.graph, visit)}")
        found = Span(_describe_found(match.graph, visit), "bad" if visit.mismatch else "soft")
        rows.append([sign, wanted, found])
    page.table(rows, elastic=2)


def _tree_prefix(depths: Sequence[int]) -> str:
    """The tree lines that lead to a row, from its depth and those of the rows below it."""

    def continues_below(level: int) -> bool:
        return next((depth for depth in depths[1:] if depth <= level), -1) == level

    trunk = "".join("│ " if continues_below(level) else "  " for level in range(1, depths[0]))
    return trunk + ("" if not depths[0] else "├ " if continues_below(depths[0]) else "╰ ")


def _describe_wanted(graph: Graph, visit: Visit) -> str:
    """Say what the pattern wants at one place."""
    if isinstance(visit.pattern, OpPattern):
        return describe_kinds(visit.pattern) if visit.mismatch else graph.producer(visit.value).kind
    return f"const {visit.name}" if isinstance(visit.pattern, ConstPattern) else visit.pattern


def _describe_found(graph: Graph, visit: Visit) -> str:
    """Say what the graph has at one place of the pattern."""
    if visit.value is None:
        return "missing"
    op, value = graph.producer(visit.value), graph.value(visit.value)
    if isinstance(visit.pattern, OpPattern):
        return describe_op(op) if visit.mismatch else op.name
    return f"{value.name}  {format_value(graph, value.id)}"


def verdict_report(verdict: RuleVerdict) -> dict[str, Any]:
    """A rule's verdict, as JSON data."""
    return {
        "name": verdict.rule,
        "source": place_report(verdict.source),
        "outcome": verdict.outcome,
        "step": verdict.step and verdict.step.number,
        "matched": [op.name for op in verdict.match.found.ops] if verdict.match else [],
        "stopped_at": verdict.stopped_at and verdict.stopped_at.name,
        "reason": reason_report(verdict.reason),
    }
