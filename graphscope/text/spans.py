"""Styled text with no markup to parse, so that a model's names stay text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment


class Span(NamedTuple):
    """A run of text in one style."""

    text: str
    ink: str = "text"  # the name of its colour, as listed in palette.py
    tint: str = ""  # the name of its background, likewise
    selected: bool = False

    def with_text(self, text: str) -> Span:
        return Span(text, self.ink, self.tint, self.selected)


Line: TypeAlias = list[Span]


def plain_text(lines: Iterable[Line]) -> str:
    """Join lines into a string, without styles or trailing spaces."""
    return "".join("".join(span.text for span in line).rstrip() + "\n" for line in lines)


def line_width(line: Line) -> int:
    """The number of terminal cells that a line takes."""
    return sum(cell_len(span.text) for span in line)


def shorten(text: str, cells: int) -> str:
    """Cut text to fit in `cells`, with … in place of what is left out.

    Exporters put the telling part of a name last, so the cut is nearer the front.
    """
    if cell_len(text) <= cells:
        return text
    if cells < 2:
        return "…"[: max(0, cells)]
    head = set_cell_size(text, (cells - 1) // 4).rstrip()
    tail = text[-cells:]
    while cell_len(head) + 1 + cell_len(tail) > cells:
        tail = tail[1:]
    return f"{head}…{tail}"


def pad(text: str, cells: int) -> str:
    """Shorten or pad text to exactly `cells`."""
    return set_cell_size(shorten(text, cells), cells)


def clip(line: Line, cells: int) -> Line:
    """Cut the end off a line to fit in `cells`, and show the cut with …."""
    if line_width(line) <= cells:
        return line
    kept: Line = []
    for span in line:
        if cell_len(span.text) >= cells:
            last = span.with_text(set_cell_size(span.text, max(0, cells - 1)) + "…")
            return [*kept, last] if cells > 0 else kept
        kept.append(span)
        cells -= cell_len(span.text)
    return kept


def justify(left: Line, right: Line, cells: int) -> Line:
    """Join two lines into one of `cells`, with `right` at its right edge and `left` cut to fit."""
    left = clip(left, cells - line_width(right) - 1)
    return [*left, Span(" " * max(0, cells - line_width(left) - line_width(right))), *right]


def crop(line: Line, left: int, width: int) -> Line:
    """Take exactly `width` cells of a line, from column `left`, padding with spaces.

    `left` may be negative.
    """
    kept, skip, room = [], max(0, left), width
    for span in [Span(" " * -left), *line] if left < 0 else line:
        cells = cell_len(span.text)
        if skip >= cells or room <= 0:
            skip -= min(skip, cells)
            continue
        if skip or cells > room:
            text = Segment(span.text).split_cells(skip)[1].text if skip else span.text
            cells, skip = min(cells - skip, room), 0
            span = span.with_text(set_cell_size(text, cells))
        kept.append(span)
        room -= cells
    return [*kept, Span(" " * room)] if room > 0 else kept


def wrap_line(line: Line, width: int) -> list[Line]:
    """Wrap a line into rows of `width` cells, breaking between words where it can."""
    rows, left, total = [], 0, line_width(line)
    while total - left > width:
        words = "".join(span.text for span in crop(line, left, width)).rpartition(" ")[0]
        cells = cell_len(words) + 1 if cell_len(words) > width // 2 else width
        rows.append(crop(crop(line, left, cells), 0, width))
        left += cells
    return [*rows, crop(line, left, width)]


def join_names(names: Sequence[str]) -> str:
    """Join the first twelve names with commas, and count the rest."""
    return ", ".join([*names[:12], *[f"and {len(names) - 12:,} more"] * (len(names) > 12)])


def join_first(texts: Sequence[str], limit: int) -> str:
    """Join the first `limit` texts with commas, and end in … if there are more."""
    return ", ".join([*texts[:limit], "…"] if len(texts) > limit else texts)
