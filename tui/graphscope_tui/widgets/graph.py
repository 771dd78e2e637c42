"""Pane 2: the graph, as modules, ops, islands, lanes or DOT text."""

from __future__ import annotations

from typing import Any

from textual import events

from graphscope.draw.graphviz.dot_diff import DotText
from graphscope.draw.terminal.drawing import Drawing
from graphscope.draw.terminal.picture import Picture
from graphscope.session.cursor import SIDES, VIEWS
from graphscope.text.spans import Line, crop, line_width
from graphscope_tui.actions.lessons import LessonPlayer
from graphscope_tui.camera import Camera
from graphscope_tui.drawings import DrawingMaker
from graphscope_tui.framing import hold_steady, scroll_to_boxes
from graphscope_tui.widgets.base import TITLE_COLUMN, Pane
from graphscope_tui.widgets.graph_titles import graph_legend, graph_title

LEVEL_ROWS = 4  # a box and the wires under it, roughly


class GraphPane(Pane):
    """Shows the graph at the cursor's step, and scrolls to keep the change or selection in view."""

    def __init__(self, id: str, lessons: LessonPlayer) -> None:
        super().__init__(id)
        self._lessons, self._maker = lessons, DrawingMaker()
        self.camera = Camera()
        self.drawing: Drawing | DotText = DotText([])
        self._heading: list[Line] = []  # above the drawing, where it does not scroll
        # Cache keys, each including the one before: the view, what it is aimed at, and its drawing.
        self._view_key: object = None
        self._target_key: object = None
        self._drawing_key: object = None
        self._title: Line = []
        self._dragged = False

    def paint(self) -> list[Line]:
        """Draw the visible part of the graph, with the view tabs and the legend in the border."""
        self._update_drawing()
        camera, drawing, width = self.camera, self.drawing, self.inner_size.width
        if isinstance(drawing, Picture):
            drawing.set_viewport(camera.x, width)
        rows = range(camera.y, min(camera.y + camera.height, drawing.height))
        lines = [*self._heading, *(crop(drawing.line(y), camera.x, width) for y in rows)]
        self._title = graph_title(self.cursor, self.title_span("2 Graph"), width)
        legend = graph_legend(self.cursor, drawing, width)
        return self.with_border(lines, self._title, legend, *self._scroll_position())

    def scroll_by(self, columns: int, rows: int) -> None:
        """Pan the camera. In a large graph, the window of drawn ops follows it."""
        self._update_drawing()
        self.camera.x += columns
        self.camera.y += rows
        self._clamp_camera()
        if rows and self._is_windowed():
            self.cursor.window_centre = self._central_key()

    def press_arrow(self, dx: int, dy: int) -> None:
        """Select the neighbouring op, or a visible one if none is selected. DOT text scrolls."""
        self._update_drawing()
        cursor = self.cursor
        if isinstance(self.drawing, DotText):
            return self.scroll_by(8 * dx, dy)
        here = self._key_for(cursor.chosen)
        if here is not None and (cursor.inspecting or self.is_box_visible(here)):
            cursor.select(self.drawing.neighbour(here, dx, dy))
        else:
            visible = filter(self.is_box_visible, self._focus_keys())
            cursor.select(next(visible, None) or self._central_key())

    def click(self, x: int, y: int, *, double: bool) -> None:
        """Switch to a clicked tab, select a clicked op, or open it on a double click."""
        cursor, camera = self.cursor, self.camera
        self.activate()
        if not y:
            self._click_tab(x - TITLE_COLUMN)
        elif double:
            cursor.enter()
        elif not isinstance(self.drawing, DotText) and not self._dragged:
            cursor.select(
                self.drawing.key_at(camera.x + x - 1, camera.y + y - 1 - len(self._heading))
            )

    def on_mouse_down(self) -> None:
        """Start telling a click from a drag."""
        self._dragged = False

    def on_mouse_move(self, event: events.MouseMove) -> None:
        """Pan the graph while the mouse is dragged."""
        if event.button and not self.ui.is_covered and (event.delta_x or event.delta_y):
            self._dragged = True
            self.scroll_by(-event.delta_x, -event.delta_y)
            self.ui.redraw()

    def _click_tab(self, x: int) -> None:
        """Switch to the view or side whose tab is at this column of the title."""
        for span in self._title:
            if 0 <= x < line_width([span]):
                self.cursor.view = next((v for v in VIEWS if v == span.text), self.cursor.view)
                self.cursor.side = next((s for s in SIDES if s == span.text), self.cursor.side)
            x -= line_width([span])

    def _key_for(self, subject: Any) -> Any:
        """The drawing's key for an op or a module, or None if nothing shows it."""
        if subject is None or isinstance(self.drawing, DotText):
            return None
        return self.drawing.key_for(
            self.cursor.in_root(subject) if isinstance(subject, int) else subject
        )

    def _focus_keys(self) -> list[Any]:
        """The keys of what the step is about, the most important first; at the start, the first."""
        if isinstance(self.drawing, DotText):
            return []
        if not self.cursor.position:
            return list(self.drawing.keys()[:1])
        ops = self.cursor.frame.focus[: 200 if self.cursor.shows_boxes else 30]
        return [key for key in dict.fromkeys(self._key_for(op.id) for op in ops) if key is not None]

    def _update_drawing(self) -> None:
        """Rebuild the drawing if the cursor has changed, and aim the camera.

        The camera moves for a new step or a new selection, and for nothing else.
        """
        cursor, camera, old = self.cursor, self.camera, self.drawing
        place = (
            cursor.view,
            cursor.open_module if cursor.view == "modules" else cursor.body,
            self.size,
        )
        target = (place, cursor, cursor.position, cursor.inspecting and cursor.chosen)
        scene = cursor.shows_boxes and id(cursor.scene)
        drawn = (
            target,
            cursor.chosen,
            cursor.side,
            scene,
            cursor.annotations,
            cursor.index.typed_from,
        )
        if drawn == self._drawing_key:
            return
        new_view, moved = place != self._view_key, target != self._target_key
        stepped = not isinstance(self._target_key, tuple) or self._target_key[:3] != target[:3]
        self._view_key, self._target_key, self._drawing_key = place, target, drawn
        # A lesson refers to ops by name.
        self._heading, new = self._maker.make(
            cursor, self.inner_size.width, self._lessons.lesson is not None
        )
        self.drawing = new
        camera.width, camera.height = (
            self.inner_size.width,
            self.inner_size.height - len(self._heading),
        )
        if new_view:
            camera.x = camera.y = 0
        if isinstance(new, DotText):
            camera.reveal(new.changes)
        else:
            chosen = self._key_for(cursor.chosen) if cursor.inspecting else None
            keys = [chosen] if chosen and moved else self._focus_keys() if stepped else []
            if (
                chosen and stepped and isinstance(new, Picture)
            ):  # with as many of its readers as fit
                keys += [wire.target for wire in new.scene.wires if wire.source == chosen]
            if new_view and not chosen and cursor.view == "islands" and cursor.is_large:
                keys = []  # the list opens at its top, with the causes
            overlaps = minimal = False
            if not new_view and not isinstance(old, DotText):
                overlaps = not cursor.shows_boxes or hold_steady(camera, old, new, keys)
                minimal = overlaps and not stepped and (not chosen or old.rect(chosen) is not None)
            keys = keys or list(new.keys()[: int(not overlaps and cursor.shows_boxes)])
            scroll_to_boxes(
                camera, new, keys, jumped=not overlaps, minimal=minimal or not cursor.shows_boxes
            )
        self._clamp_camera()

    def _scroll_position(self) -> tuple[int, int]:
        """The scroll bar's offset and total, for the whole graph even if only a part is drawn."""
        drawing, places = self.drawing, self.cursor.index.locations
        if not self._is_windowed() or drawing.height <= self.inner_size.height:
            return self.camera.y, drawing.height + len(self._heading)
        middle = LEVEL_ROWS * places.depths.get(self._central_key() or 0, 0)
        total = max(drawing.height, LEVEL_ROWS * places.deepest)
        return max(0, middle - self.inner_size.height // 2), total

    def _is_windowed(self) -> bool:
        """Whether the drawing holds only a part of a large graph."""
        return not isinstance(self.drawing, DotText) and not self.drawing.is_whole

    def _clamp_camera(self) -> None:
        """Keep the camera within the drawing."""
        drawing = self.drawing
        self.camera.clamp(drawing.width, drawing.height, overscroll=isinstance(drawing, Picture))

    def is_box_visible(self, key: Any) -> bool:
        """Whether all of a box is on screen."""
        rect = None if isinstance(self.drawing, DotText) else self.drawing.rect(key)
        return rect is not None and self.camera.sees(rect)

    def _central_key(self) -> Any:
        """The key of what is nearest to the middle of the pane; in a list, to its top."""
        camera, drawing = self.camera, self.drawing
        if isinstance(drawing, DotText):
            return None
        x, y = camera.x + camera.width // 2, camera.y + camera.height // 2 * self.cursor.shows_boxes
        rects = [(rect, key) for key in drawing.keys() if (rect := drawing.rect(key))]
        nearest = min(rects, key=lambda p: (abs(p[0].y - y), abs(p[0].centre - x)), default=None)
        return nearest and nearest[1]
