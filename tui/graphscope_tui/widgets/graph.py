"""Pane 2: the graph, as ops, islands, lanes or DOT text."""

from __future__ import annotations

from textual import events

from graphscope.draw.graphviz.dot_diff import DotText
from graphscope.draw.layout.layout import Layout
from graphscope.draw.terminal.lanes import Lanes
from graphscope.draw.terminal.picture import Picture
from graphscope.session.cursor import SIDES, VIEWS
from graphscope.text.spans import Line, crop, line_width
from graphscope_tui.camera import Camera
from graphscope_tui.framing import aim, hold_steady
from graphscope_tui.navigation import neighbour
from graphscope_tui.widgets.base import TITLE_COLUMN, Pane
from graphscope_tui.widgets.graph_titles import legend, title

LEVEL_ROWS = 4  # a box and the wires under it, roughly
NAMES_FROM = 57  # columns; the pane has this many in a terminal of 100


class GraphPane(Pane):
    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.camera = Camera()
        self.drawing: Picture | Lanes | DotText = DotText([])
        self._layout: Layout | None = None
        self._place: object = None
        self._target: object = None
        self._drawn: object = None
        self._title: Line = []
        self._dragged = False

    def paint(self) -> list[Line]:
        self._catch_up()
        cursor, camera, drawing, (width, height) = self.cursor, self.camera, self.drawing, self.room
        rows = range(camera.y, min(camera.y + height, drawing.height))
        lines = [crop(drawing.line(y), camera.x, width) for y in rows]
        self._title = title(cursor, self.heading("2 Graph"), width)
        return self.framed(
            lines, self._title, legend(cursor, drawing, width), *self._scroll_place()
        )

    def scroll_by(self, columns: int, rows: int) -> None:
        self._catch_up()
        self.camera.x += columns
        self.camera.y += rows
        self._keep_within()
        drawing = self.drawing
        if rows and not isinstance(drawing, DotText) and not drawing.scene.whole:
            self.cursor.glance(self._central_box())

    def arrow(self, dx: int, dy: int) -> None:
        self._catch_up()
        cursor = self.cursor
        if isinstance(self.drawing, DotText):
            self.scroll_by(8 * dx, dy)
            return
        here = cursor.box_of(cursor.selected)
        if here is not None and (cursor.inspecting or self._sees(here)):
            cursor.select(neighbour(self.drawing, here, dx, dy))
        else:
            cursor.select(next(filter(self._sees, self._focus()), None) or self._central_box())

    def clicked(self, x: int, y: int, *, twice: bool) -> None:
        cursor, camera = self.cursor, self.camera
        if not y:
            self._choose_tab(x - TITLE_COLUMN)
        elif twice:
            cursor.enter()
        elif not isinstance(self.drawing, DotText) and not self._dragged:
            cursor.select(self.drawing.key_at(camera.x + x - 1, camera.y + y - 1))

    def on_mouse_down(self) -> None:
        self._dragged = False

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button and self.ui.dialog is None and (event.delta_x or event.delta_y):
            self._dragged = True
            self.scroll_by(-event.delta_x, -event.delta_y)
            self.ui.redraw()

    def _choose_tab(self, x: int) -> None:
        for span in self._title:
            if 0 <= x < line_width([span]):
                self.cursor.view = next((v for v in VIEWS if v == span.text), self.cursor.view)
                self.cursor.side = next((s for s in SIDES if s == span.text), self.cursor.side)
            x -= line_width([span])

    def _focus(self) -> list[int]:
        cursor = self.cursor
        if cursor.position:
            return cursor.focus
        return [key for key, box in cursor.scene.boxes.items() if box.role != "stub"][:1]

    def _catch_up(self) -> None:
        """The camera moves for a new step or a new selection, and for nothing else."""
        cursor, camera, old = self.cursor, self.camera, self.drawing
        place = (cursor.view, cursor.body, self.size)
        target = (place, cursor, cursor.position, cursor.inspecting and cursor.selected)
        drawn = (target, cursor.selected, cursor.side, cursor.view != "DOT" and id(cursor.scene))
        if drawn == self._drawn:
            return
        afresh, moved = place != self._place, target != self._target
        stepped = not isinstance(self._target, tuple) or self._target[:3] != target[:3]
        self._place, self._target, self._drawn = place, target, drawn
        new = self.drawing = self._draw()
        camera.width, camera.height = self.room
        if afresh:
            camera.x = camera.y = 0
        if isinstance(new, DotText):
            camera.reveal(new.changes)
        else:
            chosen = cursor.box_of(cursor.selected) if cursor.inspecting else None
            keys = [chosen] if chosen and moved else self._focus() if stepped else []
            if chosen and stepped:  # with as many of its readers as fit
                keys += [wire.target for wire in new.scene.wires if wire.source == chosen]
            near = gently = False
            if not afresh and not isinstance(old, DotText):
                near = hold_steady(camera, old, new, keys)
                gently = near and not stepped and (not chosen or old.rect(chosen) is not None)
            keys = keys or list(new.scene.boxes)[: int(not near)]
            aim(camera, new, keys, afresh=not near, gently=gently)
        self._keep_within()

    def _draw(self) -> Picture | Lanes | DotText:
        cursor, names = self.cursor, self.room[0] >= NAMES_FROM
        names |= self.ui.teaching.lesson is not None  # its text speaks of ops by name
        if cursor.view == "DOT":
            return DotText(cursor.dot_diff())
        selected = cursor.box_of(cursor.selected)
        if cursor.view == "lanes":
            spare = max(0, self.room[0] - NAMES_FROM - 8)
            return Lanes(cursor.scene, names=names, selected=selected, spare=spare)
        picture = Picture(
            cursor.scene, names=names, side=cursor.side, selected=selected, previous=self._layout
        )
        self._layout = picture.layout
        return picture

    def _scroll_place(self) -> tuple[int, int]:
        """Of the whole graph, even when only a part of it is drawn."""
        drawing, places = self.drawing, self.cursor.index.places
        if isinstance(drawing, DotText) or drawing.scene.whole or drawing.height <= self.room[1]:
            return self.camera.y, drawing.height
        middle = LEVEL_ROWS * places.depths.get(self._central_box() or 0, 0)
        total = max(drawing.height, LEVEL_ROWS * places.deepest)
        return max(0, middle - self.room[1] // 2), total

    def _keep_within(self) -> None:
        drawing = self.drawing
        self.camera.keep_within(drawing.width, drawing.height, loose=isinstance(drawing, Picture))

    def _sees(self, key: int) -> bool:
        rect = None if isinstance(self.drawing, DotText) else self.drawing.rect(key)
        return rect is not None and self.camera.sees(rect)

    def _central_box(self) -> int | None:
        camera, drawing = self.camera, self.drawing
        if isinstance(drawing, DotText):
            return None
        x, y = camera.x + camera.width // 2, camera.y + camera.height // 2
        boxes = (key for key, box in drawing.scene.boxes.items() if box.role != "stub")
        rects = [(rect, key) for key in boxes if (rect := drawing.rect(key))]
        nearest = min(rects, key=lambda p: (abs(p[0].y - y), abs(p[0].centre - x)), default=None)
        return nearest and nearest[1]
