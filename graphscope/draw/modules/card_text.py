"""Writes one card as lines of text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rich.cells import cell_len

from graphscope.base.wording import format_bytes, plural
from graphscope.draw.layout.layout import Rect
from graphscope.draw.modules.cards import Card, CardScene, LayerGroup, Output, Subject
from graphscope.draw.scene.overlay import Overlay
from graphscope.draw.scene.scene import Mark
from graphscope.draw.terminal.picture import MARK_INKS, SIGNS
from graphscope.ir.islands import brief_reason
from graphscope.modules.module_map import ModuleMap
from graphscope.modules.tree import Module
from graphscope.text.spans import Line, Span, clip, crop, line_width, shorten

BOX_PORT = 2  # the column at which wires meet a card that has a border
_MAX_INNER_ROWS, _MAX_WIRED_ROWS = 14, 4
_SIGNS = SIGNS | {Mark.JOINED: "+"}


@dataclass
class CardText:
    """A card's lines, the column at which wires meet it, and what can be selected on it."""

    lines: list[Line]
    port: int = 0
    subjects: dict[Subject, Rect] = field(default_factory=dict)
    asides: Sequence[Span] = ()  # the first that fits in the space to its right is shown

    @property
    def width(self) -> int:
        return max(map(line_width, self.lines))


class _Row(NamedTuple):
    """A row of a stack's table. With no `cells`, its name runs across all the columns."""

    name: Line
    cells: Sequence[Line] = ()
    subjects: dict[Subject, Rect] = {}  # noqa: RUF012


