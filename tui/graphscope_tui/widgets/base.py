"""What the widgets share: they paint Lines, and only the rows that changed are sent."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from textual import events
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from graphscope.session.cursor import Cursor
from graphscope.text.spans import Line, Span, clip, crop, line_width
from graphscope_tui.appearance import Look

if TYPE_CHECKING:
    from graphscope_tui.app import GraphscopeApp

WHEEL_ROWS = 3
TITLE_COLUMN = 3


class Canvas(Widget):
    ground = ""  # the tint behind everything

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.rows: list[Line] = []
        self._strips: dict[int, Strip] = {}
        self._painted_for: object = None

    @property
    def ui(self) -> GraphscopeApp:
        return cast("GraphscopeApp", self.app)

    @property
    def cursor(self) -> Cursor:
        return self.ui.session.cursor

    @property
    def _appearance(self) -> tuple[object, Look, bool]:
        """Behind a dialog it is dimmed."""
        ui = self.ui
        return self.size, ui.look, ui.dialog is not None and self not in (ui.box, ui.footer)

    def paint(self) -> list[Line]:
        raise NotImplementedError

    def show(self) -> None:
        """Catch up with the session."""
        size = self.size
        if not size.area:
            return
        old = self.rows if self._painted_for == self._appearance else []
        self.rows, self._painted_for = self.paint(), self._appearance
        changed = [
            y for y in range(size.height) if not old or old[y : y + 1] != self.rows[y : y + 1]
        ]
        for y in changed:
            self._strips.pop(y, None)
        if changed:
            self.refresh(Region(0, changed[0], size.width, changed[-1] + 1 - changed[0]))

    def render_lines(self, crop_to: Region) -> list[Strip]:
        if self._painted_for != self._appearance:
            self.show()
        width, rows = self.size.width, range(crop_to.y, crop_to.bottom)
        for y in (y for y in rows if y not in self._strips):
            line = crop(self.rows[y] if y < len(self.rows) else [], 0, width)
            line = [Span(span.text, "faint") for span in line] if self._appearance[2] else line
            self._strips[y] = self.ui.look.strip(line, width, self.ground)
        return [self._strips[y].crop(crop_to.x, crop_to.right) for y in rows]

    def on_resize(self) -> None:
        self.show()

    def clicked(self, x: int, y: int, *, twice: bool) -> None: ...

    def scroll_by(self, columns: int, rows: int) -> None: ...

    def on_click(self, event: events.Click) -> None:
        self.ui.on_mouse(self, lambda: self.clicked(event.x, event.y, twice=event.chain == 2))

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(WHEEL_ROWS, sideways=event.shift)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(-WHEEL_ROWS, sideways=event.shift)

    def on_mouse_scroll_right(self) -> None:
        self._wheel(WHEEL_ROWS, sideways=True)

    def on_mouse_scroll_left(self) -> None:
        self._wheel(-WHEEL_ROWS, sideways=True)

    def _wheel(self, rows: int, *, sideways: bool) -> None:
        target = self.ui.box if self.ui.dialog else self
        target.scroll_by(*((2 * rows, 0) if sideways else (0, rows)))
        self.ui.redraw()


class Pane(Canvas):
    """A canvas in a border. Its last column inside shows the scroll position."""

    @property
    def room(self) -> tuple[int, int]:
        return max(1, self.size.width - 3), max(1, self.size.height - 2)

    @property
    def is_active(self) -> bool:
        return self.ui.pane is self and self.ui.dialog is None

    def heading(self, text: str) -> Span:
        """Without colours, only reverse video tells which pane has the keys."""
        active = self.is_active
        return Span(
            text, "first!" if active else "soft!", selected=active and not self.ui.look.colours
        )

    def arrow(self, dx: int, dy: int) -> None:
        self.scroll_by(dx, dy)

    def framed(
        self, lines: list[Line], title: Line, subtitle: Line, top: int = 0, total: int = 0
    ) -> list[Line]:
        (width, height), ink = self.room, "first" if self.is_active else "faint"
        size = max(1, height * height // total) if total > height else 0
        start = round((height - size) * min(1, top / (total - height))) if size else 0
        side, blank, thumb = Span("│", ink), Span(" "), Span("▐", "wire")
        body = [
            [side, *crop(line, 0, width), thumb if start <= y < start + size else blank, side]
            for y, line in enumerate([*lines, *[[]] * height][:height])
        ]
        title, subtitle = (
            [blank, *clip(t, width - 2), blank] if t else [] for t in (title, subtitle)
        )
        rules = ["─" * (width - line_width(each)) for each in (title, subtitle)]
        return [
            [Span("╭─", ink), *title, Span(f"{rules[0]}╮", ink)],
            *body,
            [Span(f"╰{rules[1]}", ink), *subtitle, Span("─╯", ink)],
        ]


def hints(pairs: list[tuple[str, str]]) -> Line:
    spans = ((Span(f" {key}", "accent!"), Span(f" {does} ", "soft")) for key, does in pairs)
    return [span for pair in spans for span in pair]


def fitting_hints(pairs: list[tuple[str, str]], width: int) -> Line:
    """As many as fit, from the first."""
    while pairs and line_width(hints(pairs)) > width:
        pairs = pairs[:-1]
    return hints(pairs)
