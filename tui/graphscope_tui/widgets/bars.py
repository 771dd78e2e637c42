"""The header, with its timeline, and the footer, with its keys."""

from __future__ import annotations

from textual.strip import Strip

from graphscope.ir.names import printable
from graphscope.ir.types import plural
from graphscope.trace.query import op_counts, step_noun
from graphscope.views.text import Line, Span, line_width, shorten, spread
from graphscope.workspace.cursor import Cursor
from graphscope_tui.widgets.base import LineWidget

TIMELINE_CELLS = 32


class Header(LineWidget):
    ground = "bar"

    def __init__(self, cursor: Cursor, id: str) -> None:
        super().__init__(cursor, id)
        self._refusals: tuple[int, set[int]] = (0, set())

    def render_line(self, y: int) -> Strip:
        cursor, run, step = self.cursor, self.cursor.current_pass, self.cursor.step
        name = shorten(printable(cursor.trace._source.name), 28)
        left = [Span(" graphscope  ", "accent!"), Span(name, "text!")]
        crumbs = ["start"]
        if run is not None and step is not None:
            noun = "inferred " * run.inferred + step_noun(step)
            crumbs = [printable(run.name), f"{noun} {step.number - run.offset}"]
        left += [span for crumb in crumbs for span in (Span("  ›  ", "wire"), Span(crumb))]
        count = Span(f" {self._count():>15} ", "soft")
        room = self.size.width - 72 - line_width([count])
        return self.strip(
            spread(
                left, [*self._timeline(max(12, min(TIMELINE_CELLS, room))), count], self.size.width
            )
        )

    def _count(self) -> str:
        frame, step = self.cursor.frame, self.cursor.step
        if frame.model.islands:
            return plural(len(frame.model.islands), "island")
        now = sum(op.computes for op in frame.graph._tables["op"].values())
        removed, added = op_counts([step] if step else [])
        return f"{now + removed - added} → {now} ops" if removed != added else plural(now, "op")

    def _timeline(self, cells: int) -> Line:
        steps = self.cursor.trace.steps
        if self._refusals[0] != len(steps):
            self._refusals = (len(steps), {s.number for s in steps if s.outcome != "applied"})

        def cell(number: int) -> int:
            return number * (cells - 1) // max(1, len(steps))

        here, refused = cell(self.cursor.position), set(map(cell, self._refusals[1]))
        line = [Span("━", "first") if n < here else Span("─", "wire") for n in range(cells)]
        for n in refused:
            line[n] = Span("×", "bad")
        line[here] = Span("●", "text")
        return line


class Footer(LineWidget):
    ground = "bar"
    message = ""  # stands in for the keys until the next key press

    def render_line(self, y: int) -> Strip:
        trace, right = self.cursor.trace, _hints([("?", "help"), ("q", "quit")])
        if trace.status == "unfinished":
            right = [Span("unfinished… ", "changed"), *right]
        if self.message:
            return self.strip(
                spread([Span(f" {printable(self.message)}", "changed")], right, self.size.width)
            )
        hints = [("j/k", "step"), ("J/K", "pass"), ("x", "next refusal"), ("v", "view")]
        if self.cursor.frame.diff.rewrites:
            hints.append(("b", "before/after"))
        hints += [("←↓↑→", "select"), ("z", "zoom")]
        while hints and line_width([*_hints(hints), *right]) >= self.size.width:
            hints.pop()
        return self.strip(spread(_hints(hints), right, self.size.width))


def _hints(hints: list[tuple[str, str]]) -> Line:
    return [
        span
        for key, does in hints
        for span in (Span(f" {key}", "accent!"), Span(f" {does} ", "soft"))
    ]
