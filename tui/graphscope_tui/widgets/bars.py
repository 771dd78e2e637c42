"""The header, with its timeline, and the footer, with its keys."""

from __future__ import annotations

from pathlib import Path

from textual import events

from graphscope.base.wording import plural, printable
from graphscope.request.command_line import option_words
from graphscope.request.sources import Request
from graphscope.session.breakpoints import first_in_range
from graphscope.text.spans import Line, Span, clip, justify, line_width, shorten
from graphscope_tui.actions.stepping import Stepper
from graphscope_tui.appearance import spinner
from graphscope_tui.ui import Hints
from graphscope_tui.widgets.base import LineWidget, fit_hints, hint_line

WIDE_FROM = 100  # columns
_COUNT_CELLS, _CRUMB_CELLS = 17, 34


class HeaderBar(LineWidget):
    """The source, pass and step, the options in force, a timeline, and the graph's size.

    The options take a second row if they do not fit on the first.
    """

    background_tint = "bar"

    def paint(self) -> list[Line]:
        """Draw the breadcrumbs on the left, and the timeline and the size on the right."""
        cursor, run, step = self.cursor, self.cursor.current_pass, self.cursor.step
        crumbs = [Span("start")]
        if run is not None and step is not None:
            crumbs = [
                Span(printable(run.name)),
                Span(f"{'inferred ' * run.inferred}step {step.number:,}"),
            ]
        left = [Span(" ")]
        if self.size.width >= WIDE_FROM:
            left = [Span(" graphscope  ", "accent!")]
            crumbs.insert(0, Span(shorten(printable(cursor.trace.source.name), 28), "text!"))
        between = Span("  ›  " if self.size.width >= WIDE_FROM else " › ", "wire")
        left += [span for crumb in crumbs for span in (between, crumb)][1:]
        size = f"{shorten(self._graph_size(), _COUNT_CELLS - 2)} ".rjust(_COUNT_CELLS)
        right, options = [*self._timeline(), Span(size, "soft")], self._options_in_force()
        # Judged by the longest that the rest gets, so that the panes do not jump from step to step.
        longest = (
            line_width(left[:2]) + _CRUMB_CELLS if self.size.width >= WIDE_FROM else _CRUMB_CELLS
        )
        fits = not options or longest + line_width([*options, *right]) <= self.size.width
        self.styles.height = 1 if fits else 2
        if fits:
            return [justify(left, [*options, Span("  " * bool(options)), *right], self.size.width)]
        return [justify(left, right, self.size.width), clip(options, self.size.width)]

    def _options_in_force(self) -> Line:
        """The options and inputs, with those that were changed here first and highlighted."""
        session = self.ui.session
        now, first = (_spelt_options(each) for each in (session.request, session.first_request))
        now += [f"--inputs {Path(spec).name}" for spec in session.inputs]
        changed = sorted(now, key=lambda option: option in first)
        return [
            Span(f" {printable(each)} ", "soft" if each in first else "changed") for each in changed
        ]

    def click(self, x: int, y: int, *, double: bool) -> None:
        """Seek to the clicked cell of the timeline, or to the first refusal in it."""
        cell = x - (self.size.width - _COUNT_CELLS - self._timeline_cells)
        if 0 <= cell < self._timeline_cells and not y:
            first, stop = self._first_step_of(cell), self._first_step_of(cell + 1)
            refusal = first_in_range(self.cursor.index.refusals, first, stop)
            self.cursor.go(refusal or min(first, self.cursor.last))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        """Seek while the mouse is dragged along the timeline."""
        if event.button:
            self.dispatch_click(event.x, event.y, double=False)

    @property
    def _timeline_cells(self) -> int:
        """The timeline's width."""
        return max(8, min(48, (self.size.width - 20) // 4))

    def _first_step_of(self, cell: int) -> int:
        """The first position that falls in this cell of the timeline or a later one."""
        return -(-cell * max(1, self.cursor.index.length) // (self._timeline_cells - 1))

    def _graph_size(self) -> str:
        """The number of islands, or else of ops, as text."""
        index, position = self.cursor.index, self.cursor.position
        if islands := len(self.cursor.frame.model.islands):
            return plural(islands, "island")
        was, now = index.op_count(max(0, position - 1)), index.op_count(position)
        return f"{was} → {now} ops" if was != now and was < 10_000 else plural(now, "op")

    def _timeline(self) -> Line:
        """Draw a progress bar that marks the cursor, the breakpoints and the refusals."""
        cursor, line = self.cursor, []
        marks = (
            (cursor.breakpoints.stops, Span("◆", "changed")),
            (cursor.index.refusals, Span("×", "bad")),
        )
        for cell in range(self._timeline_cells):
            first = self._first_step_of(cell)
            stop = min(self._first_step_of(cell + 1), cursor.last + 1)
            inside = (mark for steps, mark in marks if first_in_range(steps, first, stop))
            plain = Span("━", "first") if first <= cursor.position else Span("─", "wire")
            line.append(Span("●") if first <= cursor.position < stop else next(inside, plain))
        return line


def _spelt_options(request: Request) -> list[str]:
    """A request's options, each with its value. A backend goes by its name alone."""
    options: list[str] = []
    for word in option_words(request):
        options += [word] if word.startswith("--") or not options else [f"{options.pop()} {word}"]
    return [option.removeprefix("--backend ") for option in options]


class FooterBar(LineWidget):
    """The bottom row: key hints or a status message, and any background activity."""

    background_tint, dims_behind_dialog = "bar", False

    def __init__(self, id: str, stepper: Stepper) -> None:
        super().__init__(id)
        self._stepper = stepper

    def paint(self) -> list[Line]:
        """Draw the dialog's keys, or else the status message, or else the keys for this step."""
        ui, width = self.ui, self.size.width
        right = hint_line([("?", "help"), ("q", "quit")])
        if activity := ui.activity:
            right = [Span(f"{spinner()} {activity} ", "changed"), *hint_line([("s", "stop")])]
        elif self.cursor.trace.status == "unfinished":
            right = [Span("unfinished ", "changed"), *right]
        if ui.dialog is not None and not (ui.status and ui.dialog.is_docked):
            return [fit_hints(ui.dialog.hints(), width)]
        if ui.status:
            status = Span(f" {printable(ui.status)}", "changed")
            return [justify([status], right if activity else [], width)]
        return [justify(fit_hints(self._key_hints(), width - line_width(right) - 1), right, width)]

    def click(self, x: int, y: int, *, double: bool) -> None:
        """Press the key whose hint was clicked."""
        key = None
        for span in self.rows[0]:
            if span.ink != "soft":  # a description belongs to the key before it
                key = span.text.strip() if span.ink == "accent!" else None
            x -= line_width([span])
            if x < 0:
                break
        if key and x < 0:
            self.ui.press({"esc": "escape", "^p": "ctrl+p"}.get(key, key.split("/")[0] or "/"))

    def _key_hints(self) -> Hints:
        """The keys that apply to this step or op, the most useful first."""
        cursor, step = self.cursor, self.cursor.step
        if self._stepper.playing:
            return [("space", "pause"), ("+/-", "speed")]
        if (op := cursor.inspected) or (cursor.inspecting and cursor.selected_module):
            opens = not op or bool(op.bodies) or cursor.view in ("modules", "islands")
            own = [("←↓↑→", "walk"), *[("enter", "open")] * opens, ("i", "values"), ("w", "why")]
            own += [("esc", "back"), *[("</>", "layer")] * cursor.is_large, ("m", "break")]
            return [*own, ("f", "feeds"), ("j/k", "step"), ("^p", "all actions")]
        pairs = [
            ("j/k", "step"),
            ("J/K", "pass"),
            *[("x", "refusal")] * bool(cursor.index.refusals),
        ]
        pairs.append(("w", "why"))
        pairs += [("c/C", "continue")] * bool(cursor.breakpoints.targets)
        pairs += [("b", "before/after")] * (cursor.frame.diff.changes_ops and cursor.view == "ops")
        pairs += [("v", "view"), ("/", "find"), *[("!", "veto")] * bool(step and step.veto)]
        return [*pairs, ("V", "verify"), ("←↓↑→", "select"), ("^p", "all actions")]
