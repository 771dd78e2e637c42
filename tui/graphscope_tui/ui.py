"""What actions, dialogs and widgets may ask of the application, and what it asks of a dialog."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from textual.app import App

from graphscope.request.command_line import command_for
from graphscope.session.cursor import Cursor
from graphscope.session.questions import PendingAnswer, Reply
from graphscope.session.session import Session
from graphscope.text.spans import Line
from graphscope_tui.appearance import Appearance, terminal_is_light

PANES = ("steps", "graph", "inspector")
DIALOG_WIDTH = 78
SIDE_BY_SIDE_FROM = 110  # columns; in a narrower terminal, an answer goes below the graph

Hints = list[tuple[str, str]]  # keys, each with a word or two on what it does


class UI(App[None]):
    """The application's base class: the state on screen, the status line and the dialog stack."""

    def __init__(self, session: Session, *, ascii: bool, light: bool | None) -> None:
        super().__init__()
        self.session, self.status = session, session.cursor.trace.error or ""
        colours = None if self.no_color else self.console.color_system
        light = terminal_is_light() if light is None else light
        self.appearance = Appearance(colours, light, ascii)
        self.active_pane = "graph"  # one of PANES
        self.zoomed = False  # the active pane fills the screen
        self.dialogs: list[Dialog] = []
        self._draw_pending = False

    @property
    @abstractmethod
    def activity(self) -> str:
        """What is running in the background, in words; empty if nothing is."""

    @abstractmethod
    def press(self, key: str) -> None:
        """Handle a key as if the user had pressed it."""

    @abstractmethod
    def press_beside_dialog(self, key: str) -> None:
        """Handle a key that a docked dialog has no use for, if it only changes the picture."""

    @abstractmethod
    def state_changed(self) -> None:
        """Check the lesson's goal and redraw, after anything that may have changed the session."""

    @abstractmethod
    def draw(self) -> None:
        """Repaint every widget now. `redraw` is the usual way to ask for this."""

    @property
    def cursor(self) -> Cursor:
        """The session's cursor. Do not keep it: each new recording has its own."""
        return self.session.cursor

    @property
    def dialog(self) -> Dialog | None:
        """The topmost open dialog, which receives the keys."""
        return self.dialogs[-1] if self.dialogs else None

    @property
    def answer(self) -> Dialog | None:
        """The topmost dialog that is docked beside the graph."""
        return next((dialog for dialog in reversed(self.dialogs) if dialog.is_docked), None)

    @property
    def is_covered(self) -> bool:
        """Whether a dialog lies over the panes."""
        return self.dialog is not None and not self.dialog.is_docked

    @property
    def answer_width(self) -> int:
        """The columns of a docked dialog: about half of a wide terminal, or all of a narrow one."""
        width = self.size.width
        return width if width < SIDE_BY_SIDE_FROM or self.zoomed else min(DIALOG_WIDTH, width // 2)

    def redraw(self) -> None:
        """Schedule a `draw` for after the queued keys, so that a held key never lags."""

        def draw_once() -> None:
            self._draw_pending = False
            self.draw()

        if not self._draw_pending:
            self._draw_pending = self.call_later(draw_once)

    def show_status(self, message: str) -> None:
        """Show a message in the footer until the next key."""
        self.status = message
        self.redraw()

    def toggle_zoom(self) -> None:
        """Let the active pane fill the screen, or show all the panes again."""
        self.zoomed = not self.zoomed

    def toggle_theme(self) -> None:
        """Switch between the light and the dark theme."""
        self.appearance = replace(self.appearance, light=not self.appearance.light)

    def close_dialog(self) -> None:
        """Close the topmost dialog, and cancel its work."""
        dialog = self.dialogs.pop()
        self.zoomed &= not dialog.is_docked
        dialog.cancel()

    def close_all_dialogs(self) -> None:
        while self.dialogs:
            self.close_dialog()

    def copy_and_close_dialog(self, text: str) -> None:
        """Copy text to the clipboard, close the topmost dialog, and confirm in the footer."""
        self.copy_to_clipboard(text)
        self.close_dialog()
        self.show_status(f"Copied: {text}")

    def close_dialog_and_go(self, position: int | None) -> None:
        """Close the topmost dialog, and move the cursor to a step."""
        self.close_dialog()
        self.cursor.go(position)

    def command_line(self, verb: str, *words: str, with_inputs: bool = False) -> str:
        """The shell command that runs `graphscope VERB` on this session's source and options."""
        specs = self.session.inputs if with_inputs else ()
        inputs = [word for spec in specs for word in ("--inputs", spec)]
        return command_for(self.session.request, verb, *inputs, *words)

    def ask(
        self, on_reply: Callable[[Reply], None], method: str, **arguments: Any
    ) -> PendingAnswer:
        """Put a question to a child process, and call `on_reply` on the UI thread for each reply.

        `method` and `arguments` are those of a method in `graphscope.session.answers`.
        """
        question = self.session.answerers.ask(method, **arguments)

        def deliver(reply: Reply) -> None:
            if not question.cancelled:
                on_reply(reply)
                self.state_changed()

        def listen() -> None:
            for reply in question.replies():
                self.call_later(deliver, reply)

        threading.Thread(target=listen, daemon=True).start()
        return question


class Dialog(ABC):
    """A box that takes the keys: over the panes, or docked beside the graph.

    It is plain state and not a widget, so that keys typed ahead reach it in order. A `DialogBox`
    draws the topmost of each sort.
    """

    is_docked = False
    outlives_recording = False  # it stays open when a new recording is shown
    busy = False  # waiting for a child process

    def __init__(self, ui: UI, title: str) -> None:
        self.ui, self.title = ui, title

    def open(self) -> None:
        """Show this dialog on top of any that are open."""
        self.ui.zoomed &= not self.is_docked
        self.ui.dialogs.append(self)
        self.ui.redraw()

    @abstractmethod
    def preferred_height(self, width: int) -> int:
        """How many rows the content needs at this width."""

    @abstractmethod
    def paint(self, width: int, height: int) -> tuple[list[Line], int, int]:
        """Return the visible rows, the scroll offset, and the content's total height."""

    @abstractmethod
    def hints(self) -> Hints:
        """The keys to list in the footer."""

    @abstractmethod
    def press(self, key: str) -> None:
        """Handle a key. Escape never comes here: it closes the dialog."""

    @abstractmethod
    def scroll(self, rows: int) -> None:
        """Scroll down by some rows, or up if the number is negative."""

    @abstractmethod
    def click(self, row: int) -> None:
        """Handle a click on a visible row, counted from 0."""

    def subtitle(self) -> Line:
        """The text in the bottom border."""
        return []

    def paste(self, text: str) -> None:  # noqa: B027
        """Handle pasted text. By default it is ignored."""

    def cancel(self) -> None:  # noqa: B027
        """Stop any background work. It is called when the dialog closes."""
