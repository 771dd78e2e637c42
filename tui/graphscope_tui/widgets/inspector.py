"""Pane 3: the current step, or the selected op, in words."""

from __future__ import annotations

from textual.binding import Binding
from textual.strip import Strip

from graphscope.views.explain_ops import explain_island, explain_op, explain_start, list_ops
from graphscope.views.explain_steps import explain_step
from graphscope.views.page import Page
from graphscope.views.text import Line, Span
from graphscope.workspace.cursor import Cursor
from graphscope_tui.widgets.base import Pane

LIST_LIMIT = 200


class InspectorPane(Pane):
    BINDINGS = [
        Binding("down", "scroll(1)"),
        Binding("up", "scroll(-1)"),
        Binding("pagedown", "scroll(10)"),
        Binding("pageup", "scroll(-10)"),
    ]

    def __init__(self, cursor: Cursor, id: str) -> None:
        super().__init__(cursor, id)
        self.lines: list[Line] = []
        self._top = 0

    def show(self) -> None:
        lines = self._write().lines
        self._top = self._top if lines == self.lines else 0
        self.lines = lines
        back = [Span("esc", "accent!"), Span(" back", "wire")] if self.cursor.selection else []
        self.set_titles([self.heading("3 Inspector")], back)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        row = self._top + y
        line = self.lines[row] if row < len(self.lines) else []
        return self.with_scrollbar(line, y, self._top, len(self.lines), left=-1)

    def scroll_by(self, columns: int, rows: int) -> None:
        self._top = max(0, min(self._top + rows, len(self.lines) - self.size.height))
        self.refresh()

    def action_scroll(self, rows: int) -> None:
        self.scroll_by(0, rows)

    def _write(self) -> Page:
        cursor, trace, frame = self.cursor, self.cursor.trace, self.cursor.frame
        page = Page(self.size.width - 2, LIST_LIMIT)
        if selection := cursor.selection:
            island = frame.model.of_op.get(selection[1].id)
            if cursor.view == "islands" and island:
                explain_island(page, trace, frame, island)
                page.heading("ops (enter opens)")
                list_ops(page, island.ops)
            else:
                explain_op(page, trace, frame, *selection)
        elif cursor.step is None:
            explain_start(page, trace, frame.graph)
        else:
            explain_step(page, trace, frame, cursor.step)
        return page
