"""The first decision on which two traces differ, as a page and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphscope.base.wording import plural
from graphscope.compare.divergence import Divergence
from graphscope.describe.json_reports import SCHEMA, step_report
from graphscope.describe.summary import OUTCOME_SIGNS
from graphscope.ir.decisions import placing_backend
from graphscope.ir.islands import IslandModel
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope.trace.model import Trace
from graphscope.trace.query import subject_names


def explain_divergence(
    page: Page, names: Sequence[str], traces: Sequence[Trace], found: Divergence | None
) -> None:
    """Write on `page` the first decision that differs, and how each trace took it and ended."""
    steps = (found.a, found.b) if found else (None, None)
    if found is None:
        page.paragraph("Both traces make the same decisions.", lead=Span("✓ ", "good"))
    else:
        trace, step = next((t, step) for t, step in zip(traces, steps, strict=True) if step)
        subject = found.op or ", ".join(subject_names(trace, step)[:6])
        decision = f"{step.name} of {subject}" if subject else step.name
        page.paragraph(
            f"The first decision that differs is {decision}.", "text!", Span("✗ ", "bad")
        )
    for name, trace, taken in zip(names, traces, steps, strict=True):
        page.heading(name)
        if taken is not None:
            run = trace.pass_of(taken.number)
            outcome = f"to {placing_backend(taken)}" if found and found.op else taken.outcome
            text = f"step {taken.number} ({run.name}): {outcome}"
            text += f": {taken.reason.text}" if taken.reason else ""
            sign = OUTCOME_SIGNS[taken.outcome]
            page.paragraph(text, lead=sign.with_text(f"{sign.text} "))
        elif found:
            page.paragraph("it never comes up", lead=Span("- ", "wire"))
        totals = _final_counts(trace)
        size = f"{plural(totals['op_count'], 'op')} in {plural(totals['island_count'], 'island')}"
        status = "" if trace.status == "ok" else f", {trace.status}"
        page.paragraph(f"ends as {size}{status}", "soft", Span("  "))


def _final_counts(trace: Trace) -> dict[str, int]:
    """Count the ops and islands at the end of a trace."""
    graph = trace.at("end")
    return {"op_count": len(graph.ops()), "island_count": len(IslandModel(graph).islands)}


def divergence_report(traces: Sequence[Trace], found: Divergence | None) -> dict[str, Any]:
    """The JSON form of a divergence, with each trace's final counts."""
    steps = (found.a, found.b) if found else (None, None)
    sides = {
        side: _final_counts(trace) | {"step": step and step_report(trace, step)}
        for side, trace, step in zip("ab", traces, steps, strict=True)
    }
    return {"schema": SCHEMA, "same": found is None, **sides}
