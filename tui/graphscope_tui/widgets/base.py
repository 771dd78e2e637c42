"""What the panes share: drawing Lines through Textual's Line API."""

from __future__ import annotations

from textual import events
from textual.strip import Strip
from textual.widget import Widget

from graphscope.views.palette import DARK, Palette
from graphscope.views.text import Line, Span
from graphscope.workspace.cursor import Cursor

WHEEL_ROWS = 3


class LineWidget(Widget):
    palette: Palette = DARK
    ground = ""  # the tint behind everything

    def __init__(self, cursor: Cursor, id: str) -> None:
        super().__init__(id=id)
        self.cursor = cursor

    def show(self) -> None:
        """Catch up with the cursor."""
        self.refresh()

    def strip(self, line: Line, left: int = 0, width: int | None = None) -> Strip:
        """Every cell gets a style: Textual cannot filter an unstyled one for NO_COLOR."""
        width = self.size.width if width is None else width
        padded = [Span(" " * max(0, -left)), *line]
        tinted = (span if span.tint else span._replace(tint=self.ground) for span in padded)
        blank = self.palette.style("text", self.ground)
        start = max(0, left)
        return Strip(self.palette.segments(tinted)).crop_extend(start, start + width, blank)


class Pane(LineWidget, can_focus=True):
    """A bordered pane whose last column shows the scroll position."""

    def on_resize(self) -> None:
        self.show()

    def scroll_by(self, columns: int, rows: int) -> None:
        raise NotImplementedError

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.scroll_by(*((2 * WHEEL_ROWS, 0) if event.shift else (0, WHEEL_ROWS)))

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.scroll_by(*((-2 * WHEEL_ROWS, 0) if event.shift else (0, -WHEEL_ROWS)))

    def with_scrollbar(self, line: Line, y: int, top: int, total: int, left: int = 0) -> Strip:
        height, thumb = self.size.height, " "
        if total > height:
            size = max(1, height * height // total)
            start = round((height - size) * min(1, top / (total - height)))
            thumb = "▐" if start <= y < start + size else " "
        body = self.strip(line, left, self.size.width - 1)
        return Strip.join([body, self.strip([Span(thumb, "wire")], width=1)])

    def set_titles(self, title: Line, subtitle: Line) -> None:
        for name, line in (("border_title", title), ("border_subtitle", subtitle)):
            setattr(self, name, self.palette.text(line) if line else None)

    def heading(self, text: str) -> Span:
        return Span(text, "first!" if self.has_focus else "soft!")

    def on_focus(self) -> None:
        self.call_next(self.show)

    def on_blur(self) -> None:
        self.call_next(self.show)
