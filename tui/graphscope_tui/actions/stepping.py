"""Moving through the trace: by step, pass, refusal or breakpoint, or by playing it."""

from __future__ import annotations

from textual.timer import Timer

from graphscope.session.breakpoints import next_number
from graphscope_tui.ui import UI

_LATER_OR_EARLIER = {1: "later", -1: "earlier"}


class Stepper:
    """Moves the cursor, and explains in the footer when it cannot.

    A `direction` is 1 for forwards and -1 for backwards.
    """

    def __init__(self, ui: UI) -> None:
        self._ui = ui
        self._timer: Timer | None = None
        self._seconds_per_step = 0.5

    @property
    def playing(self) -> bool:
        """Whether a timer is stepping through the trace."""
        return self._timer is not None

    def step(self, direction: int) -> None:
        """Go to the next or the previous step."""
        cursor = self._ui.cursor
        at_end = cursor.trace.error or "This is the last step."
        self._go(cursor.position + direction, at_end if direction > 0 else "This is the start.")

    def go_to_pass(self, direction: int) -> None:
        """Go to the nearest first step of a pass in this direction."""
        position = self._ui.cursor.next_pass(direction)
        self._go(position, f"There is no {_LATER_OR_EARLIER[direction]} pass with steps.")

    def go_to_refusal(self, direction: int) -> None:
        """Go to the nearest refused step in this direction, passing over repeats of one."""
        ui, index = self._ui, self._ui.cursor.index
        position = next_number(index.refusals, ui.cursor.position, direction)
        has_more = position is not None
        while position and index.group_of(position)[0 if direction > 0 else -1] != position:
            position = next_number(index.refusals, position, direction)
        failure = (
            f"There is no {_LATER_OR_EARLIER[direction]} refusal{' of a new kind' * has_more}."
        )
        if self._go(position, failure) and len(group := index.group_of(ui.cursor.position)) > 1:
            ui.show_status(f"One of {len(group):,} like refusals; . and , go through them.")

    def go_to_like_step(self, direction: int) -> None:
        """Go to the nearest step in this direction that is folded with the current one."""
        cursor = self._ui.cursor
        group = cursor.index.group_of(cursor.position) if cursor.position else ()
        failure = f"No {_LATER_OR_EARLIER[direction]} step repeats this one."
        self._go(next_number(group, cursor.position, direction), failure)

    def go_to_layer(self, direction: int) -> None:
        """Show the same place in the next or the previous layer."""
        self._ui.show_status(self._ui.cursor.go_to_layer(direction) or "")

    def go_to_breakpoint(self, direction: int) -> None:
        """Go to the nearest step in this direction at which a breakpoint stops."""
        ui, cursor = self._ui, self._ui.cursor
        failure = f"No {_LATER_OR_EARLIER[direction]} step has a breakpoint."
        if not cursor.breakpoints.targets:
            ui.show_status("There are no breakpoints: m sets one here, and M lists the choices.")
        elif self._go(next_number(cursor.breakpoints.stops, cursor.position, direction), failure):
            ui.show_status(f"Stopped at {cursor.breakpoints.hit_at(cursor.position)}.")

    def toggle_playing(self) -> None:
        """Start or pause stepping on a timer. At the last step, playing starts over."""
        if self.playing:
            return self.pause()
        if self._ui.cursor.position == self._ui.cursor.index.length:
            self._ui.cursor.go(0)
        self._timer = self._ui.set_interval(self._seconds_per_step, self._play_one_step)
        self._play_one_step()

    def pause(self) -> None:
        """Stop playing."""
        if self._timer is not None:
            self._timer.stop()
        self._timer = None

    def change_speed(self, factor: float) -> None:
        """Multiply the playing speed, within 1/4 to 16 steps a second."""
        self._seconds_per_step = min(4, max(1 / 16, self._seconds_per_step / factor))
        self._ui.show_status(f"Playing speed: {1 / self._seconds_per_step:g} steps a second.")
        if self.playing:
            self.pause()
            self.toggle_playing()

    def _play_one_step(self) -> None:
        """Step forwards, and pause at a breakpoint or at the end of a finished trace."""
        cursor = self._ui.cursor
        moved = cursor.go(cursor.position + 1)
        if moved and (target := cursor.breakpoints.hit_at(cursor.position)):
            self._ui.show_status(f"Stopped at {target}.")
            self.pause()
        elif cursor.position == cursor.last and not self._ui.session.recording.running:
            self.pause()
        self._ui.state_changed()

    def _go(self, position: int | None, failure: str) -> bool:
        """Move the cursor and return True, or show `failure` or a better reason in the footer."""
        cursor = self._ui.cursor
        if cursor.go(position):
            return True
        forwards = position is None or position > cursor.last
        if forwards and cursor.step_limit is not None:
            failure = "The next steps are hidden until you have answered."
        elif forwards and self._ui.session.recording.running:
            failure = "Still compiling…"
        self._ui.show_status(failure)
        return False
