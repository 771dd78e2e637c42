"""Pane 1: the passes, with the steps of the current one."""

from __future__ import annotations

from dataclasses import dataclass

from textual import events
from textual.message import Message
from textual.strip import Strip

from graphscope.ir.names import printable
from graphscope.ir.steps import Step
from graphscope.ir.types import plural
from graphscope.trace.model import PassRun
from graphscope.trace.query import step_noun
from graphscope.views.page import NARROW
from graphscope.views.summary import OUTCOME_SIGNS, Summary, summarize_pass, summarize_step
from graphscope.views.text import Line, Span, line_width, shorten, spread
from graphscope.workspace.cursor import Cursor
from graphscope_tui.widgets.base import Pane


class StepsPane(Pane):
    @dataclass
    class Chosen(Message):
        position: int

    def __init__(self, cursor: Cursor, id: str) -> None:
        super().__init__(cursor, id)
        self._rows: list[tuple[Line, int | None]] = []  # each with where a click on it leads
        self._pass_results: dict[str, tuple[tuple[int, int, str], Line]] = {}

    def show(self) -> None:
        cursor, run = self.cursor, self.cursor.current_pass
        self._rows = self._lay_out()
        place = f"{plural(len(cursor.trace.steps), 'step')}"
        if run is not None and cursor.step is not None:
            place = f"{step_noun(cursor.step)} {cursor.position - run.offset} of {len(run.steps)}"
        source = printable(cursor.trace._source.name)
        title = shorten(source, self.size.width - 6) if self.size.width < NARROW else "Steps"
        self.set_titles([self.heading(f"1 {title}")], [Span(place, "wire")])
        self.refresh()

    def render_line(self, y: int) -> Strip:
        return self.strip(self._rows[y][0] if y < len(self._rows) else [])

    def scroll_by(self, columns: int, rows: int) -> None:
        self.post_message(self.Chosen(self.cursor.position + (rows > 0) - (rows < 0)))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and offset.y < len(self._rows):
            if (position := self._rows[offset.y][1]) is not None:
                self.post_message(self.Chosen(position))

    def _lay_out(self) -> list[tuple[Line, int | None]]:
        cursor, height, run = self.cursor, self.size.height, self.cursor.current_pass
        start = [
            Span("► " if run is None else "  ", "accent"),
            Span("start", "soft" if run else "text!"),
        ]
        rows: list[tuple[Line, int | None]] = [(self._row(start, [], run is None), 0)]
        rows += [
            (self._pass_row(r), r.offset + 1 if r.steps else None) for r in cursor.trace.passes
        ]
        if run is None:
            busy = [row for row in rows if row[1] is not None]
            return rows if len(rows) <= height else busy[:height]
        # The steps get at least two thirds of the pane, and the nearest passes the rest.
        count = min(len(run.steps), max(height - len(rows), height * 2 // 3, 1))
        first = max(0, min(cursor.position - run.offset - 1 - count // 2, len(run.steps) - count))
        shown = [(s, summarize_step(cursor.trace, s)) for s in run.steps[first : first + count]]
        column = max(len(summary.action) if summary.subject else 0 for _, summary in shown)
        steps = [(self._step_row(run, s, summary, column), s.number) for s, summary in shown]
        index = 2 + next(n for n, each in enumerate(cursor.trace.passes) if each is run)
        room = height - count
        after = min(len(rows) - index, max(room - index, (room - 1) // 2))
        return [*rows[max(0, index - (room - after)) : index], *steps, *rows[index : index + after]]

    def _pass_row(self, run: PassRun) -> Line:
        trace, is_open = self.cursor.trace, run is self.cursor.current_pass
        state = (len(run.steps), len(trace.passes), trace.status)
        if self._pass_results.get(run.name, (None,))[0] != state:
            self._pass_results[run.name] = (state, summarize_pass(trace, run))
        marker = Span("▾ ", "first") if is_open else Span("▸ " if run.steps else "  ", "wire")
        name = Span(printable(run.name), "text!" if is_open else "soft")
        return self._row([marker, name], self._pass_results[run.name][1], False)

    def _step_row(self, run: PassRun, step: Step, summary: Summary, column: int) -> Line:
        current = step.number == self.cursor.position
        width = self.size.width - 2
        digits = max(2, len(str(len(run.steps))))
        left = [
            Span("► " if current else "  ", "accent"),
            Span("" if width < NARROW else "│ ", "faint"),
            Span(f"{step.number - run.offset:>{digits}} ", "wire"),
            OUTCOME_SIGNS[step.outcome],
            Span(f" {summary.action:<{min(column, 12)}}"),
        ]
        result = summary.result
        if line_width(left) + line_width(result) >= width:
            result = []
        room = width - line_width(left) - line_width(result) - 3
        if summary.subject and room >= min(5, len(summary.subject)):
            left.append(Span(f"  {shorten(summary.subject, room)}", summary.subject_ink))
        return self._row(left, result, current)

    def _row(self, left: Line, right: Line, current: bool) -> Line:
        line = spread(left, right, self.size.width - 2)
        return [Span(" "), *(span._replace(tint="cursor") if current else span for span in line)]
