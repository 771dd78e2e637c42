"""Lays out and paints the cards of the modules view, as wide as a pane allows."""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rich.cells import cell_len

from graphscope.base.wording import printable
from graphscope.draw.layout.layout import Rect
from graphscope.draw.layout.ordering import RowItem, build_layers
from graphscope.draw.layout.placement import assign_columns
from graphscope.draw.layout.routing import Route, route_gap
from graphscope.draw.modules.card_maker import CardMaker
from graphscope.draw.modules.card_scene import SceneBuilder
from graphscope.draw.modules.card_text import CardText, CardWriter
from graphscope.draw.modules.cards import Card, CardScene, Subject
from graphscope.draw.scene.annotations import Annotations
from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.scene import Box, Scene, Wire
from graphscope.draw.scene.stubs import nets_to_cut
from graphscope.draw.terminal.cells import MARGIN, CellCanvas
from graphscope.draw.terminal.drawing import nearest_in_direction
from graphscope.draw.terminal.glyphs import DOWN, LEFT, LIGHT, RIGHT, UP, glyph
from graphscope.ir.binding import SizeBinding
from graphscope.modules.tree import Module
from graphscope.text.spans import Line, Span, crop, justify, line_width, shorten

_ROOMY_FROM = 64  # columns
_MAX_TRUNKS = 5  # long wires that pass one row; the others are only named


class _Band(NamedTuple):
    """One row of cards, and the gap below it."""

    y: int
    items: list[RowItem]
    rows: int
    routes: list[Route]
    tracks: int


