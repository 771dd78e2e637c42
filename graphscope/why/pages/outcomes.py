"""Two compilations side by side."""

from __future__ import annotations

from collections.abc import Callable

from graphscope.ir.types import format_bytes
from graphscope.text.page import Page
from graphscope.text.spans import Line, Span
from graphscope.why.outcome import Outcome

_INKS = {"right": "good", "wrong": "bad!", "fails": "bad!"}


def explain_outcomes(page: Page, now: Outcome, then: Outcome) -> None:
    def figures(label: str, a: int, b: int, show: Callable[[int], str] = "{:,}".format) -> Line:
        change = f"{'+' if b > a else '-'}{show(abs(b - a))}" if a != b else ""
        shown = [
            Span(show(a)),
            Span(show(b), "text!"),
            Span(change, "changed" if b > a else "good"),
        ]
        return [Span(label, "wire"), *shown]

    rows = [figures("ops", now.ops, then.ops), figures("islands", now.islands, then.islands)]
    for name in now.by_backend | then.by_backend:
        a, b = (each.by_backend.get(name, (0, 0))[0] for each in (now, then))
        rows.append(figures(f"  on {name}", a, b))
    rows.append(figures("bytes copied", now.crossing_bytes, then.crossing_bytes, format_bytes))
    verdicts = (Span(each.outputs, _INKS.get(each.outputs, "soft")) for each in (now, then))
    rows.append([Span("outputs", "wire"), *verdicts, Span("")])
    page.table(rows, right=(1, 2, 3), header=("", "as it is", "with this", "change"))
    notes = {"As it is": now.error or now.detail, "With this": then.error or then.detail}
    if len(set(notes.values())) == 1:
        notes = {"Both": now.error or now.detail}
    for side, text in notes.items():
        if text:
            page.gap()
            page.paragraph(f"{side}: {text.rstrip('.')}.", "soft")
