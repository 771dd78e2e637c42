"""A canvas of terminal cells."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby

from rich.cells import cell_len

from graphscope.text.spans import Line, Span

MARGIN = 1  # a tint reaches one cell past its boxes
_BLANK = Span(" ")


class CellCanvas:
    """A few rows of terminal cells to paint on. Blank cells cost nothing."""

    def __init__(self, height: int) -> None:
        self._rows: list[dict[int, Span]] = [{} for _ in range(height)]

    def put(self, x: int, y: int, text: str, ink: str, selected: bool = False) -> int:
        """Write text over the cells' tint, and return the column after it."""
        row = self._rows[y]
        for character in text:
            width = cell_len(character)
            if not width:  # an accent belongs to the cell before
                previous = row.get(x - 1, _BLANK)
                row[x - 1] = previous.with_text(previous.text + character)
            for cell in range(x, x + width):
                tint = row.get(cell, _BLANK).tint
                row[cell] = Span(character if cell == x else "", ink, tint, selected)
            x += width
        return x

    def tint(self, left: int, right: int, rows: Iterable[int], tint: str) -> None:
        """Blank the columns from `left` to `right` of these rows, with a background tint."""
        for y in rows:
            self._rows[y].update(dict.fromkeys(range(left, right + 1), Span(" ", tint=tint)))

    def lines(self) -> list[Line]:
        return [_row_to_line(row) for row in self._rows]


def _row_to_line(row: dict[int, Span]) -> Line:
    """Turn a row's cells into a line, with one span for each run of the same style."""
    spans, column = [], -MARGIN
    for x in sorted(row):
        if x > column:
            spans.append(Span(" " * (x - column)))
        spans.append(row[x])
        column = x + 1
    runs = groupby(spans, key=lambda span: span[1:])
    return [Span("".join(span.text for span in run), *style) for style, run in runs]
