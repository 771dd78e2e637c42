"""A few shapes of text, laid out to a width: what the inspector and `diff` are written with."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from rich.cells import cell_len, chop_cells

from graphscope.ir.names import printable
from graphscope.text.spans import Line, Span, clip, line_width, pad

T = TypeVar("T")
NARROW = 34  # below this there is no height to spare either


class Choice(NamedTuple):
    """Lines that can be chosen in the TUI, and what that does."""

    first: int
    stop: int
    action: str
    subject: Any


class Page:
    def __init__(self, width: int, list_limit: int | None = None) -> None:
        self.width = max(width, 12)
        self.narrow = width < NARROW
        self.lines: list[Line] = []
        self.choices: list[Choice] = []
        self._list_limit = list_limit

    @contextmanager
    def choice(self, action: str, subject: Any = None) -> Iterator[None]:
        first = len(self.lines)
        yield
        self.choices.append(Choice(first, len(self.lines), action, subject))

    def line(self, *spans: Span) -> None:
        self.lines.append(clip([s._replace(text=printable(s.text)) for s in spans], self.width))

    def gap(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append([])

    def title(self, verdict: str, ink: str, subject: str = "") -> None:
        self.line(Span(verdict, f"{ink}!"), Span(f"  {subject}"))
        if not self.narrow:
            self.gap()

    def heading(self, text: str) -> None:
        self.gap()
        label = clip([Span(printable(text) + " ", "soft")], self.width - 2)
        self.lines.append([*label, Span("─" * (min(self.width, 60) - line_width(label)), "faint")])

    def paragraph(self, text: str, ink: str = "text", lead: Span | None = None) -> None:
        indent = cell_len(lead.text) if lead else 0
        room = max(4, self.width - indent)
        rows = textwrap.wrap(printable(text), room, break_on_hyphens=False) or [""]
        for index, row in enumerate(p for whole in rows for p in chop_cells(whole, room) or [""]):
            self.line(lead if lead and not index else Span(" " * indent), Span(row, ink))

    def field(self, label: str, text: str, ink: str = "text") -> None:
        width = max(7 if self.narrow else 9, min(cell_len(label) + 1, self.width // 2))
        self.paragraph(text, ink, Span(pad(printable(label), width - 1) + " ", "wire"))

    def table(self, rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> None:
        """The columns in `right` are aligned to the right."""
        cells = [[printable(cell) for cell in row] for row in rows]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            padded = (
                gaps[n] + cell if n in right else cell + gaps[n] for n, cell in enumerate(row)
            )
            self.line(Span("  ".join(padded).rstrip()))

    def check(self, text: str) -> None:
        self.paragraph(text, lead=Span("✓ ", "good"))

    def some(self, items: Sequence[T]) -> Iterator[T]:
        """The items that there is room for; it then says how many more there are."""
        shown = items[: self._list_limit]
        yield from shown
        if len(shown) < len(items):
            self.line(Span(f"… and {len(items) - len(shown):,} more", "wire"))
