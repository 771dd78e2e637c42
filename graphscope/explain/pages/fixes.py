"""The fixes that change the device or the compiler, and not the model: in words and as JSON."""

from __future__ import annotations

import shlex
from typing import Any

from graphscope.base.wording import format_bytes, plural
from graphscope.explain.fixes import Fix, FixResults
from graphscope.explain.pages.overview import at_sizes
from graphscope.explain.partition import Partition
from graphscope.text.page import Page
from graphscope.text.spans import Span

_BESIDE_A_PLAN = 3  # fixes that are shown


def explain_fixes(page: Page, fixes: FixResults, *, has_plan: bool) -> None:
    """Write the fixes that were found, or that none were."""
    partition = fixes.partition
    is_of_provider = any(not fix.candidate.changes for fix in fixes.ranked)
    if partition.count < 2 or not (fixes.ranked or fixes.were_tried):
        return
    if has_plan:
        page.heading(
            "then, a setting" if is_of_provider else "other fixes, each without those changes"
        )
    else:
        page.heading("fixes, best first")
    if not fixes.ranked:
        page.paragraph("No change that was tried gives fewer islands.")
    shown = fixes.ranked[:_BESIDE_A_PLAN] if has_plan else fixes.ranked
    for number, fix in enumerate(shown, start=1):
        _explain_fix(page, partition, fix, f"{number:>2} ")
    if len(shown) < len(fixes.ranked):
        page.paragraph(
            f"   … and {len(fixes.ranked) - len(shown)} more, which --json lists", "wire"
        )
    together = fixes.together
    if together and together not in fixes.ranked and together.island_count < partition.count:
        page.heading("all kinds together")
        _explain_fix(page, partition, together, "   ")
    if fixes.untried:
        page.gap()
        untried = plural(fixes.untried, "less likely change")
        page.paragraph(f"To save time, {untried} went untried.", "soft")


def _explain_fix(page: Page, partition: Partition, fix: Fix, lead: str) -> None:
    """Write one fix and its options, as a link that tries it."""
    with page.link(
        "try" if fix.candidate.changes else "", [fix.candidate.options, fix.candidate.changes]
    ):
        page.paragraph(_describe_fix(partition, fix), lead=Span(lead, "good!"))
        page.command(shlex.join(fix.candidate.options), label_width=3)


def _describe_fix(partition: Partition, fix: Fix) -> str:
    """Say what a fix changes, and how it affects the island count and the bytes copied."""
    saved = partition.crossing_bytes() - fix.crossing_bytes
    before, after = partition.count, fix.island_count
    text = f"still {before} islands" if after == before else f"{before} islands → {after}"
    if saved:
        change = "less" if saved > 0 else "more"
        text += (
            f"; {format_bytes(abs(saved))} {change} copied between backends{at_sizes(partition)}"
        )
    return f"{fix.candidate.text}: {text}"


def fixes_report(fixes: FixResults | None) -> dict[str, Any]:
    """The fixes as JSON data."""
    if fixes is None:
        return {"fixes": [], "together": None}

    def report(fix: Fix) -> dict[str, Any]:
        return {
            "text": _describe_fix(fixes.partition, fix),
            "options": list(fix.candidate.options),
            "island_count": fix.island_count,
            "crossing_bytes": fix.crossing_bytes,
        }

    return {
        "fixes": list(map(report, fixes.ranked)),
        "together": fixes.together and report(fixes.together),
    }
