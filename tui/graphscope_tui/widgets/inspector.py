"""Pane 3: the current step, or the selected op, in words."""

from __future__ import annotations

import bisect

from graphscope.describe.ops import explain_island, explain_op, explain_start, list_ops
from graphscope.describe.steps import explain_step
from graphscope.ir.graph import Graph
from graphscope.ir.names import printable
from graphscope.ir.records import Op
from graphscope.text.page import Page
from graphscope.text.spans import Line, Span, shorten
from graphscope.text.terminal import COMPACT_BELOW, TerminalText
from graphscope.trace.lineage.descent import life_of
from graphscope.why.pages.history import list_steps
from graphscope_tui.pager import Reader
from graphscope_tui.widgets.base import Pane

LIST_LIMIT = 60


class InspectorPane(Pane):
    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.reader = Reader()
        self._topic: object = None
        self._written_for: object = None
        self._start: tuple[object, Page] | None = None

    def paint(self) -> list[Line]:
        cursor, session, reader = self.cursor, self.ui.session, self.reader
        topic = (cursor, cursor.selected if cursor.inspecting else -cursor.position, cursor.view)
        news = (session.recording.running, len(session.recording.warnings), session.verdict)
        state = (topic, cursor.position, cursor.last, self.room, *news)
        if state != self._written_for:
            if topic != self._topic:
                reader.rewind()
            self._topic, self._written_for = topic, state
            text = TerminalText(self.room[0] - 1, self._write())
            reader.load(text.lines, text.choices, *self.room)
        title, rows = [self.heading("3 Inspector")], reader.rows(marked=self.is_active)
        return self.framed(rows, title, self._subtitle(), reader.top, len(reader.lines))

    def scroll_by(self, columns: int, rows: int) -> None:
        self.reader.scroll(rows)

    def arrow(self, dx: int, dy: int) -> None:
        self.show()
        if dy:
            self.reader.move(dy)

    def clicked(self, x: int, y: int, *, twice: bool) -> None:
        if 0 < y <= self.room[1] and (number := self.reader.choice_at(y - 1)) is not None:
            self.reader.chosen = number
            self.follow()

    def follow(self) -> bool:
        """Go where the chosen line leads."""
        cursor, choice = self.cursor, self.reader.choice
        if choice is not None and choice.action == "op":
            cursor.view = "ops" if cursor.view in ("islands", "DOT") else cursor.view
            cursor.select(choice.subject)
        elif choice is not None:
            cursor.go(choice.subject)
            cursor.inspecting = cursor.selection is not None
            self._topic = (cursor, cursor.selected, cursor.view)  # it may have a new name by now
        return choice is not None

    def _subtitle(self) -> Line:
        selection = self.cursor.selection
        if selection is None:
            return []
        if self.cursor.inspecting:
            return [Span("esc", "accent!"), Span(" back", "wire")]
        name = shorten(printable(selection[1].name), self.room[0] - 14)
        return [Span("enter ", "accent!"), Span(f" {name} ", selected=True)]

    def _write(self) -> Page:
        cursor, trace, frame = self.cursor, self.cursor.trace, self.cursor.frame
        page = Page(LIST_LIMIT, compact=self.room[0] - 1 < COMPACT_BELOW)
        if cursor.inspecting and (selection := cursor.selection):
            self._op(page, *selection)
        elif cursor.step is None:
            self._as_loaded(page)
        else:
            verdict = self.ui.session.verdict
            if verdict and verdict.first_wrong == cursor.position:
                page.row(Span("≠ The first wrong step", "bad!"))
                page.paragraph(verdict.report.facts["text"], "bad")
                page.gap()
            explain_step(page, trace, frame, cursor.step)
        return page

    def _as_loaded(self, page: Page) -> None:
        for warning in self.ui.session.recording.warnings:
            page.paragraph(warning, "changed", Span("! ", "changed!"))
            page.gap()
        if self._start is None or self._start[0] != (
            self.cursor,
            page.compact,
        ):  # it reads every op
            self._start = (self.cursor, page.compact), Page(LIST_LIMIT, compact=page.compact)
            explain_start(self._start[1], self.cursor.trace, self.cursor.frame.graph)
        page.blocks += self._start[1].blocks

    def _op(self, page: Page, graph: Graph, op: Op) -> None:
        cursor, trace, frame = self.cursor, self.cursor.trace, self.cursor.frame
        island = frame.model.of_op.get(op.id)
        if cursor.view == "islands" and island:
            explain_island(page, trace, frame, island)
            page.heading("ops (enter opens)")
            list_ops(page, island.ops)
            return
        explain_op(page, trace, frame, graph, op)
        life = [number for number in life_of(cursor.index, op.id) if number <= cursor.last]
        first = max(0, min(bisect.bisect(life, cursor.position), len(life) - LIST_LIMIT // 2) - 30)
        if life:
            page.heading("history" if self.is_active else "history (3, ↓, enter)")
            steps = [trace.steps[number - 1] for number in life[first : first + LIST_LIMIT]]
            list_steps(page, trace, steps, cursor.position)
