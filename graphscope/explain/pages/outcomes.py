"""Two compilations side by side."""

from __future__ import annotations

from collections.abc import Callable

from graphscope.base.wording import format_bytes
from graphscope.explain.outcome import CompileSummary
from graphscope.text.page import Page
from graphscope.text.spans import Line, Span

_STYLES = {"right": "good", "wrong": "bad!", "fails": "bad!"}


def compare_compilations(page: Page, current: CompileSummary, trial: CompileSummary) -> None:
    """Write a table that compares the current compilation with a trial of other options."""

    def row(label: str, a: int, b: int, show: Callable[[int], str] = "{:,}".format) -> Line:
        change = f"{'+' if b > a else '-'}{show(abs(b - a))}" if a != b else ""
        shown = Span(label, "wire"), Span(show(a)), Span(show(b), "text!")
        return [*shown, Span(change, "changed" if b > a else "good")]

    rows = [row("ops", current.ops, trial.ops), row("islands", current.islands, trial.islands)]
    for name in current.by_backend | trial.by_backend:
        a, b = (each.by_backend.get(name, (0, 0))[0] for each in (current, trial))
        rows.append(row(f"  on {name}", a, b))
    rows.append(row("bytes copied", current.crossing_bytes, trial.crossing_bytes, format_bytes))
    verdicts = (Span(each.outputs, _STYLES.get(each.outputs, "soft")) for each in (current, trial))
    rows.append([Span("outputs", "wire"), *verdicts, Span("")])
    page.table(rows, right=(1, 2, 3), header=("", "as it is", "with this", "change"))
    if current.sizes:
        sizes = " and ".join(dict.fromkeys((current.sizes, trial.sizes)))
        page.paragraph(f"Bytes are counted at {sizes}.", "soft")
    notes = {"As it is": current.error or current.detail, "With this": trial.error or trial.detail}
    if len(set(notes.values())) == 1:
        notes = {"Both": current.error or current.detail}
    for side, text in notes.items():
        if text:
            page.gap()
            page.paragraph(f"{side}: {text.rstrip('.')}.", "soft")
