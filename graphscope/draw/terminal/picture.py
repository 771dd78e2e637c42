"""Painting a laid-out scene into lines of text, one band at a time."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Literal

from rich.cells import cell_len

from graphscope.draw.layout.layout import BOX_ROWS, Layout, Rect, signature
from graphscope.draw.layout.ordering import Item, Leg
from graphscope.draw.layout.routing import Route
from graphscope.draw.scene.scene import Box, Mark, Scene
from graphscope.draw.terminal.cells import MARGIN, Cells
from graphscope.draw.terminal.glyphs import DOWN, HEAVY, LEFT, LIGHT, NONE, RIGHT, UP, glyph
from graphscope.draw.terminal.tints import Tints
from graphscope.text.spans import Line, Span, line_width, shorten

Side = Literal["before", "diff", "after"]
NAME_CELLS = 18

MARK_INKS = {
    Mark.REMOVED: "bad",
    Mark.CHANGED: "changed",
    Mark.ADDED: "good",
    Mark.JOINED: "good",
    Mark.REFUSED: "bad",
    Mark.CYCLE: "bad",
}
SIGNS = {Mark.REMOVED: "-", Mark.CHANGED: "~", Mark.ADDED: "+", Mark.REFUSED: "✗"}
_HEAVY_WIRES = (Mark.ADDED, Mark.JOINED, Mark.CYCLE)
# The corners clockwise from the top left, the two sides, then a light and a heavy way out.
_BORDERS = {
    Mark.PLAIN: "╭╮╯╰─│┬┰",
    Mark.REMOVED: "╭╮╯╰╌╎┬┰",
    Mark.CHANGED: "╔╗╝╚═║╤╤",
    **dict.fromkeys((Mark.ADDED, Mark.JOINED, Mark.REFUSED, Mark.CYCLE), "┏┓┛┗━┃┯┳"),
}
_STUB_BORDER = "╭╮╯╰┄┆┬┰"
_SHORT_BACKENDS = {"onnxruntime": "ort", "numpy": "np", "unsupported": "none"}


def short_backend(name: str) -> str:
    return _SHORT_BACKENDS.get(name, name)


class Picture:
    """`previous` lends its layout, if the scene has the same geometry."""

    def __init__(
        self,
        scene: Scene,
        *,
        names: bool = True,
        side: Side = "diff",
        selected: int | None = None,
        previous: Layout | None = None,
    ) -> None:
        self.scene, self._selected = scene, selected
        self.names = names
        self._hidden = {"before": Mark.ADDED, "after": Mark.REMOVED}.get(side)
        widths = {key: (line_width(self._label(box)) + 4) | 1 for key, box in scene.boxes.items()}
        widths = {key: max(9, width) for key, width in widths.items()}
        reusable = previous is not None and previous.signature == signature(scene, widths)
        self.layout = previous if previous and reusable else Layout(scene, widths)
        self.width, self.height = self.layout.width + 2 * MARGIN, self.layout.height
        self._tints = Tints(scene, self.layout)
        self._reach = cache(lambda net: net.reach(lambda wire: scene.wires[wire].mark))
        self._painted: dict[int, list[Line]] = {}

    def line(self, y: int) -> Line:
        index = self.layout.band_at(y)
        if index not in self._painted:
            self._painted[index] = self._paint(index)
        return self._painted[index][y - self.layout.bands[index].y]

    def lines(self) -> Iterator[Line]:
        return (line for index in range(len(self.layout.bands)) for line in self._paint(index))

    def rect(self, key: int) -> Rect | None:
        rect = self.layout.boxes.get(key)
        return rect and rect._replace(x=rect.x + MARGIN)

    def extent(self, top: int, bottom: int) -> tuple[int, int]:
        """The columns that these rows use."""
        bands = self.layout.bands[
            max(0, self.layout.band_at(top)) : self.layout.band_at(bottom - 1) + 1
        ]
        items = [item for band in bands for item in band.items]
        left = min((item.x - item.half for item in items), default=0)
        return left + MARGIN, max((item.x + item.half for item in items), default=0) + 1 + MARGIN

    def key_at(self, x: int, y: int) -> int | None:
        for key, rect in self.layout.boxes.items():
            if 0 <= x - MARGIN - rect.x < rect.width and 0 <= y - rect.y < rect.height:
                return key
        return None

    def _label(self, box: Box) -> Line:
        ink = MARK_INKS[box.mark] if box.mark in (Mark.ADDED, Mark.REMOVED) else None
        kind = Span(shorten(box.kind, 24), "soft" if box.role == "stub" else f"{ink or 'text'}!")
        if box.role == "group":
            return [
                kind,
                Span(f" {shorten(short_backend(box.backend), 12)}", box.hue),
                Span(f" {shorten(box.name, NAME_CELLS)}", "soft"),
            ]
        if not self.names and box.role in ("input", "output"):
            return [kind, Span(f" {shorten(box.name, NAME_CELLS // 2)}", ink or "soft")]
        if box.role != "stub" and (not self.names or box.caption == ""):
            return [kind]
        cells = NAME_CELLS * 2 // 3 if box.role == "constant" else NAME_CELLS
        return [kind, Span(f" {shorten(box.caption or box.name, cells)}", ink or "soft")]

    def _paint(self, index: int) -> list[Line]:
        band = self.layout.bands[index]
        canvas = Cells(BOX_ROWS + band.tracks)
        if self._tints.names:
            for left, right, island in self._tints.of_row(index):
                canvas.tint(left, right, range(BOX_ROWS), self._tints.names[island])
            for left, right, island in self._tints.of_gap(index) if band.tracks else ():
                rows = range(BOX_ROWS, BOX_ROWS + band.tracks)
                canvas.tint(left, right, rows, self._tints.names[island])
        for item in band.items:
            if item.key is not None:
                self._paint_box(canvas, item, self.scene.boxes[item.key])
            elif (mark := self._mark(item.ups[0])) is not None:
                for y in range(BOX_ROWS):
                    canvas.put(item.x, y, *_wire_cell({UP: mark, DOWN: mark}))
        cells = [cell for route in band.routes for cell in self._route(route, band.tracks).items()]
        # Where two values cross, the vertical one shows: ─│─
        for (x, y), arms in sorted(cells, key=lambda cell: UP in cell[1]):
            if 0 <= y < band.tracks:
                canvas.put(x, BOX_ROWS + y, *_wire_cell(arms))
        return canvas.lines()

    def _mark(self, leg: Leg) -> Mark | None:
        """None if no wire that the leg carries is on this side of the diff."""
        if leg.wire is None:
            marks = [mark for mark, last in self._reach(leg.net).items() if last > leg.lower.rank]
        else:
            marks = [self.scene.wires[leg.wire].mark]
        return max((mark for mark in marks if mark != self._hidden), default=None)

    def _route(self, route: Route, depth: int) -> dict[tuple[int, int], dict[int, Mark]]:
        cells: dict[tuple[int, int], dict[int, Mark]] = {}
        marked = [(mark, leg) for leg in route.legs if (mark := self._mark(leg)) is not None]
        for mark, leg in sorted(marked, key=lambda pair: pair[0]):
            for (x, y), (to_x, to_y) in pairwise(route.corners(leg, depth)):
                while (x, y) != (to_x, to_y):
                    out = DOWN if y < to_y else RIGHT if x < to_x else LEFT
                    cells.setdefault((x, y), {})[out] = mark
                    x, y = x + (out == RIGHT) - (out == LEFT), y + (out == DOWN)
                    cells.setdefault((x, y), {})[(out + 2) % 4] = mark
        return cells

    def _paint_box(self, canvas: Cells, item: Item, box: Box) -> None:
        if box.mark == self._hidden:
            return
        left, right, inner = item.x - item.half, item.x + item.half, 2 * item.half - 1
        border = _STUB_BORDER if box.role == "stub" else _BORDERS[box.mark]
        ink = MARK_INKS.get(box.mark) or box.hue or "wire"
        canvas.put(left, 0, border[0] + border[4] * inner + border[1], ink)
        canvas.put(left, 2, border[3] + border[4] * inner + border[2], ink)
        canvas.put(left, 1, border[5], ink)
        canvas.put(right, 1, border[5], ink)
        label, selected = self._label(box), box.key == self._selected
        if selected:
            canvas.put(left + 1, 1, " " * inner, "text", selected)
        x = left + 1 + (inner - line_width(label)) // 2
        for span in label:
            x = canvas.put(x, 1, span.text, span.ink if not selected else "text!", selected)
        if box.mark in SIGNS:
            canvas.put(left + 1, 0, SIGNS[box.mark], f"{ink}!")
        self._paint_in_ports(canvas, item)
        ports: dict[int, Mark] = {}
        for leg in item.downs:
            if (mark := self._mark(leg)) is not None:
                ports[leg.top] = max(mark, ports.get(leg.top, mark))
        for x, mark in ports.items():
            canvas.put(x, 2, border[7 if mark in _HEAVY_WIRES else 6], ink)
        if box.role == "op":
            self._paint_badges(canvas, box, left, right, list(ports) or [item.x])

    def _paint_in_ports(self, canvas: Cells, item: Item) -> None:
        wires = [
            (leg.bottom, self.scene.wires[leg.wire]) for leg in item.ups if leg.wire is not None
        ]
        for x, wire in wires:
            if wire.hop:  # first, so that a long number cannot cover the next port
                canvas.put(x + 1, 0, str(wire.hop)[-3:], "bad!")
        for x, wire in wires:
            if wire.mark != self._hidden:
                port = {Mark.REMOVED: "▽", Mark.REFUSED: "✗"}.get(wire.mark, "▼")
                canvas.put(x, 0, port, MARK_INKS.get(wire.mark, "wire"))

    def _paint_badges(
        self, canvas: Cells, box: Box, left: int, right: int, ports: list[int]
    ) -> None:
        """In the bottom border: the island on the left; the backend or constants on the right."""
        elsewhere = box.backend and box.backend != self.scene.main_backend
        if box.island is not None and (
            box.island_size > 1 or box.spotlit or elsewhere or box.caption
        ):
            fitting = (t for t in (f"I{box.island}", str(box.island)) if len(t) < min(ports) - left)
            canvas.put(left + 1, 2, next(fitting, ""), box.hue)
        room = right - max(ports) - 1
        constants = f"◇{len(box.constants)}" if box.constants and self.names else ""
        tucked = f"◆{box.tucked}" if box.tucked else ""
        choices, ink = (constants + tucked, tucked), "wire"
        if elsewhere:
            choices, ink = (short_backend(box.backend), short_backend(box.backend)[:room]), box.hue
        text = next((choice for choice in choices if cell_len(choice) <= room), "")
        canvas.put(right - cell_len(text), 2, text, ink)


def _wire_cell(arms: dict[int, Mark]) -> tuple[str, str]:
    weights = [NONE] * 4
    for direction, mark in arms.items():
        weights[direction] = HEAVY if mark in _HEAVY_WIRES else LIGHT
    mark = max(arms.values())
    dashed = mark in (Mark.REMOVED, Mark.REFUSED)
    return glyph(tuple(weights), dashed=dashed), MARK_INKS.get(mark, "wire")
