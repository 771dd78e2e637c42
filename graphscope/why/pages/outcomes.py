"""Two compilations side by side."""

from __future__ import annotations

from collections.abc import Callable

from graphscope.ir.names import printable
from graphscope.ir.types import format_bytes
from graphscope.text.page import Page
from graphscope.text.spans import Span, pad
from graphscope.why.outcome import Outcome

_LABEL, _COLUMN = 20, 17
_INKS = {"right": "good", "wrong": "bad!", "fails": "bad!"}


def explain_outcomes(page: Page, now: Outcome, then: Outcome) -> None:
    def row(label: str, *cells: Span) -> None:
        columns = (cell._replace(text=cell.text.rjust(_COLUMN)) for cell in cells)
        page.line(Span(pad(printable(label), _LABEL), "wire"), *columns)

    def figures(label: str, a: int, b: int, show: Callable[[int], str] = "{:,}".format) -> None:
        change = f"{'+' if b > a else '-'}{show(abs(b - a))}" if a != b else ""
        row(
            label,
            Span(show(a)),
            Span(show(b), "text!"),
            Span(change, "changed" if b > a else "good"),
        )

    row("", Span("as it is", "soft"), Span("with this", "text!"))
    figures("ops", now.ops, then.ops)
    figures("islands", now.islands, then.islands)
    for name in now.by_backend | then.by_backend:
        a, b = (each.by_backend.get(name, (0, 0))[0] for each in (now, then))
        figures(f"  on {name}", a, b)
    figures("bytes crossing", now.crossing_bytes, then.crossing_bytes, format_bytes)
    row("outputs", *(Span(each.outputs, _INKS.get(each.outputs, "soft")) for each in (now, then)))
    notes = {"As it is": now.error or now.detail, "With this": then.error or then.detail}
    if len(set(notes.values())) == 1:
        notes = {"Both": now.error or now.detail}
    for side, text in notes.items():
        if text:
            page.gap()
            page.paragraph(f"{side}: {text.rstrip('.')}.", "soft")
