"""Paints a scene as boxes and wires in lines of text, one band at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from itertools import pairwise, zip_longest
from typing import Literal

from rich.cells import cell_len

from graphscope.draw.layout.layout import BOX_ROWS, Layout, Rect, geometry_key
from graphscope.draw.layout.ordering import Leg, RowItem
from graphscope.draw.layout.routing import Route
from graphscope.draw.scene.scene import Box, Mark, Scene
from graphscope.draw.terminal.cells import MARGIN, CellCanvas
from graphscope.draw.terminal.glyphs import DOWN, HEAVY, LEFT, LIGHT, NONE, RIGHT, UP, glyph
from graphscope.draw.terminal.tints import IslandTints
from graphscope.text.op_names import telling_name
from graphscope.text.spans import Line, Span, line_width, shorten

Side = Literal["before", "diff", "after"]
NAME_CELLS, SHORT_NAME_CELLS = 18, 12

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
    """A backend's name, abbreviated where it has a short form."""
    return _SHORT_BACKENDS.get(name, name)


class Picture:
    """A scene drawn as boxes and wires, with each band painted when it is first needed.

    Names get `name_cells`; with none, ops show only their kind. `side` hides what a step added
    ("before") or removed ("after"). The layout `previous` is reused if its geometry is the same.
    """

    def __init__(
        self,
        scene: Scene,
        *,
        name_cells: int = NAME_CELLS,
        side: Side = "diff",
        selected: int | None = None,
        previous: Layout | None = None,
    ) -> None:
        self.scene, self._selected = scene, selected
        self.name_cells, self.is_whole = name_cells, scene.is_whole
        self._hidden_mark = {"before": Mark.ADDED, "after": Mark.REMOVED}.get(side)
        # Widths are odd, so that a box has a central column.
        edges = 2 if name_cells == SHORT_NAME_CELLS else 4  # short names go without padding
        widths = {
            k: max(9, (line_width(self._label(b)) + edges) | 1) for k, b in scene.boxes.items()
        }
        reusable = previous is not None and previous.geometry_key == geometry_key(scene, widths)
        self.layout = previous if previous and reusable else Layout(scene, widths)
        self.width, self.height = self.layout.width + 2 * MARGIN, self.layout.height
        self._tints = IslandTints(scene, self.layout)
        self._last_ranks = cache(lambda net: net.last_ranks(lambda wire: scene.wires[wire].mark))
        self._painted: dict[int, list[Line]] = {}
        self._shown_columns = (-math.inf, math.inf)

    def set_viewport(self, left: int, width: int) -> None:
        """Leave out the notes that these columns would cut, since part of a shape would mislead."""
        if self._shown_columns != (columns := (left - MARGIN, left + width - MARGIN + 1)):
            self._shown_columns, self._painted = columns, {}

    def line(self, y: int) -> Line:
        """The picture's line `y`. Its band is painted once, and kept."""
        index = self.layout.band_at(y)
        if index not in self._painted:
            self._painted[index] = self._paint_band(index)
        return self._painted[index][y - self.layout.bands[index].y]

    def lines(self) -> Iterator[Line]:
        """Paint every line, from the top."""
        return (line for n in range(len(self.layout.bands)) for line in self._paint_band(n))

    def keys(self) -> list[int]:
        """The keys of the boxes, stubs and constants aside."""
        return [
            k for k, box in self.scene.boxes.items() if box.role != "stub" and not box.is_constant
        ]

    def key_for(self, subject: object) -> int | None:
        """The key of an op's box, or of its group's."""
        key = self.scene.box_of.get(subject, subject) if isinstance(subject, int) else None
        return key if key in self.scene.boxes else None

    def rect(self, key: int) -> Rect | None:
        """The cells that a box covers; None if it is not in the scene."""
        rect = self.layout.boxes.get(key)
        return rect and Rect(rect.x + MARGIN, rect.y, rect.width, rect.height)

    def extent(self, top: int, bottom: int) -> tuple[int, int]:
        """The range of columns in use on the lines from `top` up to `bottom`."""
        first, last = max(0, self.layout.band_at(top)), self.layout.band_at(bottom - 1)
        items = [item for band in self.layout.bands[first : last + 1] for item in band.items]
        left = min((item.x - item.half for item in items), default=0)
        return left + MARGIN, max((item.x + item.half for item in items), default=0) + 1 + MARGIN

    def key_at(self, x: int, y: int) -> int | None:
        """The key of the box that covers this cell, if any."""
        for key, rect in self.layout.boxes.items():
            if 0 <= x - MARGIN - rect.x < rect.width and 0 <= y - rect.y < rect.height:
                return key
        return None

    def neighbour(self, key: int, dx: int, dy: int) -> int:
        """Up and down follow a wire to the nearest box; left and right stay in the row."""
        here = self.rect(key)
        if here is None:
            return key
        if dy:
            edges = ((w.source, w.target)[::dy] for w in self.scene.wires)
            keys = [far for near, far in edges if near == key]
        else:
            keys = list(self.scene.boxes)
        rects = [(rect, other) for other in keys if (rect := self.rect(other))]
        if dx:
            rects = [(r, other) for r, other in rects if r.y == here.y and (r.x - here.x) * dx > 0]
        distances = [(abs(r.y - here.y), abs(r.centre - here.centre), other) for r, other in rects]
        return min(distances)[2] if distances else key

    def _label(self, box: Box) -> Line:
        """The text inside a box."""
        ink = MARK_INKS[box.mark] if box.mark in (Mark.ADDED, Mark.REMOVED) else None
        own_ink = "soft" if box.role == "stub" else "wire" if box.ink == "faint" else None
        kind = Span(shorten(box.kind, 24), own_ink or f"{ink or box.ink or 'text'}!")
        if box.role == "group":
            backend = Span(f" {shorten(short_backend(box.backend), 12)}", box.hue)
            return [kind, backend, Span(f" {shorten(box.name, self.name_cells or 9)}", "soft")]
        cells = self.name_cells or {"stub": SHORT_NAME_CELLS, "input": 9, "output": 9}.get(box.role)
        if not cells or (box.caption == "" and box.role != "stub"):
            return [kind]
        cells = min(cells, SHORT_NAME_CELLS) if box.role == "constant" else cells
        name = (
            shorten(box.caption, cells) if box.caption else telling_name(box.name, box.kind, cells)
        )
        return [kind, Span(f" {name}", ink or "soft")]

    def _paint_band(self, index: int) -> list[Line]:
        """Paint one row of boxes and the gap below it."""
        band = self.layout.bands[index]
        canvas = CellCanvas(BOX_ROWS + band.tracks)
        if self._tints.of_island:
            for left, right, island in self._tints.row_runs(index):
                canvas.tint(left, right, range(BOX_ROWS), self._tints.of_island[island])
            for left, right, island in self._tints.gap_runs(index) if band.tracks else ():
                rows = range(BOX_ROWS, BOX_ROWS + band.tracks)
                canvas.tint(left, right, rows, self._tints.of_island[island])
        for item, beside in zip_longest(band.items, band.items[1:]):
            if item.key is not None:
                self._paint_box(canvas, item, box := self.scene.boxes[item.key])
                x = item.x + item.half + 2
                first, stop = self._shown_columns
                room = (
                    min(beside.x - beside.half if beside else stop, stop) - x if x >= first else 0
                )
                if box.note and cell_len(box.note.text) < room and box.mark != self._hidden_mark:
                    canvas.put(x, BOX_ROWS - 1, box.note.text, box.note.ink)
            elif (mark := self._leg_mark(item.ups[0])) is not None:
                for y in range(BOX_ROWS):
                    canvas.put(item.x, y, *_wire_cell({UP: mark, DOWN: mark}))
        cells = [cell for r in band.routes for cell in self._route_cells(r, band.tracks).items()]
        # Where two values cross, the vertical one shows: ─│─
        for (x, y), arms in sorted(cells, key=lambda cell: UP in cell[1]):
            if 0 <= y < band.tracks:
                canvas.put(x, BOX_ROWS + y, *_wire_cell(arms))
        return canvas.lines()

    def _leg_mark(self, leg: Leg) -> Mark | None:
        """The highest mark of a leg's wires; None if none is on the chosen side of the diff."""
        if leg.wire is None:
            marks = [m for m, last in self._last_ranks(leg.net).items() if last > leg.lower.rank]
        else:
            marks = [self.scene.wires[leg.wire].mark]
        return max((mark for mark in marks if mark != self._hidden_mark), default=None)

    def _route_cells(self, route: Route, depth: int) -> dict[tuple[int, int], dict[int, Mark]]:
        """Map each cell on a route to its arms: the directions of the wire, with their marks."""
        cells: dict[tuple[int, int], dict[int, Mark]] = {}
        marked = [(mark, leg) for leg in route.legs if (mark := self._leg_mark(leg)) is not None]
        for mark, leg in sorted(marked, key=lambda pair: pair[0]):
            for (x, y), (to_x, to_y) in pairwise(route.corners(leg, depth)):
                while (x, y) != (to_x, to_y):
                    out = DOWN if y < to_y else RIGHT if x < to_x else LEFT
                    cells.setdefault((x, y), {})[out] = mark
                    x, y = x + (out == RIGHT) - (out == LEFT), y + (out == DOWN)
                    cells.setdefault((x, y), {})[(out + 2) % 4] = mark
        return cells

    def _paint_box(self, canvas: CellCanvas, item: RowItem, box: Box) -> None:
        """Paint a box: its border, label, ports and badges."""
        if box.mark == self._hidden_mark:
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
            if (mark := self._leg_mark(leg)) is not None:
                ports[leg.top] = max(mark, ports.get(leg.top, mark))
        for x, mark in ports.items():
            canvas.put(x, 2, border[7 if mark in _HEAVY_WIRES else 6], ink)
        if box.role == "op":
            self._paint_badges(canvas, item, box, list(ports) or [item.x])

    def _paint_in_ports(self, canvas: CellCanvas, item: RowItem) -> None:
        """Paint the arrowheads in a box's top border, and their numbers on a cycle."""
        wires = [(up.bottom, self.scene.wires[up.wire]) for up in item.ups if up.wire is not None]
        free = set(range(item.x - item.half + 1, item.x + item.half)) - {x for x, _ in wires}
        for x, number in ((x, str(wire.hop)) for x, wire in wires if wire.hop):
            places = (n for n in free if free.issuperset(range(n, n + len(number))))
            left = min(
                places,
                key=lambda n: n - x - 0.5 if n > x else x - n - len(number) + 1,
                default=None,
            )
            if left is not None:
                canvas.put(left, 0, number, "bad!")
                free -= set(range(left - 1, left + len(number) + 1))
        for x, wire in wires:
            if wire.mark != self._hidden_mark:
                port = {Mark.REMOVED: "▽", Mark.REFUSED: "✗"}.get(wire.mark, "▼")
                canvas.put(x, 0, port, MARK_INKS.get(wire.mark, "wire"))

    def _paint_badges(self, canvas: CellCanvas, item: RowItem, box: Box, ports: list[int]) -> None:
        """Paint an op's island, and its backend or constants, in its bottom border."""
        left, right = item.x - item.half, item.x + item.half
        on_other_backend = box.backend and box.backend != self.scene.main_backend
        shows_island = box.island_size > 1 or box.is_in_step or on_other_backend or box.caption
        if box.island is not None and shows_island:
            fitting = (t for t in (f"I{box.island}", str(box.island)) if len(t) < min(ports) - left)
            canvas.put(left + 1, 2, next(fitting, ""), box.hue)
        room = right - max(ports) - 1
        constants = (
            f"◇{len(box.constants)}" if box.constants and self.name_cells == NAME_CELLS else ""
        )
        hidden = f"◆{box.hidden_inputs}" if box.hidden_inputs else ""
        choices, ink = (constants + hidden, hidden), "wire"
        if on_other_backend:
            choices, ink = (short_backend(box.backend), short_backend(box.backend)[:room]), box.hue
        text = next((choice for choice in choices if cell_len(choice) <= room), "")
        canvas.put(right - cell_len(text), 2, text, ink)


def _wire_cell(arms: dict[int, Mark]) -> tuple[str, str]:
    """The character and the ink for a cell that has wires in these directions."""
    weights = [NONE] * 4
    for direction, mark in arms.items():
        weights[direction] = HEAVY if mark in _HEAVY_WIRES else LIGHT
    mark = max(arms.values())
    dashed = mark in (Mark.REMOVED, Mark.REFUSED)
    return glyph(tuple(weights), dashed=dashed), MARK_INKS.get(mark, "wire")
