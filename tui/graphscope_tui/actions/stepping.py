"""Moving through the trace: stepping, playing, breakpoints and search."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from textual.timer import Timer

from graphscope.base.errors import GraphscopeError
from graphscope.ir.names import short_kind
from graphscope.ir.types import plural
from graphscope.session.breakpoints import Target, beyond, find, steps_of, target_of
from graphscope.session.cursor import Cursor
from graphscope.text.spans import Span
from graphscope_tui.dialogs.picker import Item, Picker

if TYPE_CHECKING:
    from graphscope_tui.app import GraphscopeApp


class Moving:
    def __init__(self, ui: GraphscopeApp) -> None:
        self._ui = ui
        self._player: Timer | None = None
        self._seconds = 0.5
        self._sought: tuple[str, Target] | None = None

    @property
    def _cursor(self) -> Cursor:
        return self._ui.session.cursor

    @property
    def playing(self) -> bool:
        return self._player is not None

    def step(self, direction: int) -> None:
        last = self._cursor.trace.error or "This is the last step."
        self._go(self._cursor.position + direction, last if direction > 0 else "This is the start.")

    def to_pass(self, direction: int) -> None:
        self._go(
            self._cursor.next_pass(direction), f"There is no {_side(direction)} pass with steps."
        )

    def to_refusal(self, direction: int) -> None:
        self._go(self._cursor.next_refusal(direction), f"There is no {_side(direction)} refusal.")

    def to_end(self, direction: int) -> None:
        self._cursor.go(self._cursor.last if direction > 0 else 0)

    def to_breakpoint(self, direction: int) -> None:
        cursor = self._cursor
        if not cursor.breakpoints.targets:
            self._ui.say(
                "There are no breakpoints: m sets one here, and M lists all that can be set."
            )
        elif self._go(
            cursor.next_breakpoint(direction), f"No {_side(direction)} step has a breakpoint."
        ):
            self._ui.say(f"Stopped at {cursor.breakpoints.hit_at(cursor.position)}.")

    def play(self) -> None:
        if self.playing:
            return self.pause()
        if self._cursor.position == self._cursor.index.length:
            self._cursor.go(0)
        self._player = self._ui.set_interval(self._seconds, self._advance)
        self._advance()

    def pause(self) -> None:
        if self._player is not None:
            self._player.stop()
        self._player = None

    def change_speed(self, factor: float) -> None:
        self._seconds = min(4, max(1 / 16, self._seconds / factor))
        self._ui.say(f"Playing takes {1 / self._seconds:g} steps a second.")
        if self.playing:
            self.pause()
            self.play()

    def mark(self) -> None:
        cursor = self._cursor
        if cursor.inspecting and (selection := cursor.selection):
            self._toggle(Target("op", selection[1].name, selection[1].id))
        elif cursor.step is not None:
            self._toggle(target_of(cursor.index, cursor.step))
        else:
            self.list_breakpoints()

    def list_breakpoints(self) -> None:
        def items(text: str) -> Iterator[Item]:
            cursor = self._cursor
            set_now = [each for each in cursor.breakpoints.targets if text in each.name]
            yield from (self._item(each, self._toggle, Span("● ", "bad")) for each in set_now)
            here = [target_of(cursor.index, cursor.step)] if cursor.step and not text else []
            here += [Target("pass", run.name) for run in [cursor.current_pass] if run and not text]
            if not text and cursor.step and cursor.step.reason:
                here.append(Target("refusal", cursor.step.reason.code))
            for target in (each for each in dict.fromkeys(here) if each not in set_now):
                yield self._item(target, self._toggle, Span("  "))
            for target in (t for t in find(cursor.index, text) if t not in (*set_now, *here)):
                yield self._item(target, self._toggle, Span("  "))

        self._ui.open(
            Picker(self._ui, "Set or clear a breakpoint", items, "a pass, rule, refusal or op")
        )

    def search(self) -> None:
        def items(text: str) -> Iterator[Item]:
            cursor = self._cursor
            with suppress(GraphscopeError):
                if text.strip().isdigit() or ":" in text:
                    position = cursor.trace.position(text.strip())
                    yield Item(text, f"go to step {position:,}", partial(cursor.go, position))
            yield from (self._item(t, partial(self._visit, text)) for t in find(cursor.index, text))

        self._ui.open(Picker(self._ui, "Find", items, "an op, a pass, a rule, or a step's number"))

    def search_again(self, direction: int) -> None:
        if self._sought is None:
            return self.search()
        text, target = self._sought
        if target.kind in ("rule", "refusal"):
            return self._visit(text, target, direction)
        alike = [each for each in find(self._cursor.index, text) if each.kind == target.kind]
        if not alike:
            return self._ui.say(f"Nothing matches {text!r} any more.")
        place = (alike.index(target) + direction) % len(alike) if target in alike else 0
        self._visit(text, alike[place])
        self._ui.say(f"{alike[place]}: {place + 1:,} of {len(alike):,} for {text!r}")

    def _visit(self, text: str, target: Target, direction: int = 1) -> None:
        cursor, self._sought = self._cursor, (text, target)
        if target.kind == "op":
            cursor.reveal(target.key)
            if cursor.selection and cursor.selection[1].name != target.name:
                self._ui.say(f"At this step, {cursor.selection[1].name} stands for {target.name}.")
            return
        steps = steps_of(cursor.index, target)
        if not steps:
            return self._ui.say(f"The {target} has no steps here; W asks why a rule missed an op.")
        position = beyond(steps, cursor.position, direction) or steps[0 if direction > 0 else -1]
        cursor.go(position)
        if target.kind != "pass":
            self._ui.say(
                f"{target}: {steps.index(position) + 1:,} of {len(steps):,}; n is the next"
            )

    def _item(
        self, target: Target, pick: Callable[[Target], None], lead: Span | None = None
    ) -> Item:
        index = self._cursor.index
        if target.kind == "op":
            note = short_kind(index.trace.known_ops[target.key].kind)
        elif target.kind == "pass":
            note = f"pass, {plural(len(index.trace.find_pass(target.name).steps), 'step')}"
        else:
            note = f"{target.kind}, {plural(len(steps_of(index, target)), 'step')}"
        return Item(target.name, note, partial(pick, target), lead or Span(""))

    def _toggle(self, target: Target) -> None:
        breakpoints = self._cursor.breakpoints
        if breakpoints.toggle(target):
            count = plural(len(steps_of(self._cursor.index, target)), "step")
            self._ui.say(f"Breakpoint on {target} ({count}); c and C go to it.")
        else:
            self._ui.say(f"Cleared the breakpoint on {target}.")

    def _advance(self) -> None:
        cursor = self._cursor
        moved = cursor.go(cursor.position + 1)
        if moved and (target := cursor.breakpoints.hit_at(cursor.position)):
            self._ui.say(f"Stopped at {target}.")
            self.pause()
        elif cursor.position == cursor.last and not self._ui.session.recording.running:
            self.pause()
        self._ui.teaching.check()
        self._ui.redraw()

    def _go(self, position: int | None, otherwise: str) -> bool:
        cursor = self._cursor
        if cursor.go(position):
            return True
        forwards = position is None or position > cursor.last
        if forwards and cursor.horizon is not None:
            otherwise = "The next steps are hidden until you have answered."
        elif forwards and self._ui.session.recording.running:
            otherwise = "Still compiling…"
        self._ui.say(otherwise)
        return False


def _side(direction: int) -> str:
    return "later" if direction > 0 else "earlier"