class CardPicture:
    """A module drawn as cards and wires, with each band painted when it is first needed.

    Branches stand side by side if they fit in `width` cells, if need be with less on each card.
    Otherwise each card has a row of its own. A stack shows the layer that holds `selected`.
    """

    is_whole = True

    def __init__(
        self,
        frame: Frame,
        module: Module,
        annotations: Annotations,
        width: int,
        selected: Subject | None = None,
    ) -> None:
        self._modules, self._room = frame.modules, width
        room, is_wide = max(24, width - MARGIN), width >= _ROOMY_FROM
        maker = CardMaker(frame, annotations, max(8, min(32, room - (54 if is_wide else 32))))
        writer = CardWriter(frame.modules, annotations.overlay, room, room, is_wide)
        long, short = min(room - 10, 48), min(room // 3, 26)
        for chain_cells, in_one_column in ((long, False), (short, False), (long, True)):
            self.scene = SceneBuilder(maker, chain_cells, self._home(selected)).scene(module)
            self._cut_crowded_wires()
            writer.peak = max(map(writer.amount, _subjects(self.scene)), default=0)
            self._lay_out(writer, in_one_column)
            if self.width <= width:
                break
        if self.width > width:  # make room for the wires that pass on the left
            writer.limit = max(24, room - (self.width - width))
            self._lay_out(writer, in_one_column=True)
        self._selected = self.key_for(selected) if selected is not None else None
        self._painted: dict[int, list[Line]] = {}

    def line(self, y: int) -> Line:
        """The picture's line `y`. Its band is painted once, and kept."""
        index = bisect.bisect_right(self._bands, y, key=lambda band: band.y) - 1
        if index not in self._painted:
            self._painted[index] = self._paint_band(self._bands[index])
        line = self._painted[index][y - self._bands[index].y]
        rect = self._rects.get(self._selected) if self._selected is not None else None
        if rect is None or rect.y != y:
            return line
        lit = [span._replace(selected=True) for span in crop(line, rect.x, rect.width)]
        return crop(line, 0, rect.x) + lit + crop(line, rect.x + rect.width, self.width)

    def lines(self) -> Iterator[Line]:
        return map(self.line, range(self.height))

    def keys(self) -> list[Subject]:
        """What can be selected, from the top."""
        return list(self._rects)

    def rect(self, key: Subject) -> Rect | None:
        """The cells of an op's or a module's name; None if it is not shown."""
        return self._rects.get(key)

    def key_for(self, subject: Subject) -> Subject | None:
        """The op or module itself if it is shown, or else the closed module that holds it."""
        home = self._home(subject)
        around = (subject, *(home.lineage() if home else ()))
        return next((key for key in around if key in self._rects), None)

    def key_at(self, x: int, y: int) -> Subject | None:
        """What a click on this cell selects: the nearest name on the card there."""
        hit = [
            k
            for k, r in self._card_rects.items()
            if 0 <= x - r.x < r.width and 0 <= y - r.y < r.height
        ]
        rects = self._rects
        return min(hit, key=lambda k: (abs(rects[k].y - y), abs(rects[k].centre - x)), default=None)

    def neighbour(self, key: Subject, dx: int, dy: int) -> Subject:
        """The nearest name in the direction of an arrow key."""
        return nearest_in_direction(self._rects, key, dx, dy)

    def _home(self, subject: Subject | None) -> Module | None:
        return self._modules.home(subject) if isinstance(subject, int) else subject

    def _cut_crowded_wires(self) -> None:
        """Name, in place of drawing them, the longest wires wherever too many run side by side."""
        cards = self.scene.cards
        ranks = _ranks(cards)
        spans: dict[Card, tuple[int, int]] = {}
        for card in cards:
            for source in card.sources:
                spans[source] = ranks[source] + 1, max(ranks[card], spans.get(source, (0, 0))[1])
        cut = nets_to_cut(spans, _MAX_TRUNKS, lambda _: False)
        for card in cards if cut else ():
            far = [s for s in card.sources if s in cut and ranks[card] > ranks[s] + 1]
            card.sources = [source for source in card.sources if source not in far]
            card.far_inputs += [source.title or source.ops[-1].text for source in far]

    def _lay_out(self, writer: CardWriter, in_one_column: bool) -> None:
        """Write the cards, place them, and route the wires between them."""
        cards = self.scene.cards
        index = {card: n for n, card in enumerate(cards)}
        wires = [Wire(index[s], index[s], n) for card, n in index.items() for s in card.sources]
        read = {wire.source for wire in wires}
        ranks = _one_card_a_row(cards) if in_one_column else _ranks(cards)
        abreast, self._texts = Counter(ranks.values()), []
        for card, n in index.items():
            writer.room = (writer.limit + 1) // abreast[ranks[card]] - 1
            self._texts.append(writer.write(card, n in read))
        items = {
            n: RowItem(n, ranks[card], (0, card.order), text.port, _overhang(text), has_ports=False)
            for (card, n), text in zip(index.items(), self._texts, strict=True)
        }
        skeleton = Scene({n: Box(n, "op", "", "") for n in items}, wires)
        layers = build_layers(skeleton, items, trunks_left=True)
        _assign_lanes(layers) if in_one_column else assign_columns(layers)
        self._bands: list[_Band] = []
        self._rects, self._card_rects = dict[Subject, Rect](), dict[Subject, Rect]()
        self.width = self.height = 0
        for layer in layers:
            texts = [(item, self._texts[item.key]) for item in layer if item.key is not None]
            for item, text in texts:
                whole = Rect(item.x - text.port + MARGIN, self.height, text.width, len(text.lines))
                for subject, rect in text.subjects.items():
                    self._rects.setdefault(
                        subject, rect._replace(x=rect.x + whole.x, y=rect.y + whole.y)
                    )
                    self._card_rects.setdefault(subject, whole)
                self.width = max(self.width, whole.x + whole.width)
            self._add_asides(layer)
            rows = max((len(text.lines) for _, text in texts), default=1)
            self._bands.append(band := _Band(self.height, layer, rows, *route_gap(layer)))
            self.width = max(self.width, *(item.x + 1 + MARGIN for item in layer))
            self.height += rows + band.tracks

    def _add_asides(self, layer: Sequence[RowItem]) -> None:
        """Put each card's aside after its first line, if there is room before its neighbour."""
        edges = [item.x - item.half for item in layer[1:]]
        for item, edge in zip(layer, [*edges, self._room], strict=True):
            text = self._texts[item.key] if item.key is not None else CardText([[]])
            end = item.x - item.half + MARGIN + line_width(text.lines[0])
            for aside in [each for each in text.asides if end + cell_len(each.text) <= edge][:1]:
                text.lines[0] = [*text.lines[0], aside]
                self.width = max(self.width, end + cell_len(aside.text))

    def _paint_band(self, band: _Band) -> list[Line]:
        canvas = CellCanvas(band.rows + band.tracks)
        for item in band.items:
            lines = self._texts[item.key].lines if item.key is not None else []
            for y, line in enumerate(lines):
                x = item.x - item.half
                for span in line:
                    x = canvas.put(x, y, span.text, span.ink)
            for y in range(len(lines), band.rows) if item.downs else ():
                canvas.put(item.x, y, "│", "wire")
        for (x, y), arms in _wire_cells(band).items():
            if 0 <= y < band.tracks:
                text = glyph(tuple(LIGHT * (way in arms) for way in (UP, RIGHT, DOWN, LEFT)))
                canvas.put(x, band.rows + y, text, "wire")
        return canvas.lines()


def module_heading(frame: Frame, scene: CardScene, binding: SizeBinding, width: int) -> Line:
    """The line above a module's picture: its path, what it holds, and the sizes of its bytes."""
    tally, sizes = scene.tally, [Span(shorten(binding.short_text(), width // 2), "changed")]
    path = _breadcrumbs(scene.module) or [Span(printable(frame.graph.source.name), "text!")]
    room = width - line_width(sizes) - 2
    while line_width(path) > room and len(path) > 1:  # the innermost names matter most
        path = [Span("…", "wire"), *path[2:]] if len(path) > 2 else path[1:]
    details = [
        Span(f"  {text}", "wire") for text in (tally.counts, printable(scene.module.module_class))
    ]
    for detail in details:
        path += [detail] * (line_width([*path, detail]) <= room)
    return justify([Span(" "), *path], sizes, width)


def _breadcrumbs(module: Module) -> Line:
    """The path to an open module, with each layer's place in its stack."""
    line: Line = []
    for each in reversed(
        [m for m in module.lineage() if m.parent and (m.kind != "stack" or m is module)]
    ):
        line += [Span(" › ", "wire")] * bool(line)
        line.append(Span(printable(each.name), "text!" if each is module else "soft"))
        if each.layer is each and each.parent is not None:
            layers = each.parent.children
            line.append(Span(f" ‹{layers.index(each) + 1:,} of {len(layers):,}›", "accent"))
    return line


def _subjects(scene: CardScene) -> Iterator[Subject]:
    """The ops and closed modules among which an overlay's colours are scaled."""
    for card in scene.cards:
        yield from (op.id for op in card.ops)
        yield from [card.subject] * (card.role == "module")
        for group in card.groups:
            yield from _subjects(group.inside) if group.inside else ()


def _overhang(text: CardText) -> int:
    """How much further a card reaches right of its port than left, with a space to spare."""
    return text.width - 2 * text.port


def _ranks(cards: Sequence[Card]) -> dict[Card, int]:
    """Give each card a row by the longest path to it. An input sinks to just above its reader."""
    ranks: dict[Card, int] = {}
    for card in cards:
        ranks[card] = max((ranks[source] + 1 for source in card.sources), default=0)
    lowest: dict[Card, int] = {}
    for card in reversed(cards):
        if not card.sources and card in lowest:
            ranks[card] = lowest[card]
        elif not card.sources:  # with no wire, it stands above all the rest
            ranks[card] = -1
        for source in card.sources:
            lowest[source] = min(lowest.get(source, ranks[card]), ranks[card] - 1)
    rows = {rank: row for row, rank in enumerate(sorted(set(ranks.values())))}
    return {card: rows[rank] for card, rank in ranks.items()}


def _one_card_a_row(cards: Sequence[Card]) -> dict[Card, int]:
    """Order cards so that each branch is whole, and comes just before the card that reads it."""
    read = {source for card in cards for source in card.sources}
    depths = _ranks(cards)
    rows: dict[Card, int] = {}
    pending = [card for card in reversed(cards) if card not in read]
    while pending:
        if waiting := [source for source in pending[-1].sources if source not in rows]:
            pending += sorted(waiting, key=lambda card: (depths[card], -card.order))
        else:
            rows.setdefault(pending.pop(), len(rows))
    return rows


def _assign_lanes(layers: Sequence[list[RowItem]]) -> None:
    """Place rows of one card each: the cards in one column, and long wires in lanes on its left."""
    trunks: dict[object, list[RowItem]] = {}
    for item in (item for layer in layers for item in layer if item.key is None):
        trunks.setdefault(item.ups[0].net, []).append(item)
    lanes: list[set[int]] = []  # the ranks that each is busy at
    for items in sorted(trunks.values(), key=len, reverse=True):
        ranks = {items[0].rank - 1, *(item.rank for item in items)}
        lane = next((n for n, busy in enumerate(lanes) if busy.isdisjoint(ranks)), len(lanes))
        lanes[lane : lane + 1] = [ranks.union(*lanes[lane : lane + 1])]
        for item in items:
            item.x = 2 * lane
    cards = [item for layer in layers for item in layer if item.key is not None]
    for item in cards:
        item.x = 2 * len(lanes) + max(card.half for card in cards)
    for layer in layers:
        layer.sort(key=lambda item: item.x)
    for leg in (leg for layer in layers for item in layer for leg in item.downs):
        leg.top, leg.bottom = leg.upper.x, leg.lower.x


def _wire_cells(band: _Band) -> dict[tuple[int, int], set[int]]:
    """The directions in which wires leave each cell of a band's gap.

    Wires that end at one card join. Where others cross, the vertical one shows.
    """
    cells: dict[tuple[int, int], set[int]] = {}
    for route in band.routes:
        own: dict[tuple[int, int], set[int]] = {}
        for leg in route.legs:
            for (x, y), (to_x, to_y) in pairwise(route.corners(leg, band.tracks)):
                while (x, y) != (to_x, to_y):
                    out = DOWN if y < to_y else RIGHT if x < to_x else LEFT
                    own.setdefault((x, y), set()).add(out)
                    x, y = x + (out == RIGHT) - (out == LEFT), y + (out == DOWN)
                    own.setdefault((x, y), set()).add((out + 2) % 4)
        for place, arms in own.items():
            there = cells.setdefault(place, arms)
            if DOWN in arms:
                cells[place] = arms | there if DOWN in there else arms
    return cells
