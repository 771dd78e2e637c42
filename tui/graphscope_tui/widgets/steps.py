"""Pane 1: the passes, with the steps of the current one."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import TypeVar

from graphscope.base.wording import plural, printable
from graphscope.describe.summary import OUTCOME_SIGNS, StepSummary
from graphscope.ir.decisions import as_merge
from graphscope.session.breakpoints import first_in_range
from graphscope.text.op_names import telling_name
from graphscope.text.spans import Line, Span, justify, line_width, shorten
from graphscope.text.terminal import COMPACT_BELOW
from graphscope.trace.sections import PassRun
from graphscope_tui.widgets.base import WHEEL_ROWS, Pane

T = TypeVar("T")
_Row = tuple[Line, int | None]  # and the step that it leads to; for a pass, minus its last step
_HIDDEN = StepSummary("?", "", [])


class StepsPane(Pane):
    """Lists the passes, with the steps of the current one. Repeated steps share a row."""

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self._targets: list[int | None] = []

    def paint(self) -> list[Line]:
        """Draw the list, with verify's marks in the scroll bar's column."""
        cursor, run, rows = self.cursor, self.cursor.current_pass, self._visible_rows()
        self._targets = [target for _, target in rows]
        place = plural(cursor.index.length, "step")
        if run is not None and cursor.step is not None:
            place = f"step {cursor.position:,} of {cursor.index.length:,}"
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
        steps = self._step_rows(run, max(height - len(rows), height * 2 // 3, 1))
        index = 2 + next(n for n, each in enumerate(passes) if each is run)
        room = height - len(steps)
        after = min(len(rows) - index, max(room - index, (room - 1) // 2))
        return [*rows[max(0, index - (room - after)) : index], *steps, *rows[index : index + after]]

    def _step_rows(self, run: PassRun, room: int) -> list[_Row]:
        """Format the steps near the cursor. Of the folded groups, only the cursor's is open."""
        cursor, summary_of = self.cursor, self.ui.session.recording.summaries.of_step
        own = cursor.index.group_of(cursor.position)
        groups = cursor.index.groups.of_pass(run)
        if cursor.step_limit is not None:  # a count would give a lesson's answer away
            groups, own = [[step.number] for step in run.steps], [cursor.position]
        place = bisect.bisect_left(groups, own[0], key=lambda group: group[0])
        members = _window(
            own, bisect.bisect_left(own, cursor.position), max(room - len(groups), room // 2, 1)
        )
        entries = [*groups[: place + bool(own[1:])], *([n] for n in members), *groups[place + 1 :]]
        shown = _window(entries, place + bool(own[1:]) + members.index(cursor.position), room)
        summaries = [summary_of(each[0]) if each[0] <= cursor.last else _HIDDEN for each in shown]
        column = max(len(summary.action) if summary.subject else 0 for summary in summaries)
        return [
            (
                self._group_row(each, summary, each is own)
                if each[1:]
                else self._step_row(run, each[0], summary, column),
                each[0],
            )
            for each, summary in zip(shown, summaries, strict=True)
        ]

    def _group_row(self, group: Sequence[int], summary: StepSummary, is_open: bool) -> Line:
        """Format the row of a group of like steps, with their number."""
        step = self.cursor.trace.steps[group[0] - 1]
        words = f"merge on {summary.subject}" if as_merge(step) else summary.action
        left = [
            Span("  ▾ " if is_open else "  ▸ ", "wire"),
            OUTCOME_SIGNS[step.outcome],
            Span(f" {words} "),
        ]
        left += summary.result if step.reason else []
        stops = any(map(self.cursor.breakpoints.stops_at, group[:1]))
        return self._format_row(left, [Span(f"×{len(group):,}", "accent")], False, stops=stops)

    def _pass_row(self, run: PassRun) -> Line:
        """Format a pass's name and the summary of what it changed."""
        cursor, is_open = self.cursor, run is self.cursor.current_pass
        marker = Span("▾ ", "first") if is_open else Span("▸ " if run.steps else "  ", "wire")
        name = Span(printable(run.name), "text!" if is_open else "soft")
        hidden = cursor.step_limit is not None and run.end > cursor.step_limit
        result = [] if hidden else self.ui.session.recording.summaries.of_pass(run)
        stop = first_in_range(cursor.breakpoints.stops, run.offset + 1, run.end + 1)
        return self._format_row([marker, name], result, False, stops=bool(stop))

    def _step_row(self, run: PassRun, number: int, summary: StepSummary, column: int) -> Line:
        """Format a step's number, outcome and summary, with its action padded to `column`."""
        step = self.cursor.trace.steps[number - 1]
        current, width = step.number == self.cursor.position, self.inner_size.width - 1
        digits = max(2, len(str(run.end)))
        left = [
            Span("► " if current else "  ", "accent"),
            Span("" if width < COMPACT_BELOW else "│ ", "faint"),
            Span(f"{step.number:>{digits}} ", "wire"),
            Span("", "wire") if summary is _HIDDEN else OUTCOME_SIGNS[step.outcome],
            Span(f" {summary.action:<{min(column, 12)}}"),
        ]
        result = summary.result
        if line_width(left) + line_width(result) >= width:
            result = []
        room = width - line_width(left) - line_width(result) - 3
        if summary.subject and room >= min(6, len(summary.subject)):
            subject = telling_name(summary.subject, summary.subject.rpartition("/")[2], room)
            left.append(Span(f"  {subject}", summary.subject_ink))
        stops = self.cursor.breakpoints.stops_at(step.number)
        return self._format_row(left, result, current, stops=stops)

    def _format_row(self, left: Line, right: Line, current: bool, *, stops: bool) -> Line:
        """Join a row's two parts, tinted if `current`, with a breakpoint dot if `stops`."""
        gap = [Span(" ")] * bool(self.ui.session.verdict)
        line = justify(left, [*right, *gap], self.inner_size.width - 1)
        tinted = (span._replace(tint="cursor") if current else span for span in line)
        return [Span("●" if stops else " ", "bad"), *tinted]


def _window(items: Sequence[T], centre: int, size: int) -> Sequence[T]:
    """At most `size` adjacent items, around the one at index `centre`."""
    first = max(0, min(centre - size // 2, len(items) - size))
    return items[first : first + size]
