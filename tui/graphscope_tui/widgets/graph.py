"""Pane 2: the graph, as ops, islands, lanes or DOT text."""

from __future__ import annotations

from dataclasses import dataclass

from textual import events
from textual.message import Message
from textual.strip import Strip

from graphscope.views.dot_diff import DotText
from graphscope.views.lanes import Lanes
from graphscope.views.layout import Layout
from graphscope.views.picture import Picture
from graphscope.views.scene import Scene
from graphscope.workspace.cursor import Cursor
from graphscope_tui.camera import Camera
from graphscope_tui.framing import aim, hold_steady
from graphscope_tui.navigation import neighbour
from graphscope_tui.widgets.base import Pane
from graphscope_tui.widgets.graph_titles import legend, title

NAMES_FROM = 58  # columns; the pane has this many in a terminal of 100
WINDOW_FROM = 1000  # boxes; past this only the ranks near the focus are laid out
WINDOW_RANKS = 60


class GraphPane(Pane):
    @dataclass
    class Selected(Message):
        key: int | None

    def __init__(self, cursor: Cursor, id: str) -> None:
        super().__init__(cursor, id)
        self.camera = Camera()
        self.drawing: Picture | Lanes | DotText = DotText([])
        self._layout: Layout | None = None
        self._shown: tuple[object, ...] = ()
        self._place: tuple[object, ...] = ()
        self._window_at: list[int] = []

    def show(self) -> None:
        cursor = self.cursor
        if not self.size.area:
            return
        place = (cursor.view, cursor.body, self.size)
        state = (*place, cursor.position, cursor.selected, cursor.side)
        if state != self._shown:
            moved = state[:-2] != self._shown[:-2]
            self._redraw(self._focus() if moved else [], afresh=place != self._place)
            self._shown, self._place = state, place
        self.set_titles(
            title(cursor, self.heading("2 Graph"), self.size.width),
            legend(cursor, self.drawing, self.size.width),
        )
        self.refresh()

    def render_line(self, y: int) -> Strip:
        camera, drawing = self.camera, self.drawing
        line = drawing.line(camera.y + y) if camera.y + y < drawing.height else []
        return self.with_scrollbar(line, y, camera.y, drawing.height, camera.x)

    def scroll_by(self, columns: int, rows: int) -> None:
        camera = self.camera
        camera.x, camera.y = camera.x + columns, camera.y + rows
        at_an_end = not 0 <= camera.y <= self.drawing.height - camera.height
        self._keep_within()
        if at_an_end and self._is_windowed() and (key := self._central_box()) is not None:
            self._window_at = [key]
            self._redraw([], afresh=False)
        self.refresh()

    def select_towards(self, dx: int, dy: int) -> None:
        self.show()
        cursor = self.cursor
        if isinstance(self.drawing, DotText):
            self.scroll_by(8 * dx, dy)
        elif cursor.selected is not None:
            cursor.select(neighbour(self.drawing, cursor.selected, dx, dy))
        else:
            cursor.select(next(filter(self._sees, self._focus()), None) or self._central_box())

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and not isinstance(self.drawing, DotText):
            key = self.drawing.key_at(self.camera.x + offset.x, self.camera.y + offset.y)
            self.post_message(self.Selected(key))

    def _focus(self) -> list[int]:
        cursor = self.cursor
        if cursor.view == "DOT":
            return []
        return cursor.focus if cursor.position else list(cursor.scene.boxes)[:1]

    def _redraw(self, focus: list[int], afresh: bool) -> None:
        cursor, camera, old = self.cursor, self.camera, self.drawing
        selected = [] if cursor.selected is None else [cursor.selected]
        self._window_at = (selected or focus)[:1] or self._window_at
        new = self.drawing = self._draw()
        camera.width, camera.height = self.size.width - 1, self.size.height
        if afresh:
            camera.x = camera.y = 0
        if isinstance(new, DotText):
            camera.reveal(new.changes)
        else:
            if not afresh and not isinstance(old, DotText):
                hold_steady(camera, old, new, focus)
            keys = selected or focus[:200] or list(new.scene.boxes)[: int(afresh)]
            aim(camera, new, keys, afresh=afresh, gently=bool(selected) and not afresh)
        self._keep_within()

    def _draw(self) -> Picture | Lanes | DotText:
        cursor, names = self.cursor, self.size.width >= NAMES_FROM
        if cursor.view == "DOT":
            return DotText(cursor.dot_diff())
        if cursor.view == "lanes":
            return Lanes(cursor.scene, names=names, selected=cursor.selected)
        picture = Picture(
            self._window(cursor.scene),
            names=names,
            side=cursor.side,
            selected=cursor.selected,
            previous=self._layout,
        )
        self._layout = picture.layout
        return picture

    def _is_windowed(self) -> bool:
        return isinstance(self.drawing, Picture) and len(self.cursor.scene.boxes) > WINDOW_FROM

    def _window(self, scene: Scene) -> Scene:
        if len(scene.boxes) <= WINDOW_FROM:
            return scene
        return scene.around(self._window_at, WINDOW_RANKS * 3 // 4, step=WINDOW_RANKS // 2)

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
