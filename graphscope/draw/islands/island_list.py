"""Draws a summary of a partition, and then a row for each island, with repeats shown once."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import chain

import numpy as np
from rich.cells import cell_len

from graphscope.base.wording import format_bytes, plural, printable
from graphscope.draw.islands.census import IslandCensus, Stretch
from graphscope.draw.layout.layout import Rect
from graphscope.draw.modules.layer_groups import layer_numbers
from graphscope.draw.modules.marks import step_marks
from graphscope.draw.scene.annotations import Annotations
from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.scene import Mark
from graphscope.draw.terminal.picture import MARK_INKS, short_backend
from graphscope.draw.terminal.shades import backend_cell, backend_strip
from graphscope.ir.binding import SizeBinding
from graphscope.ir.islands import brief_reason
from graphscope.ir.names import count_kinds, short_kind
from graphscope.modules.tree import Module
from graphscope.text.page import Page
from graphscope.text.spans import Line, Span, clip, justify, line_width, pad, shorten
from graphscope.text.terminal import TerminalText

_CAUSES_LISTED, _NOTE_CELLS = 4, 25
_MARKED = 40  # islands, of those that a step concerns
_PLACES = {
    (True, True): "islands",
    (True, False): "start",
    (False, True): "end",
    (False, False): "between",
}
_SIGNS = {Mark.JOINED: "+", Mark.REFUSED: "✗", Mark.ADDED: "~", Mark.CHANGED: "~"}


def partition_summary(census: IslandCensus, binding: SizeBinding, width: int) -> list[Line]:
    """Say how many islands there are on each backend, and how much is copied between them."""
    if not len(census):
        return TerminalText(
            width, _paragraph("There are no islands until backends are assigned.")
        ).lines
    counts = [
        f"{islands:,} on {short_backend(name)} ({plural(ops, 'op')})"
        for name, islands, ops in census.by_backend()
    ]
    text = f"{plural(len(census), 'island')}: {', '.join(counts)}."
    copied, unsized = census.copied(binding)
    if copied or unsized:
        sizes = f" at {binding.short_text()}" * bool(binding.sizes)
        text += f" {'Over ' * bool(unsized)}{format_bytes(copied)} is copied{sizes}."
    return TerminalText(width, _paragraph(text)).lines


def _paragraph(text: str) -> Page:
    page = Page()
    page.paragraph(text, "text!", Span(" "))
    return page


class IslandList:
    """The islands view as a list. An island's key is the id of its last op.

    Of layers that are cut alike, the one shown holds op `selected`, or else the step's first op.
    """

    is_whole = True

    def __init__(
        self, frame: Frame, annotations: Annotations, width: int, selected: int | None = None
    ) -> None:
        self._frame, self._overlay, self.width = frame, annotations.overlay, max(width, 24)
        self._census = census = IslandCensus(frame)
        self.heading = partition_summary(census, annotations.binding, width)
        self._selected = self._island_of(selected)
        self._top, self.height = list[Line](), 0
        if not len(census):
            return
        hops = enumerate(frame.hops[:_MARKED], start=1)
        self._hops = {self._island_of(hop.link.target.id): number for number, hop in hops}
        self._stretches = census.stretches([island for island in self._hops if island >= 0])
        self.heading += self._strip()
        self._top = list(self._causes())
        # Each stretch has a blank row, a title, and a row for each island of one layer.
        self._rows = len(self._top) + np.append(0, (2 + self._stretches.layer_sizes).cumsum())
        self.height = int(self._rows[-1])
        in_focus = self._island_of(next((op.id for op in frame.focus), None))
        self._wanted = self._selected if self._selected >= 0 else in_focus
        self._section = cache(self._make_section)

    def line(self, y: int) -> Line:
        if y < len(self._top):
            return self._top[y]
        top, stretch, shown = self._section_at(y)
        if y - top < 2:
            return self._section_title(stretch, shown) if y > top else []
        return clip(self._island_row(stretch.bounds[shown] + y - top - 2), self.width)

    def lines(self) -> Iterator[Line]:
        """The heading, and then every line."""
        return chain(self.heading, map(self.line, range(self.height)))

    def keys(self) -> list[int]:
        """The keys of the first islands."""
        rows = range(len(self._top), min(self.height, len(self._top) + 60))
        return [key for y in rows if (key := self.key_at(0, y)) is not None]

    def key_for(self, subject: int | Module) -> int | None:
        """The key of the island that holds an op."""
        island = self._island_of(subject) if isinstance(subject, int) else -1
        return self._key_of(island) if island >= 0 else None

    def rect(self, key: int) -> Rect | None:
        """Where an island's row starts; None if another layer's stands for it."""
        island = self._island_of(key)
        if island < 0:
            return None
        top, stretch, shown = self._section(
            int(self._stretches.firsts.searchsorted(island, "right")) - 1
        )
        is_shown = stretch.bounds[shown] <= island < stretch.bounds[shown + 1]
        return Rect(0, top + 2 + island - stretch.bounds[shown], 1, 1) if is_shown else None

    def key_at(self, x: int, y: int) -> int | None:
        """The key of the island on a row, if there is one."""
        if not len(self._top) <= y < self.height:
            return None
        top, stretch, shown = self._section_at(y)
        return self._key_of(stretch.bounds[shown] + y - top - 2) if y - top >= 2 else None

    def neighbour(self, key: int, dx: int, dy: int) -> int:
        """Up and down lead to the next row; left and right along all the islands, in order."""
        if dx or (rect := self.rect(key)) is None:
            return self._key_of(max(0, min(self._island_of(key) + dx, len(self._census) - 1)))
        return next(filter(None, (self.key_at(0, rect.y + n * dy) for n in (1, 3))), key)

    def _key_of(self, island: int) -> int:
        return int(self._census.table.flow.ids[self._census.last_ops[island]])

    def _island_of(self, op: int | None) -> int:
        """The number in the census of the island that holds an op, or -1."""
        graph = self._frame.graph
        if op is None or op not in graph:
            return -1
        found = np.flatnonzero(self._census.table.flow.ids == graph.outermost(graph.op(op)).id)
        return int(self._census.island_of[found[0]]) if len(found) else -1

    def _section_at(self, y: int) -> tuple[int, Stretch, int]:
        return self._section(int(self._rows.searchsorted(y, "right")) - 1)

    def _make_section(self, index: int) -> tuple[int, Stretch, int]:
        """A stretch with its first row, and the number of the layer that is shown of it."""
        stretch = self._stretches[index]
        shown = bisect.bisect_right(stretch.bounds, self._wanted) - 1
        return int(self._rows[index]), stretch, shown if 0 <= shown < len(stretch.bounds) - 1 else 0

    def _strip(self) -> Iterator[Line]:
        """A cell for each island, with a bracket under the longest run of layers that are alike."""
        census, lead = self._census, " in order "
        cells = backend_strip(self._frame, census.backends, self.width - len(lead))
        if self._selected >= 0:
            place = self._selected * len(cells) // len(census)
            cells[place] = cells[place].with_text("◆")
        yield [Span(lead, "wire"), *cells]
        longest = self._stretches.most_repeated()
        left, right = (
            n * len(cells) // len(census) for n in (longest.bounds[0], longest.bounds[-1])
        )
        for words in (f" the same cuts, ×{len(longest.layers):,} ", f" ×{len(longest.layers):,} "):
            if longest.layers[1:] and len(words) + 2 <= right - left:
                yield [
                    Span(
                        f"{' ' * (len(lead) + left)}╰{words.center(right - left - 2, '─')}╯",
                        "accent",
                    )
                ]
                return

    def _causes(self) -> Iterator[Line]:
        """The commonest reasons for which the first backend declined ops."""
        causes = self._census.causes()
        if causes:
            yield [Span("  ops  cut by", "wire")]
        shown = causes[: _CAUSES_LISTED + (len(causes) == _CAUSES_LISTED + 1)]
        for text, count, _ in shown:
            yield clip([Span(f"{count:>5,}  ", "bad!"), Span(printable(text))], self.width)
        if rest := causes[len(shown) :]:
            ops = sum(count for _, count, _ in rest)
            yield [Span(f"{ops:>5,}  ", "bad!"), Span(f"{len(rest):,} other causes", "soft")]

    def _section_title(self, stretch: Stretch, shown: int) -> Line:
        """Name the layer whose islands follow, and those that it stands for."""
        if not stretch.layers:
            is_first, is_last = not stretch.bounds[0], stretch.bounds[-1] == len(self._census)
            return [Span(f" {_PLACES[is_first, is_last]}", "text!")]
        layer = stretch.layers[shown]
        line = [Span(f" {shorten(printable(layer.path), self.width // 2)}", "text!")]
        if stretch.layers[1:]:
            line.append(
                Span(
                    f"  {layer_numbers(stretch.layers)} ×{len(stretch.layers):,} cut alike",
                    "accent",
                )
            )
        return clip(line, self.width)

    @cached_property
    def _marks(self) -> dict[int, Mark]:
        """The step's mark on each of the first few islands that it concerns."""
        marks = [
            (key, mark) for key, mark in step_marks(self._frame).items() if isinstance(key, int)
        ]
        return {self._island_of(key): mark for key, mark in marks[:_MARKED]}

    def _island_row(self, island: int) -> Line:
        """An island's label and backend, what it holds, and what cut it."""
        census, frame, table = self._census, self._frame, self._census.table
        ops, live = census.ops_of(island), frame.model.island_of[self._key_of(island)]
        mark, cell = self._marks.get(island, Mark.PLAIN), backend_cell(frame, live.backend)
        ink = MARK_INKS.get(mark, "text")
        line = [
            Span(f"{self._hops.get(island, _SIGNS.get(mark, '')):>2}", f"{ink}!"),
            cell,
            Span(" "),
        ]
        line.append(
            Span(
                live.label.ljust(len(f"I{len(table.flow.ids)}")),
                f"{ink}!",
                selected=island == self._selected,
            )
        )
        line += [
            Span(f" {pad(printable(short_backend(live.backend)), 4)}", cell.ink),
            Span(f"{len(ops):>4,}  ", "soft"),
        ]
        note, room = self._note(island, ops), self.width - line_width(line)
        holds_room = max(room - _NOTE_CELLS - 2, min(room, 24))
        kinds = [
            printable(short_kind(table.codes.kinds[kind]))
            for kind in table.flow.kinds[ops[:12]].tolist()
        ]
        lists = (
            " ".join(kinds),
            *(count_kinds(table.commonest_kinds(ops), n) for n in (4, 3, 2, 1)),
        )
        holds = next(
            (text for text in lists[len(ops) > 12 :] if cell_len(text) <= holds_room), lists[-1]
        )
        if self._overlay and self._overlay.unit != "ops":  # its label matters more than the kinds
            return justify([*line, Span(holds)], note, self.width)
        fits = line_width(note) + 2 <= room - holds_room
        return [*line, Span(pad(holds, holds_room)), *[Span("  "), *note] * fits]

    def _note(self, island: int, ops: np.ndarray) -> Line:
        """The overlay's amount for an island; or why its ops were declined, or what ends it."""
        table, overlay = self._census.table, self._overlay
        if overlay and overlay.unit != "ops":
            amount = overlay.total(
                overlay.amounts.get(key, 0) for key in table.flow.ids[ops].tolist()
            )
            return [Span(overlay.label(amount), overlay.ink(amount))]
        if len(reasons := np.unique(table.reasons[ops])) > 1 or reasons[0] >= 0:
            text = printable(table.codes.reasons[next(n for n in table.reasons[ops] if n >= 0)])
            more = f", +{len(reasons) - 1}" * (len(reasons) > 1)
            return [
                Span("✗ ", "bad"),
                Span(shorten(brief_reason(text), _NOTE_CELLS - 2 - len(more)) + more, "wire"),
            ]
        kind = self._census.cut_by[island]
        return [Span(f"cut by {printable(short_kind(table.codes.kinds[kind]))}", "wire")] * bool(
            kind >= 0
        )
