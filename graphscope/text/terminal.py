"""Lays a page out as lines of a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rich.cells import cell_len, chop_cells

from graphscope.base.wording import printable
from graphscope.text.op_names import telling_name
from graphscope.text.page import Block, Field, Figure, Heading, Linked, Page, Paragraph, Row, Table
from graphscope.text.spans import Line, Span, clip, line_width, pad

COMPACT_BELOW = 34  # columns; in a pane this narrow there is no height to spare either
_RULE_WIDTH = 60
_SHORTEST_NAME = 8


class Choice(NamedTuple):
    """The lines, from `first` up to `stop`, that a user can choose to take a link's action."""

    first: int
    stop: int
    action: str
    subject: Any


class TerminalText:
    """Pages laid out as lines of a given width, with the choices that their links offer."""

    def __init__(self, width: int, page: Page | None = None) -> None:
        self.width = max(width, 12)
        self.lines: list[Line] = []
        self.choices: list[Choice] = []
        if page is not None:
            self.add(page.blocks)

    def add(self, blocks: Iterable[Block]) -> None:
        """Lay out more blocks, below those that are there."""
        for block in blocks:
            if isinstance(block, Heading | None) and self.lines and self.lines[-1]:
                self.lines.append([])
            if isinstance(block, Linked):
                first = len(self.lines)
                self.add(block.blocks)
                self.choices.append(Choice(first, len(self.lines), block.action, block.subject))
            else:
                if isinstance(block, Table):
                    rows = enumerate(block.links, len(self.lines) + block.has_header)
                    self.choices += [Choice(y, y + 1, *link) for y, link in rows if link]
                self.lines += self._lay_out(block)

    def _lay_out(self, block: Block) -> Iterable[Line]:
        """Turn one block into lines."""
        match block:
            case Heading(text):
                label = clip([Span(printable(text) + " ", "soft")], self.width - 2)
                rule = "─" * (min(self.width, _RULE_WIDTH) - line_width(label))
                return [[*label, Span(rule, "faint")]]
            case Paragraph(text, lead):
                return self._wrap(_printable(text), _printable(lead or Span("")))
            case Field(label, text, label_width, copyable=True):
                return [[Span(printable(label).ljust(label_width), "wire"), _printable(text)]]
            case Field(label, text, label_width):
                least = label_width or (7 if self.width < COMPACT_BELOW else 9)
                width = max(least, min(cell_len(label) + 1, self.width // 2))
                return self._wrap(
                    _printable(text), Span(pad(printable(label), width - 1) + " ", "wire")
                )
            case Row(spans, elastic):
                return [self._fit_row([_printable(span) for span in spans], elastic)]
            case Table():
                return self._lay_out_table(block)
            case Figure(lines):
                return lines
        return []

    def _wrap(self, text: Span, lead: Span) -> Iterator[Line]:
        """Wrap text after `lead`, and indent its later lines by the width of `lead`."""
        indent = cell_len(lead.text)
        room = max(4, self.width - indent)
        rows = textwrap.wrap(text.text, room, break_on_hyphens=False) or [""]
        for index, row in enumerate(p for whole in rows for p in chop_cells(whole, room) or [""]):
            yield clip([Span(" " * indent) if index else lead, Span(row, text.ink)], self.width)

    def _fit_row(self, line: Line, elastic: int | None) -> Line:
        """Cut a line to the width, shortening the span at index `elastic` first."""
        if elastic is not None and (excess := line_width(line) - self.width) > 0:
            name = line[elastic].text
            line[elastic] = line[elastic].with_text(
                telling_name(name, None, cell_len(name) - excess)
            )
        return clip(line, self.width)

    def _lay_out_table(self, table: Table) -> Iterator[Line]:
        rows = [[_printable(cell) for cell in row] for row in table.rows]
        widths = [max(cell_len(cell.text) for cell in column) for column in zip(*rows, strict=True)]
        if rows and table.elastic is not None:
            spare = self.width - sum(widths) - 2 * (len(widths) - 1)
            widest = widths[table.elastic]
            widths[table.elastic] = min(widest, max(_SHORTEST_NAME, widest + spare))
        for row in rows:
            line = []
            for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
                text = telling_name(cell.text, None, width)
                fill, gutter = " " * (width - cell_len(text)), "  " * (column > 0)
                text = fill + text if column in table.right else text + fill
                line.append(cell.with_text(gutter + text))
            while line and not line[-1].text.strip():
                line.pop()
            yield clip([*line[:-1], *(s.with_text(s.text.rstrip()) for s in line[-1:])], self.width)


def _printable(span: Span) -> Span:
    """The span with its control characters escaped."""
    return span if span.text.isprintable() else span.with_text(printable(span.text))
