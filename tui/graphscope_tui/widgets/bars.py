"""The header, with its timeline, and the footer, with its keys."""

from __future__ import annotations

import time

from textual import events

from graphscope.ir.names import printable
from graphscope.ir.types import plural
from graphscope.session.breakpoints import beyond
from graphscope.text.spans import Line, Span, line_width, shorten, spread
from graphscope.trace.query import step_noun
from graphscope_tui.widgets.base import Canvas, fitting_hints, hints

WIDE_FROM = 100
_COUNT_CELLS = 17


def spinner() -> str:
    return "|/-\\"[int(time.monotonic() * 8) % 4]


class Header(Canvas):
    ground = "bar"

    def paint(self) -> list[Line]:
        cursor, run, step = self.cursor, self.cursor.current_pass, self.cursor.step
        crumbs = [Span("start")]
        if run is not None and step is not None:
            noun = "inferred " * run.inferred + step_noun(step)
            crumbs = [Span(printable(run.name)), Span(f"{noun} {step.number - run.offset:,}")]
        left = [Span(" ")]
        if self.size.width >= WIDE_FROM:
            left = [Span(" graphscope  ", "accent!")]
            crumbs.insert(0, Span(shorten(printable(cursor.trace.source.name), 28), "text!"))
        between = Span("  ›  " if self.size.width >= WIDE_FROM else " › ", "wire")
        left += [span for crumb in crumbs for span in (between, crumb)][1:]
        count = Span(f"{shorten(self._count(), _COUNT_CELLS - 2)} ".rjust(_COUNT_CELLS), "soft")
        return [spread(left, [*self._timeline(), count], self.size.width)]

    def clicked(self, x: int, y: int, *, twice: bool) -> None:
        cell = x - (self.size.width - _COUNT_CELLS - self._cells)
        if 0 <= cell < self._cells:
            first, stop = self._start_of(cell), self._start_of(cell + 1)
            refusal = beyond(self.cursor.index.refusals, first - 1, 1)
            marked = refusal is not None and refusal < stop
            self.cursor.go(refusal if marked else min(first, self.cursor.last))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button:
            self.ui.on_mouse(self, lambda: self.clicked(event.x, event.y, twice=False))

    @property
    def _cells(self) -> int:
        return max(8, min(48, (self.size.width - 20) // 3))

    def _start_of(self, cell: int) -> int:
        """The first position that falls in this cell or a later one."""
        return -(-cell * max(1, self.cursor.index.length) // (self._cells - 1))

    def _count(self) -> str:
        index, position = self.cursor.index, self.cursor.position
        if islands := len(self.cursor.frame.model.islands):
            return plural(islands, "island")
        was, now = index.size(max(0, position - 1)), index.size(position)
        return f"{was} → {now} ops" if was != now and was < 10_000 else plural(now, "op")

    def _timeline(self) -> Line:
        cursor, line = self.cursor, []
        marks = (
            (cursor.breakpoints.stops, Span("◆", "changed")),
            (cursor.index.refusals, Span("×", "bad")),
        )
        for cell in range(self._cells):
            first, stop = self._start_of(cell), min(self._start_of(cell + 1), cursor.last + 1)
            inside = (mark for steps, mark in marks if (beyond(steps, first - 1, 1) or stop) < stop)
            plain = Span("━", "first") if first <= cursor.position else Span("─", "wire")
            line.append(Span("●") if first <= cursor.position < stop else next(inside, plain))
        return line


class Footer(Canvas):
    ground = "bar"

    def paint(self) -> list[Line]:
        ui, width = self.ui, self.size.width
        right = hints([("?", "help"), ("q", "quit")])
        if doing := ui.doing:
            right = [Span(f"{spinner()} {doing} ", "changed"), *hints([("s", "stop")])]
        elif self.cursor.trace.status == "unfinished":
            right = [Span("unfinished ", "changed"), *right]
        if ui.dialog is not None:
            return [fitting_hints(ui.dialog.hints(), width)]
        if ui.message:
            return [
                spread([Span(f" {printable(ui.message)}", "changed")], right * bool(doing), width)
            ]
        return [spread(fitting_hints(self._pairs(), width - line_width(right) - 1), right, width)]

    def clicked(self, x: int, y: int, *, twice: bool) -> None:
        """On a key or on the words after it."""
        key = None
        for span in self.rows[0]:
            key = (
                span.text.strip() if span.ink == "accent!" else key if span.ink == "soft" else None
            )
            x -= line_width([span])
            if x < 0:
                break
        if key and x < 0:
            self.ui.press({"esc": "escape", "^p": "ctrl+p"}.get(key, key.split("/")[0] or "/"))

    def _pairs(self) -> list[tuple[str, str]]:
        """The keys that matter most here come first."""
        cursor, step = self.cursor, self.cursor.step
        if self.ui.moving.playing:
            return [("space", "pause"), ("+/-", "speed")]
        if cursor.inspecting and (selection := cursor.selection):
            opens = bool(selection[1].bodies) or cursor.view == "islands"
            own = [("←↓↑→", "walk"), *[("enter", "open")] * opens, ("i", "values"), ("w", "why")]
            return [*own, ("m", "break"), ("esc", "back"), ("j/k", "step"), ("^p", "all actions")]
        pairs = [("j/k", "step"), ("J/K", "pass"), ("x", "refusal"), ("w", "why")]
        pairs += [("c/C", "continue")] * bool(cursor.breakpoints.targets)
        pairs += [("b", "before/after")] * (cursor.frame.diff.rewrites and cursor.view == "ops")
        pairs += [("v", "view"), ("/", "find"), *[("!", "veto")] * bool(step and step.veto)]
        return [*pairs, ("V", "verify"), ("←↓↑→", "select"), ("^p", "all actions")]
