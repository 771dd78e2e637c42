"""Pane 1: the passes, with the steps of the current one."""

from __future__ import annotations

from graphscope.base.wording import plural, printable
from graphscope.describe.summary import OUTCOME_SIGNS, StepSummary
from graphscope.ir.steps import Step
from graphscope.session.breakpoints import first_in_range
from graphscope.text.spans import Line, Span, justify, line_width, shorten
from graphscope.text.terminal import COMPACT_BELOW
from graphscope.trace.query import step_noun
from graphscope.trace.sections import PassRun
from graphscope_tui.widgets.base import WHEEL_ROWS, Pane

_Row = tuple[Line, int | None]  # and the step that it leads to; for a pass, minus its last step
_HIDDEN = StepSummary("?", "", [])


class StepsPane(Pane):
    """Lists the passes, with the current one expanded to show its steps."""

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self._targets: list[int | None] = []

    def paint(self) -> list[Line]:
        """Draw the list, with verify's marks in the scroll bar's column."""
        cursor, run, rows = self.cursor, self.cursor.current_pass, self._visible_rows()
        self._targets = [target for _, target in rows]
        place = plural(cursor.index.length, "step")
        if run is not None and cursor.step is not None:
            number = cursor.position - run.offset
            place = f"{step_noun(cursor.step)} {number:,} of {len(run.steps):,}"
        source, width = printable(cursor.trace.source.name), self.inner_size.width
        title = shorten(source, width - 5) if width < COMPACT_BELOW else "Steps"
        heading = self.title_span(f"1 {title}")
        lines = self.with_border([row for row, _ in rows], [heading], [Span(place, "wire")])
        for line, (_, target) in zip(lines[1:-1], rows, strict=False):
            line[-2] = self._verdict_mark(target)
        return lines

    def scroll_by(self, columns: int, rows: int) -> None:
        """Move the cursor through the steps, since the list always follows it."""
        step = rows // WHEEL_ROWS if abs(rows) == WHEEL_ROWS else rows  # one notch, one step
        self.cursor.go(max(0, min(self.cursor.position + step, self.cursor.last)))

    def press_arrow(self, dx: int, dy: int) -> None:
        """Go to the next or previous step (down, up) or pass (right, left)."""
        self.cursor.go(self.cursor.next_pass(dx) if dx else self.cursor.position + dy)

    def click(self, x: int, y: int, *, double: bool) -> None:
        """Go to the clicked step, or to the first step of the clicked pass."""
        if 0 < y <= len(self._targets) and (target := self._targets[y - 1]) is not None:
            self.cursor.go(self.cursor.trace.pass_of(-target).offset + 1 if target < 0 else target)

    def _verdict_mark(self, target: int | None) -> Span:
        """`=` or `≠` for whether the outputs are right after a row's step; blank if unknown."""
        verdict = self.ui.session.verdict
        right = verdict.is_right(abs(target)) if verdict and target else None
        return Span(" ") if right is None else Span("=", "good") if right else Span("≠", "bad!")

    def _visible_rows(self) -> list[_Row]:
        """Choose and format the rows that fit: the steps near the cursor, among nearby passes."""
        cursor, height, run = self.cursor, self.inner_size.height, self.cursor.current_pass
        passes = list(cursor.trace.passes)
        start = [Span("  " if run else "► ", "accent"), Span("start", "soft" if run else "text!")]
        rows: list[_Row] = [(self._format_row(start, [], run is None, stops=False), 0)]
        rows += [(self._pass_row(each), -each.end if each.steps else None) for each in passes]
        if run is None:
            with_steps = [row for row in rows if row[1] is not None]
            return rows if len(rows) <= height else with_steps[:height]
        # The steps get at least two thirds of the pane, and the nearest passes the rest.
        count = min(len(run.steps), max(height - len(rows), height * 2 // 3, 1))
        first = max(0, min(cursor.position - run.offset - 1 - count // 2, len(run.steps) - count))
        summary_of = self.ui.session.recording.summaries.of_step
        shown = [
            (step, summary_of(step.number) if step.number <= cursor.last else _HIDDEN)
            for step in run.steps[first : first + count]
        ]
        column = max(len(summary.action) if summary.subject else 0 for _, summary in shown)
        steps = [(self._step_row(run, s, summary, column), s.number) for s, summary in shown]
        index = 2 + next(n for n, each in enumerate(passes) if each is run)
        room = height - count
        after = min(len(rows) - index, max(room - index, (room - 1) // 2))
        return [*rows[max(0, index - (room - after)) : index], *steps, *rows[index : index + after]]

    def _pass_row(self, run: PassRun) -> Line:
        """Format a pass's name and the summary of what it changed."""
        cursor, is_open = self.cursor, run is self.cursor.current_pass
        marker = Span("▾ ", "first") if is_open else Span("▸ " if run.steps else "  ", "wire")
        name = Span(printable(run.name), "text!" if is_open else "soft")
        hidden = cursor.step_limit is not None and run.end > cursor.step_limit
        result = [] if hidden else self.ui.session.recording.summaries.of_pass(run)
        stop = first_in_range(cursor.breakpoints.stops, run.offset + 1, run.end + 1)
        return self._format_row([marker, name], result, False, stops=bool(stop))

    def _step_row(self, run: PassRun, step: Step, summary: StepSummary, column: int) -> Line:
        """Format a step's number, outcome and summary, with its action padded to `column`."""
        current, width = step.number == self.cursor.position, self.inner_size.width - 1
        digits = max(2, len(str(len(run.steps))))
        left = [
            Span("► " if current else "  ", "accent"),
            Span("" if width < COMPACT_BELOW else "│ ", "faint"),
            Span(f"{step.number - run.offset:>{digits}} ", "wire"),
            Span("", "wire") if summary is _HIDDEN else OUTCOME_SIGNS[step.outcome],
            Span(f" {summary.action:<{min(column, 12)}}"),
        ]
        result = summary.result
        if line_width(left) + line_width(result) >= width:
            result = []
        room = width - line_width(left) - line_width(result) - 3
        if summary.subject and room >= min(6, len(summary.subject)):
            left.append(Span(f"  {shorten(summary.subject, room)}", summary.subject_ink))
        stops = self.cursor.breakpoints.stops_at(step.number)
        return self._format_row(left, result, current, stops=stops)

    def _format_row(self, left: Line, right: Line, current: bool, *, stops: bool) -> Line:
        """Join a row's two parts, tinted if `current`, with a breakpoint dot if `stops`."""
        gap = [Span(" ")] * bool(self.ui.session.verdict)
        line = justify(left, [*right, *gap], self.inner_size.width - 1)
        tinted = (span._replace(tint="cursor") if current else span for span in line)
        return [Span("●" if stops else " ", "bad"), *tinted]
