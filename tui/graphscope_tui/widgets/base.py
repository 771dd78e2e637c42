"""The widgets' base classes, and the key hints that several of them show."""

from __future__ import annotations

from abc import abstractmethod
from typing import cast

from textual import events
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from graphscope.session.cursor import Cursor
from graphscope.text.spans import Line, Span, clip, crop, line_width
from graphscope_tui.ui import UI, Hints

WHEEL_ROWS = 3
TITLE_COLUMN = 3


class LineWidget(Widget):
    """A widget that paints lines of spans, and sends only the changed rows to the terminal."""

    background_tint = ""
    dims_behind_dialog = True  # if so, a click on it closes the dialog

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.rows: list[Line] = []
        self._strips: dict[int, Strip] = {}
        self._painted_for: object = None

    @property
    def ui(self) -> UI:
        return cast(UI, self.app)

    @property
    def cursor(self) -> Cursor:
        return self.ui.cursor

    @property
    def _is_dimmed(self) -> bool:
        """Whether this widget is greyed out behind a dialog."""
        return self.dims_behind_dialog and self.ui.is_covered

    @property
    def _paint_key(self) -> object:
        """What every row depends on: when it changes, no cached row is valid."""
        return self.size, self.ui.appearance, self._is_dimmed

    @abstractmethod
    def paint(self) -> list[Line]:
        """Draw all of the widget's rows from the session's current state."""

    def repaint(self) -> None:
        """Paint again, and ask Textual to refresh the rows that changed."""
        size = self.size
        if not size.area:
            return
        old = self.rows if self._painted_for == self._paint_key else []
        self.rows, self._painted_for = self.paint(), self._paint_key
        changed = [
            y for y in range(size.height) if not old or old[y : y + 1] != self.rows[y : y + 1]
        ]
        for y in changed:
            self._strips.pop(y, None)
        if changed:
            self.refresh(Region(0, changed[0], size.width, changed[-1] + 1 - changed[0]))

    def render_lines(self, crop_to: Region) -> list[Strip]:
        """Give Textual a region of the painted rows, styled and cached row by row."""
        if self._painted_for != self._paint_key:
            self.repaint()
        width, rows = self.size.width, range(crop_to.y, crop_to.bottom)
        for y in (y for y in rows if y not in self._strips):
            line = crop(self.rows[y] if y < len(self.rows) else [], 0, width)
            line = [Span(span.text, "faint") for span in line] if self._is_dimmed else line
            self._strips[y] = self.ui.appearance.to_strip(line, width, self.background_tint)
        return [self._strips[y].crop(crop_to.x, crop_to.right) for y in rows]

    def on_resize(self) -> None:
        self.repaint()

    def click(self, x: int, y: int, *, double: bool) -> None:
        """Handle a click on a cell, counted from the widget's top left."""

    def scroll_by(self, columns: int, rows: int) -> None:
        """Scroll the content right and down, or left and up for negative numbers."""

    def on_click(self, event: events.Click) -> None:
        self.dispatch_click(event.x, event.y, double=event.chain == 2)

    def dispatch_click(self, x: int, y: int, *, double: bool) -> None:
        """Pass a click to `click`, or close the dialog if this widget is behind one."""
        self.ui.status = ""
        self.ui.close_dialog() if self._is_dimmed else self.click(x, y, double=double)
        self.ui.state_changed()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._scroll_wheel(WHEEL_ROWS, sideways=event.shift)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._scroll_wheel(-WHEEL_ROWS, sideways=event.shift)

    def on_mouse_scroll_right(self) -> None:
        self._scroll_wheel(WHEEL_ROWS, sideways=True)

    def on_mouse_scroll_left(self) -> None:
        self._scroll_wheel(-WHEEL_ROWS, sideways=True)

    def _scroll_wheel(self, rows: int, *, sideways: bool) -> None:
        """Scroll a dialog that covers the panes, or else this widget, by a turn of the wheel."""
        if self.ui.dialog is None or not self.ui.is_covered:
            self.scroll_by(*((2 * rows, 0) if sideways else (0, rows)))
        elif not sideways:
            self.ui.dialog.scroll(rows)
        self.ui.redraw()


class Pane(LineWidget):
    """A widget with a border, a title and a scroll bar."""

    @property
    def inner_size(self) -> Size:
        """The cells left for content inside the border and the scroll bar."""
        return Size(max(1, self.size.width - 3), max(1, self.size.height - 2))

    @property
    def is_active(self) -> bool:
        """Whether the keys go to this pane."""
        return self.ui.active_pane == self.id and self.ui.dialog is None

    def title_span(self, text: str) -> Span:
        """Style a title to show whether the pane is active; without colours, by reverse video."""
        reverse = self.is_active and not self.ui.appearance.colours
        return Span(text, "first!" if self.is_active else "soft!", selected=reverse)

    def activate(self) -> None:
        """Make this the pane that the arrow and page keys go to."""
        self.ui.active_pane = str(self.id)

    def press_arrow(self, dx: int, dy: int) -> None:
        """Handle an arrow key, in a pane that can be activated."""

    def with_border(
        self, lines: list[Line], title: Line, subtitle: Line, top: int = 0, total: int = 0
    ) -> list[Line]:
        """Put a border around the visible lines, with a title above and a subtitle below.

        The scroll bar shows that the lines start at row `top` of `total`.
        """
        (width, height), ink = self.inner_size, "first" if self.is_active else "faint"
        size = max(1, height * height // total) if total > height else 0
        start = round((height - size) * min(1, top / (total - height))) if size else 0
        side, blank, thumb = Span("│", ink), Span(" "), Span("▐", "wire")
        body = [
            [side, *crop(line, 0, width), thumb if start <= y < start + size else blank, side]
            for y, line in enumerate([*lines, *[[]] * height][:height])
        ]
        title = title and [blank, *clip(title, width - 2), blank]
        subtitle = subtitle and [blank, *clip(subtitle, width - 2), blank]
        rules = ["─" * (width - line_width(each)) for each in (title, subtitle)]
        return [
            [Span("╭─", ink), *title, Span(f"{rules[0]}╮", ink)],
            *body,
            [Span(f"╰{rules[1]}", ink), *subtitle, Span("─╯", ink)],
        ]


def hint_line(pairs: Hints) -> Line:
    """Format keys and what they do as one line."""
    spans = ((Span(f" {key}", "accent!"), Span(f" {does} ", "soft")) for key, does in pairs)
    return [span for pair in spans for span in pair]


def fit_hints(pairs: Hints, width: int) -> Line:
    """Format as many key hints as fit in `width` cells, dropping the last ones."""
    while pairs and line_width(hint_line(pairs)) > width:
        pairs = pairs[:-1]
    return hint_line(pairs)
