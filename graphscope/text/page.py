"""A page as data: the blocks that a feature writes and a renderer lays out.

Text is always plain, so nothing from a model can be taken for markup. An `ink` is the palette's
name for what the text means, such as "good", "bad" or "soft"; palette.py lists them all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from graphscope.ir.types import Shape
from graphscope.text.spans import Line, Span

T = TypeVar("T")


class Heading(NamedTuple):
    """The start of a section."""

    text: str


class Paragraph(NamedTuple):
    """Text that wraps, and hangs from its `lead`: a bullet, a sign or an indent."""

    text: Span
    lead: Span | None


class Field(NamedTuple):
    """A labelled value."""

    label: str
    text: Span
    label_width: int  # at least, so that neighbours line up
    copyable: bool  # it is a command or an option, never to be wrapped or cut


class Row(NamedTuple):
    """One line, which is cut if it does not fit."""

    spans: Line
    elastic: int | None  # the span to shorten first


class Table(NamedTuple):
    """Rows of cells in aligned columns."""

    rows: list[Line]
    right: Sequence[int]  # the columns that are aligned to the right
    has_header: bool
    elastic: int | None  # the column to shorten if the table does not fit
    links: Sequence[tuple[str, Any] | None] = ()  # the action and subject of each row, header aside


class Figure(NamedTuple):
    """Lines that are laid out already: a drawing, a chart or source text."""

    lines: Sequence[Line]


class Linked(NamedTuple):
    """Blocks that the TUI lets a user choose, with the action to take and its argument."""

    blocks: list[Block]
    action: str
    subject: Any


Block = Heading | Paragraph | Field | Row | Table | Figure | Linked | None  # None is a gap


class Page:
    """A list of blocks, with a method to append each kind.

    `list_limit` is the most items that `limited` lets through. `compact` asks a feature to save
    height, and put what matters first. `short_shape` abbreviates the names in a shape, for a page
    that is shown beside their key.
    """

    def __init__(self, list_limit: int | None = None, *, compact: bool = False) -> None:
        self.blocks: list[Block] = []
        self.compact, self._list_limit = compact, list_limit
        self.short_shape: Callable[[Shape | None], Shape | None] = lambda shape: shape

    @contextmanager
    def link(self, action: str, subject: Any = None) -> Iterator[None]:
        """Link the blocks that are written inside the `with` to an action of the TUI."""
        first = len(self.blocks)
        yield
        self.blocks[first:] = [Linked(self.blocks[first:], action, subject)]

    def title(self, verdict: str, ink: str, subject: str = "") -> None:
        """Write the first line: a verdict in bold, and then what it is about."""
        self.row(Span(verdict, f"{ink}!"), Span(f"  {subject}"))
        if not self.compact:
            self.gap()

    def heading(self, text: str) -> None:
        self.blocks.append(Heading(text))

    def paragraph(self, text: str, ink: str = "text", lead: Span | None = None) -> None:
        """Write text that wraps, after an optional bullet or sign."""
        self.blocks.append(Paragraph(Span(text, ink), lead))

    def check(self, text: str) -> None:
        """Write a condition that holds, after a check mark."""
        self.paragraph(text, lead=Span("✓ ", "good"))

    def field(self, label: str, text: str, ink: str = "text", *, label_width: int = 0) -> None:
        """Write a labelled value."""
        self.blocks.append(Field(label, Span(text, ink), label_width, copyable=False))

    def command(self, text: str, label: str = "", *, label_width: int = 0) -> None:
        """Write a command or an option, kept whole so that it can be pasted."""
        self.blocks.append(Field(label, Span(text, "accent"), label_width, copyable=True))

    def row(self, *spans: Span, elastic: int | None = None) -> None:
        """Write one line that is cut to fit, starting with the span at index `elastic`."""
        self.blocks.append(Row(list(spans), elastic))

    def table(
        self,
        rows: Sequence[Sequence[str | Span]],
        right: Sequence[int] = (),
        *,
        header: Sequence[str] = (),
        elastic: int | None = None,
        links: Sequence[tuple[str, Any] | None] = (),
    ) -> None:
        """Write a table, with the columns in `right` aligned right and `elastic` cut to fit.

        `links` has, for each row, an action of the TUI and its subject.
        """
        cells = [[Span(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
        top = [[Span(name, "soft") for name in header]] if header else []
        self.blocks.append(Table([*top, *cells], right, bool(header), elastic, links))

    def figure(self, lines: Sequence[Line]) -> None:
        """Write lines that are laid out already."""
        self.blocks.append(Figure(lines))

    def gap(self) -> None:
        """Leave a blank line."""
        self.blocks.append(None)

    def limited(self, items: Sequence[T]) -> Iterator[T]:
        """Yield the items up to the page's limit, and then write how many more there are."""
        shown = items[: self._list_limit]
        yield from shown
        if len(shown) < len(items):
            self.row(Span(f"… and {len(items) - len(shown):,} more", "wire"))