@dataclass
class CardWriter:
    """Writes cards of at most `limit` cells, with details as far as they fit in `room`.

    One that is `roomy` spells more out.
    """

    modules: ModuleMap
    overlay: Overlay | None
    limit: int
    room: int
    roomy: bool
    peak: float = 0  # the largest amount of the overlay in this picture

    def write(self, card: Card, is_read: bool) -> CardText:
        """Write a card and, if another card reads it, the label on its wire."""
        if card.role in ("input", "output"):
            return self._end(card)
        if card.role == "ops":
            line, subjects = self._ops_row(card, with_names=True)
            measure = self._measure(*(op.id for op in card.ops))
            line += self._far_inputs(card) + [Span("  "), *measure] * bool(measure)
            text = CardText([clip(line, self.limit)], 0, subjects, self._asides(card))
        elif card.role == "stack":
            text = self._stack(card, is_read)
        else:
            text = self._closed_module(card, is_read)
        if is_read and card.output:
            label = self._wire(card.output, with_bytes=card.role != "ops")
            text.lines.append(clip([Span(" " * text.port), *label], self.limit))
        return text

    def _with_details(self, line: Line, details: Sequence[Line], border: int = 0) -> Line:
        """Append to a line each detail that there is room for."""
        for detail in filter(None, details):
            if line_width(line) + 2 + line_width(detail) + border <= self.room:
                line = [*line, Span("  "), *detail]
        return line

    def amount(self, subject: Subject) -> float:
        """The overlay's amount for an op or a module."""
        if self.overlay is None:
            return 0
        if isinstance(subject, Module):
            return self.overlay.of_module(self.modules, subject)
        return self.overlay.amounts.get(subject, 0)

    def _ink(self, subject: Subject, mark: Mark) -> str:
        """The ink of a name: its mark's, or else the overlay's."""
        if mark in MARK_INKS or self.overlay is None:
            return f"{MARK_INKS.get(mark, 'text')}!"
        return f"{self.overlay.ink(self.amount(subject), self.peak)}!".replace("faint!", "wire")

    def _measure(self, *subjects: Subject) -> Line:
        """The overlay's label for some ops or a module, if it has one."""
        if self.overlay is None:
            return []
        amount = self.overlay.total(map(self.amount, subjects))
        label = self.overlay.label(amount)
        return [Span(label, self.overlay.ink(amount, self.peak))] * bool(label)

    def _wire(self, output: Output, *, with_bytes: bool) -> Line:
        """A wire and its label: the shape, and the bytes where they matter."""
        shape = output.shape + f" +{output.others}" * bool(output.others)
        line = [
            Span("⇣", "changed") if output.crosses else Span("│", "wire"),
            Span(f" {shape}", "wire"),
        ]
        if output.nbytes is not None and (output.crosses or (with_bytes and self.roomy)):
            line.append(
                Span(f"  {format_bytes(output.nbytes)}", "changed" if output.crosses else "wire")
            )
        return line

    def _end(self, card: Card) -> CardText:
        """An input or an output: its name and its type."""
        assert card.output is not None
        shown = card.role == "input" or card.around.parent is None
        title = shorten(card.title, self.limit - 2)
        line = [Span("○ " if card.role == "input" else "▼ ", "wire"), Span(title, "soft")]
        line = self._with_details(line, [[Span(card.output.shape, "wire")] * shown])
        return CardText([line], 0, {card.subject: Rect(2, 0, cell_len(title), 1)})

    def _ops_row(self, card: Card, *, with_names: bool) -> tuple[Line, dict[Subject, Rect]]:
        """A chain of ops on one row. An arrow joins those of one island."""
        if card.tally is not None:
            line = [
                Span(f"{_SIGNS.get(card.mark, '⋮')} ", MARK_INKS.get(card.mark, "wire")),
                Span(card.title, "soft"),
            ]
            line = self._with_details(line, [card.tally.cells])
            return line, {card.subject: Rect(2, 0, cell_len(card.title), 1)}
        line, subjects = (
            [card.ops[0].cell, *[Span(" ≠", "bad!")] * card.is_wrong],
            dict[Subject, Rect](),
        )
        if card.title not in ("", card.ops[0].text):
            line.append(Span(f" {card.title} ", "soft"))
        for before, op in zip([None, *card.ops], card.ops, strict=False):
            if before is not None:
                line += [Span(" →", "wire")] if op.island == before.island else [Span(" "), op.cell]
            text = _SIGNS.get(op.mark, "") + op.text + " ▸" * op.has_bodies
            subjects[op.id] = Rect(line_width(line) + 1, 0, cell_len(text), 1)
            line += [Span(" "), Span(text, self._ink(op.id, op.mark))]
            line += [Span(f" {op.name}", "soft")] * bool(op.name and with_names)
            line += [Span(f" {op.scalar}", "wire")] * bool(op.scalar)
        return line, subjects

    def _asides(self, card: Card) -> list[Span]:
        """Why a chain of ops was declined, in full and in brief; or the kinds of those counted."""
        if card.tally is not None:
            return [Span(f"  {card.tally.kinds}", "wire")]
        causes = {op.declined for op in card.ops}
        if len(causes) > 1 or not all(causes) or (self.overlay and self.overlay.unit != "ops"):
            return []
        cause = causes.pop()
        return [Span(f"  ✗ {text}", "wire") for text in (cause, brief_reason(cause))]

    def _far_inputs(self, card: Card) -> Line:
        if not card.far_inputs:
            return []
        more = f" +{len(card.far_inputs) - 1}" * bool(card.far_inputs[1:])
        return [
            Span(" ◄─ ", "wire"),
            Span(shorten(card.far_inputs[0], self.limit // 3) + more, "soft"),
        ]

    def _name(self, card: Card, sign: str = "▸") -> Line:
        """A module's sign and name. The sign is the step's mark, if it has one."""
        ink = MARK_INKS.get(card.mark, "wire")
        name = Span(
            shorten(card.title, max(12, self.limit - 18)), self._ink(card.subject, card.mark)
        )
        return [
            Span(f"{_SIGNS.get(card.mark, sign)} ", f"{ink}!"),
            name,
            *[Span(" ≠", "bad!")] * card.is_wrong,
        ]

    def _closed_module(self, card: Card, is_read: bool) -> CardText:
        assert (tally := card.tally) is not None
        parts = [self._measure(card.subject), [Span(plural(tally.ops, "op"), "soft")], tally.cells]
        parts += [[Span(plural(tally.islands, "island"), "soft")]] * bool(tally.islands)
        parts += [[Span(tally.kinds, "wire")]] * (self.roomy and not tally.cells)
        name = self._name(card)
        line = self._with_details(name, parts, border=4)
        lines = self._bordered(card, [line], "╭╮╰╯─│┬", self._far_inputs(card), [], is_read)
        return CardText(lines, BOX_PORT, {card.subject: Rect(4, 1, cell_len(name[1].text), 1)})

    def _bordered(
        self, card: Card, rows: list[Line], glyphs: str, title: Line, footer: Line, is_read: bool
    ) -> list[Line]:
        """Put a border around rows, with a title after the port above and a footer below."""
        ink = MARK_INKS.get(card.mark, "wire")
        top_left, top_right, bottom_left, bottom_right, across, down, port = list(glyphs)
        inner = max(*map(line_width, rows), line_width(title) + 3, line_width(footer) + 3)
        inner = min(inner, self.limit - 4)
        title, footer = (clip(each, inner - 2) for each in (title, footer))
        title += [Span(" ")] * bool(title)
        above = Span("▼", "wire") if card.sources else Span(across, ink)
        top = [Span(top_left + across, ink), above, *title]
        top.append(Span(across * (inner + 3 - line_width(top)) + top_right, ink))
        rule = across * (inner - 1 - line_width(footer))
        bottom = [Span(bottom_left + across + (port if is_read else across) + rule, ink), *footer]
        sides = (
            [Span(f"{down} ", ink), *crop(clip(r, inner), 0, inner), Span(f" {down}", ink)]
            for r in rows
        )
        return [top, *sides, [*bottom, Span(across + bottom_right, ink)]]

    def _stack(self, card: Card, is_read: bool) -> CardText:
        """A stack's card: a table of its groups of layers, and of what one of them holds."""
        assert card.tally is not None
        rows = list(self._stack_rows(card))
        widths = (
            [max(line_width(row.name) for row in rows if row.cells)]
            if any(r.cells for r in rows)
            else []
        )
        widths += [
            max(map(line_width, column))
            for column in zip(*(r.cells for r in rows if r.cells), strict=True)
        ]
        while widths and sum(width + 2 for width in widths if width) + 2 > self.limit:
            widths.pop()
        lines, subjects = [], dict[Subject, Rect]()
        for y, row in enumerate(rows, start=1):
            line = crop(row.name, 0, widths[0]) if row.cells and widths else row.name
            for n, (cell, width) in enumerate(zip(row.cells, widths[1:], strict=False)):
                gap = [Span(" " * (width - line_width(cell)))]
                line += [Span("  "), *(gap + cell if n < 3 else cell + gap)] * bool(width)
            lines.append(line)
            subjects |= {k: r._replace(x=r.x + 2, y=y) for k, r in row.subjects.items()}
        count = sum(len(group.layers) for group in card.groups)
        name = self._name(card, "▾")
        title = [
            Span(" "),
            *name,
            Span(f"  ×{count:,}{' alike' * (not card.groups[1:])}", "accent"),
        ]
        total = [span.with_text(f" {span.text} ") for span in self._measure(card.subject)]
        footer = [Span(f" {card.tally.counts} ", "soft"), *total]
        lines = self._bordered(
            card, lines, "╔╗╚╝═║╤", title + self._far_inputs(card), footer, is_read
        )
        return CardText(
            lines, BOX_PORT, {card.subject: Rect(6, 0, cell_len(name[1].text), 1)} | subjects
        )

    def _stack_rows(self, card: Card) -> Iterator[_Row]:
        assert card.tally is not None
        has_islands, is_split = bool(card.tally.islands), bool(card.groups[1:])
        inside = [each for group in card.groups if group.inside for each in group.inside.cards]
        if is_split or any(each.role == "module" for each in inside):
            islands = ("islands" if self.roomy else "isl") * has_islands
            last = ("declined" if has_islands else "holds") * self.roomy
            words = ("ops", islands, self.overlay.column if self.overlay else "", "", last)
            yield _Row([Span("  in each", "wire")], [[Span(word, "wire")] for word in words])
        for group in card.groups:
            if is_split:
                yield self._group_row(group)
            if group.inside is not None:
                yield from self._inner_rows(group.inside, "  " * is_split)

    def _group_row(self, group: LayerGroup) -> _Row:
        row = self._module_row(group.card, "", "▾" if group.inside else "▸")
        odd = [Span(" ≠", "changed!")] * (group.is_odd and not group.card.is_wrong)
        return row._replace(name=row.name + odd)

    def _module_row(self, card: Card, indent: str, sign: str = "▸") -> _Row:
        assert (tally := card.tally) is not None
        name = self._name(card, sign)
        counts = (f"{tally.ops:,}", f"{tally.islands:,}" * bool(tally.islands))
        cells = [*([Span(count, "soft")] for count in counts), self._measure(card.subject)]
        cells += [tally.cells, [Span(tally.kinds, "wire")] * self.roomy]
        where = Rect(len(indent) + 2, 0, cell_len(name[1].text), 1)
        return _Row([Span(indent), *name], cells, {card.subject: where})

    def _inner_rows(self, scene: CardScene, indent: str) -> Iterator[_Row]:
        """The cards of one layer as rows, with the wires between them if they are few."""
        cards = scene.cards[: _MAX_INNER_ROWS - (len(scene.cards) > _MAX_INNER_ROWS)]
        for card, below in zip(cards, [*cards[1:], None], strict=False):
            if card.role == "ops":
                line, subjects = self._ops_row(card, with_names=False)
                measure = [Span("  "), *self._measure(*(op.id for op in card.ops))]
                moved = {
                    key: rect._replace(x=rect.x + len(indent)) for key, rect in subjects.items()
                }
                yield _Row([Span(indent), *line, *measure], (), moved)
            else:
                yield self._module_row(card, indent)
            is_wired = below is not None and card in below.sources and not indent
            if is_wired and len(cards) <= _MAX_WIRED_ROWS and card.output and card.output.shape:
                yield _Row(self._wire(card.output, with_bytes=True))
        if len(cards) < len(scene.cards):
            yield _Row([Span(f"{indent}… {len(scene.cards) - len(cards)} more rows", "wire")])
