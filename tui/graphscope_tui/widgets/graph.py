"""Pane 2: the graph, as ops, islands, lanes or DOT text."""

from __future__ import annotations

from textual import events

from graphscope.draw.graphviz.dot_diff import DotText
from graphscope.draw.layout.layout import Layout
from graphscope.draw.terminal.drawing import Drawing
from graphscope.draw.terminal.lanes import Lanes
from graphscope.draw.terminal.picture import Picture
from graphscope.session.cursor import SIDES, VIEWS
from graphscope.text.spans import Line, crop, line_width
from graphscope_tui.actions.lessons import LessonPlayer
from graphscope_tui.camera import Camera
from graphscope_tui.framing import hold_steady, scroll_to_boxes
from graphscope_tui.widgets.base import TITLE_COLUMN, Pane
from graphscope_tui.widgets.graph_titles import graph_legend, graph_title

LEVEL_ROWS = 4  # a box and the wires under it, roughly
NAMES_FROM = 57  # columns needed to show op names; the pane has this many in a terminal of 100


class GraphPane(Pane):
    """Shows the graph at the cursor's step, and scrolls to keep the change or selection in view."""

    def __init__(self, id: str, lessons: LessonPlayer) -> None:
        super().__init__(id)
        self._lessons = lessons
        self.camera = Camera()
        self.drawing: Drawing | DotText = DotText([])
        self._layout: Layout | None = None
        # Cache keys, each including the one before: the view, what it is aimed at, and its drawing.
        self._view_key: object = None
        self._target_key: object = None
        self._drawing_key: object = None
        self._title: Line = []
        self._dragged = False

    def paint(self) -> list[Line]:
        """Draw the visible part of the graph, with the view tabs and the legend in the border."""
        self._update_drawing()
        camera, drawing, (width, height) = self.camera, self.drawing, self.inner_size
        rows = range(camera.y, min(camera.y + height, drawing.height))
        lines = [crop(drawing.line(y), camera.x, width) for y in rows]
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
            self.cursor.window_centre = self._central_box()

    def press_arrow(self, dx: int, dy: int) -> None:
        """Select the neighbouring op, or a visible one if none is selected. DOT text scrolls."""
        self._update_drawing()
        cursor = self.cursor
        if isinstance(self.drawing, DotText):
            return self.scroll_by(8 * dx, dy)
        here = cursor.box_of(cursor.selected)
        if here is not None and (cursor.inspecting or self.is_box_visible(here)):
            cursor.select(self.drawing.neighbour(here, dx, dy))
        else:
            visible = filter(self.is_box_visible, self._focus_boxes())
            cursor.select(next(visible, None) or self._central_box())

    def click(self, x: int, y: int, *, double: bool) -> None:
        """Switch to a clicked tab, select a clicked op, or open it on a double click."""
        cursor, camera = self.cursor, self.camera
        self.activate()
        if not y:
            self._click_tab(x - TITLE_COLUMN)
        elif double:
            cursor.enter()
        elif not isinstance(self.drawing, DotText) and not self._dragged:
            cursor.select(self.drawing.key_at(camera.x + x - 1, camera.y + y - 1))

    def on_mouse_down(self) -> None:
        """Start telling a click from a drag."""
        self._dragged = False

    def on_mouse_move(self, event: events.MouseMove) -> None:
        """Pan the graph while the mouse is dragged."""
        if event.button and self.ui.dialog is None and (event.delta_x or event.delta_y):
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

    def _focus_boxes(self) -> list[int]:
        """The boxes that the step is about; at the start, the first box."""
        cursor = self.cursor
        if cursor.position:
            return cursor.focus
        return [key for key, box in cursor.scene.boxes.items() if box.role != "stub"][:1]

    def _update_drawing(self) -> None:
        """Rebuild the drawing if the cursor has changed, and aim the camera.

        The camera moves for a new step or a new selection, and for nothing else.
        """
        cursor, camera, old = self.cursor, self.camera, self.drawing
        place = (cursor.view, cursor.body, self.size)
        target = (place, cursor, cursor.position, cursor.inspecting and cursor.selected)
        drawn = (target, cursor.selected, cursor.side, cursor.view != "DOT" and id(cursor.scene))
        if drawn == self._drawing_key:
            return
        new_view, moved = place != self._view_key, target != self._target_key
        stepped = not isinstance(self._target_key, tuple) or self._target_key[:3] != target[:3]
        self._view_key, self._target_key, self._drawing_key = place, target, drawn
        new = self.drawing = self._make_drawing()
        camera.width, camera.height = self.inner_size
        if new_view:
            camera.x = camera.y = 0
        if isinstance(new, DotText):
            camera.reveal(new.changes)
        else:
            chosen = cursor.box_of(cursor.selected) if cursor.inspecting else None
            keys = [chosen] if chosen and moved else self._focus_boxes() if stepped else []
            if chosen and stepped:  # with as many of its readers as fit
                keys += [wire.target for wire in new.scene.wires if wire.source == chosen]
            overlaps = minimal = False
            if not new_view and not isinstance(old, DotText):
                overlaps = hold_steady(camera, old, new, keys)
                minimal = overlaps and not stepped and (not chosen or old.rect(chosen) is not None)
            keys = keys or list(new.scene.boxes)[: int(not overlaps)]
            scroll_to_boxes(camera, new, keys, jumped=not overlaps, minimal=minimal)
        self._clamp_camera()

    def _make_drawing(self) -> Drawing | DotText:
        """Lay out the cursor's scene for the current view."""
        cursor, names = self.cursor, self.inner_size.width >= NAMES_FROM
        names |= self._lessons.lesson is not None  # a lesson refers to ops by name
        if cursor.view == "DOT":
            return DotText(cursor.dot_diff())
        selected = cursor.box_of(cursor.selected)
        if cursor.view == "lanes":
            spare = max(0, self.inner_size.width - NAMES_FROM - 8)
            return Lanes(cursor.scene, names=names, selected=selected, spare=spare)
        picture = Picture(
            cursor.scene, names=names, side=cursor.side, selected=selected, previous=self._layout
        )
        self._layout = picture.layout
        return picture

    def _scroll_position(self) -> tuple[int, int]:
        """The scroll bar's offset and total, for the whole graph even if only a part is drawn."""
        drawing, places = self.drawing, self.cursor.index.locations
        if not self._is_windowed() or drawing.height <= self.inner_size.height:
            return self.camera.y, drawing.height
        middle = LEVEL_ROWS * places.depths.get(self._central_box() or 0, 0)
        total = max(drawing.height, LEVEL_ROWS * places.deepest)
        return max(0, middle - self.inner_size.height // 2), total

    def _is_windowed(self) -> bool:
        """Whether the drawing holds only a part of a large graph."""
        return not isinstance(self.drawing, DotText) and not self.drawing.scene.is_whole

    def _clamp_camera(self) -> None:
        """Keep the camera within the drawing."""
        drawing = self.drawing
        self.camera.clamp(drawing.width, drawing.height, overscroll=isinstance(drawing, Picture))

    def is_box_visible(self, key: int) -> bool:
        """Whether all of a box is on screen."""
        rect = None if isinstance(self.drawing, DotText) else self.drawing.rect(key)
        return rect is not None and self.camera.sees(rect)

    def _central_box(self) -> int | None:
        """The box nearest to the middle of the pane, stubs aside."""
        camera, drawing = self.camera, self.drawing
        if isinstance(drawing, DotText):
            return None
        x, y = camera.x + camera.width // 2, camera.y + camera.height // 2
        boxes = (key for key, box in drawing.scene.boxes.items() if box.role != "stub")
        rects = [(rect, key) for key in boxes if (rect := drawing.rect(key))]
        nearest = min(rects, key=lambda p: (abs(p[0].y - y), abs(p[0].centre - x)), default=None)
        return nearest and nearest[1]
