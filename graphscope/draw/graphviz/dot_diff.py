"""DOT text, with the lines that a step changed marked."""

from __future__ import annotations

import difflib
import re
from typing import NamedTuple

from rich.cells import cell_len

from graphscope.draw.layout.layout import Rect
from graphscope.text.spans import Line, Span

_INKS = {"+": "good", "-": "bad"}
_MARKUP = re.compile(r"(</?(?:font|b|br)\b[^>]*>)")


class DotLine(NamedTuple):
    """One line of a diff of DOT text."""

    sign: str  # "+", "-" or " "
    text: str

    def spans(self) -> Line:
        """Colour the line, with its labels' markup dimmed so that names and shapes stand out."""
        ink, tint = _INKS.get(self.sign, "soft"), _INKS.get(self.sign, "")
        parts = _MARKUP.split(self.text.expandtabs(2))
        inks = (ink, ink if tint else "faint")  # text and tags alternate
        spans = [Span(part, inks[n % 2], tint) for n, part in enumerate(parts)]
        return [Span(f"{self.sign} ", f"{ink}!", tint), *spans]


class DotText:
    """A diff of DOT text, with the size and the lines that let it be scrolled like a picture."""

    def __init__(self, rows: list[DotLine]) -> None:
        self.rows = rows
        self.width = 2 + max((cell_len(row.text.expandtabs(2)) for row in rows), default=0)
        self.height = len(rows)
        self.changes = [Rect(0, y, 1, 1) for y, row in enumerate(rows) if row.sign != " "]

    def line(self, y: int) -> Line:
        return self.rows[y].spans()


def diff_dot(before: str, after: str) -> list[DotLine]:
    """Compare two DOT texts line by line, and return every line with its sign."""
    old, new = before.splitlines(), after.splitlines()
    lines = []
    for tag, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            lines += [DotLine("-", text) for text in old[a:b]]
        lines += [DotLine(" " if tag == "equal" else "+", text) for text in new[c:d]]
    return lines
