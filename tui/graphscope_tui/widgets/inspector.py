"""Pane 3: the current step, or the selected op, in words."""

from __future__ import annotations

import bisect

from graphscope.base.wording import printable
from graphscope.describe.modules import explain_module
from graphscope.describe.ops import (
    explain_code,
    explain_island,
    explain_loaded_model,
    explain_op,
    list_ops,
)
from graphscope.describe.steps import explain_step
from graphscope.explain.pages.history import list_steps
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.text.page import Page
from graphscope.text.spans import Line, Span, shorten
from graphscope.text.terminal import COMPACT_BELOW, TerminalText
from graphscope.trace.lineage.descent import steps_about_op
from graphscope_tui.pager import Pager
from graphscope_tui.widgets.base import Pane

LIST_LIMIT = 60


class InspectorPane(Pane):
    """Describes the current step or the selected op, with links to other ops and steps."""

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.pager = Pager()
        self._topic: object = None
        self._built_for: object = None
        self._start_page: tuple[object, Page] | None = None

    def paint(self) -> list[Line]:
        """Draw the description, building it again only if what it describes has changed."""
        cursor, session, pager = self.cursor, self.ui.session, self.pager
        topic = (cursor, cursor.chosen if cursor.inspecting else -cursor.position, cursor.view)
        news = (
            session.recording.running,
            len(session.recording.warnings),
            session.verdict,
            cursor.binding,
        )
        state = (topic, cursor.position, cursor.last, self.inner_size, *news)
        if state != self._built_for:
            if topic != self._topic:
                pager.rewind()
            self._topic, self._built_for = topic, state
            text = TerminalText(self.inner_size.width - 1, self._build_page())
            pager.load(text.lines, text.choices, *self.inner_size)
        rows = pager.visible_rows(highlight=self.is_active)
        title = [self.title_span("3 Inspector")]
        return self.with_border(rows, title, self._subtitle(), pager.top, len(pager.lines))

    def scroll_by(self, columns: int, rows: int) -> None:
        self.pager.scroll(rows)

    def press_arrow(self, dx: int, dy: int) -> None:
        """Move up or down through the links, scrolling where there are none."""
        self.repaint()
        if dy:
            self.pager.move(dy)

    def click(self, x: int, y: int, *, double: bool) -> None:
        """Follow the clicked link, if there is one."""
        if 0 < y <= self.inner_size.height and (number := self.pager.choice_at(y - 1)) is not None:
            self.pager.chosen = number
            self.follow_link()

    def follow_link(self) -> bool:
        """Go to the op or step of the chosen link. Returns False if none is chosen."""
        cursor, choice = self.cursor, self.pager.choice
        if choice is not None and choice.action == "op":
            cursor.show(choice.subject)
        elif choice is not None:
            cursor.go(choice.subject)
            cursor.inspecting = cursor.selection is not None
            self._topic = (cursor, cursor.selected, cursor.view)  # it may have a new name by now
        return choice is not None

    def _subtitle(self) -> Line:
        """A hint for the bottom border: how to inspect the selected op, or how to go back."""
        selection = self.cursor.selection
        if selection is None:
            return []
        if self.cursor.inspecting:
            return [Span("esc", "accent!"), Span(" back", "wire")]
        name = shorten(printable(selection[1].name), self.inner_size.width - 14)
        return [Span("enter ", "accent!"), Span(f" {name} ", selected=True)]

    def _build_page(self) -> Page:
        """Describe the inspected op, or else the current step, or else the model as loaded."""
        cursor = self.cursor
        page = Page(LIST_LIMIT, compact=self.inner_size.width - 1 < COMPACT_BELOW)
        page.short_shape = cursor.binding.short_shape
        if cursor.inspecting and (selection := cursor.selection):
            self._describe_op(page, *selection)
        elif cursor.inspecting and cursor.selected_module:
            explain_module(page, cursor.frame, cursor.selected_module)
        elif cursor.step is None:
            self._describe_start(page)
        else:
            verdict = self.ui.session.verdict
            if verdict and verdict.first_wrong == cursor.position:
                page.row(Span("≠ The first wrong step", "bad!"))
                page.paragraph(verdict.report.facts["text"], "bad")
                page.gap()
            explain_step(page, cursor.trace, cursor.frame, cursor.step)
            printed = [
                text for n, text in self.ui.session.recording.printed if n == cursor.position
            ]
            if printed:
                page.heading("printed (P shows all)")
            for text in page.limited(printed):
                page.paragraph(text)
        return page

    def _describe_start(self, page: Page) -> None:
        """Add the recording's warnings and a summary of the model as loaded to a page."""
        for warning in self.ui.session.recording.warnings:
            page.paragraph(warning, "changed", Span("! ", "changed!"))
            page.gap()
        cursor = self.cursor
        key = cursor, page.compact, cursor.binding
        if self._start_page is None or self._start_page[0] != key:  # cached: it reads every op
            self._start_page = key, Page(LIST_LIMIT, compact=page.compact)
            explain_loaded_model(
                self._start_page[1], cursor.trace, cursor.frame.graph, cursor.binding
            )
        page.blocks += self._start_page[1].blocks

    def _describe_op(self, page: Page, graph: Graph, op: Op) -> None:
        """Add an op and its history to a page; in the islands view, its island instead."""
        cursor, trace, frame = self.cursor, self.cursor.trace, self.cursor.frame
        island = frame.model.island_of.get(op.id)
        if cursor.view == "islands" and island:
            explain_island(page, trace, frame, island)
            page.heading("ops (enter opens)")
            list_ops(page, island.ops)
            return explain_code(page, frame, island)
        explain_op(page, trace, frame, graph, op)
        history = [
            number for number in steps_about_op(cursor.index, op.id) if number <= cursor.last
        ]
        half = LIST_LIMIT // 2
        first = max(0, min(bisect.bisect(history, cursor.position), len(history) - half) - half)
        if history:
            page.heading("history" if self.is_active else "history (3, ↓, enter)")
            steps = [trace.steps[number - 1] for number in history[first : first + LIST_LIMIT]]
            list_steps(page, trace, steps, cursor.position)
        if island:
            explain_code(page, frame, island)
