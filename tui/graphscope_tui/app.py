"""The application: keys change the session, and the widgets show it."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from textual import events
from textual.app import App, ComposeResult
from textual.containers import Horizontal, Vertical

from graphscope.lessons.lesson import Lesson
from graphscope.session.questions import Question, Reply
from graphscope.session.session import Session
from graphscope_tui.actions.lessons import Teaching
from graphscope_tui.actions.recompile import Trying
from graphscope_tui.actions.stepping import Moving
from graphscope_tui.actions.verify import Verifying
from graphscope_tui.appearance import Look, terminal_is_light
from graphscope_tui.dialogs.page import Sheet
from graphscope_tui.keys import KEYS
from graphscope_tui.widgets.bars import WIDE_FROM, Footer, Header
from graphscope_tui.widgets.base import Canvas, Pane
from graphscope_tui.widgets.dialog_box import Dialog, DialogBox
from graphscope_tui.widgets.graph import GraphPane
from graphscope_tui.widgets.inspector import InspectorPane
from graphscope_tui.widgets.lesson import LessonPane
from graphscope_tui.widgets.steps import StepsPane

POLL_SECONDS = 0.1
TWO_COLUMNS_FROM = 60


class GraphscopeApp(App[None]):
    CSS_PATH = "app.tcss"
    TITLE = "graphscope"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE_FROM, "-wide")]

    session: Session
    moving: Moving
    trying: Trying
    verifying: Verifying
    teaching: Teaching
    steps: StepsPane
    graph: GraphPane
    inspector: InspectorPane

    def __init__(
        self,
        session: Session,
        lesson: Lesson | None = None,
        *,
        ascii: bool = False,
        light: bool | None = None,
    ) -> None:
        super().__init__()
        self.session, self.message = session, session.cursor.trace.error or ""
        colours = None if self.no_color else self.console.color_system
        self.look = Look(colours, terminal_is_light() if light is None else light, ascii)
        self.header, self.footer, self.box = Header("header"), Footer("footer"), DialogBox("box")
        self.steps, self.graph = StepsPane("steps"), GraphPane("graph")
        self.inspector, self.lesson = InspectorPane("inspector"), LessonPane("lesson")
        self.moving, self.trying, self.verifying = Moving(self), Trying(self), Verifying(self)
        self.teaching = Teaching(self, lesson)
        self.pane: Pane = self.graph
        self._dialogs: list[Dialog] = []
        self._zoomed = self._stale = False
        self._was_compiling, self._warnings = True, 0

    def compose(self) -> ComposeResult:
        yield self.header
        yield Horizontal(Vertical(self.steps, self.inspector, id="left"), self.graph, id="panes")
        yield from (self.lesson, self.footer, self.box)

    def on_unmount(self) -> None:
        gc.unfreeze()

    def on_mount(self) -> None:
        gc.freeze()
        self.set_interval(POLL_SECONDS, self._poll)
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    async def on_event(self, event: events.Event) -> None:
        """Keys are handled here and at once. Bindings would let keys that are typed ahead pass
        the dialog that an earlier key is about to open."""
        if isinstance(event, events.Key):
            plain = event.is_printable and event.key != "space" and "+" not in event.key[1:]
            self.press(event.character if plain and event.character else event.key)
        elif isinstance(event, events.Paste):
            if self.dialog:
                self.dialog.paste(event.text)
            self.redraw()
        else:
            await super().on_event(event)

    def press(self, key: str) -> None:
        self.message = ""
        if key == "ctrl+c":
            self.exit()
        elif self.dialog is not None:
            self.close_dialog() if key == "escape" else self.dialog.press(key)
        elif not self.teaching.press(key) and key in KEYS:
            if key not in ("space", "+", "=", "-", "v", "z", "t", "escape"):
                self.moving.pause()
            KEYS[key](self)
        self.teaching.check()
        self.redraw()

    def on_mouse(self, widget: Canvas, action: Callable[[], None]) -> None:
        self.message = ""
        if self.dialog is not None and widget not in (self.box, self.footer):
            self.close_dialog()
        else:
            if widget is self.graph:
                self.activate(self.graph)
            action()
        self.teaching.check()
        self.redraw()

    def say(self, message: str) -> None:
        """It stands in the footer until the next key."""
        self.message = message
        self.redraw()

    def alert(self, title: str, error: str) -> None:
        sheet = Sheet(self, title)
        sheet.take(Reply(error=error))
        self.open(sheet)

    def redraw(self) -> None:
        """Once the keys that are waiting have been handled, so a held key never lags."""
        if not self._stale:
            self._stale = self.call_later(self._draw)

    @property
    def dialog(self) -> Dialog | None:
        return self._dialogs[-1] if self._dialogs else None

    def open(self, dialog: Dialog) -> None:
        self._dialogs.append(dialog)
        self.redraw()

    def close_dialog(self) -> None:
        self._dialogs.pop().closed()

    def ask(self, take: Callable[[Reply], None], method: str, **arguments: Any) -> Question:
        question = self.session.answerers.ask(method, **arguments)

        def deliver(reply: Reply) -> None:
            if not question.cancelled:
                take(reply)
                self.teaching.check()
                self.redraw()

        def listen() -> None:
            for reply in question.replies():
                self.call_later(deliver, reply)

        threading.Thread(target=listen, daemon=True).start()
        return question

    @property
    def input_words(self) -> list[str]:
        return [word for spec in self.session.inputs for word in ("--inputs", spec)]

    @property
    def doing(self) -> str:
        """What is under way in the background."""
        recording = self.session.pending or self.session.recording
        if recording.running or self.session.pending:
            steps = recording.index.length if hasattr(recording, "index") else 0
            return f"compiling, {steps:,} steps" if steps else "compiling"
        return "verifying" if self.verifying.running else ""

    def stop_work(self) -> None:
        self.say("Stopped." if self.doing else "Nothing is running.")
        self.verifying.stop()
        if self.session.pending:
            self.session.drop_pending()
        elif self.session.recording.running:
            self.session.recording.close()
            self.say("Stopped; R records again.")

    def recording_changed(self) -> None:
        """Whatever was asked was about the one before."""
        self.verifying.stop()
        self._warnings = len(self.session.recording.warnings)
        while self.dialog:
            self.close_dialog()
        self.teaching.recording_changed()
        gc.unfreeze()  # the old trace is garbage now

    def activate(self, pane: Pane) -> None:
        self.pane = pane

    def next_pane(self, direction: int) -> None:
        panes: list[Pane] = [self.steps, self.graph, self.inspector]
        self.activate(panes[(panes.index(self.pane) + direction) % len(panes)])

    def zoom(self) -> None:
        self._zoomed = not self._zoomed

    def switch_theme(self) -> None:
        self.look = replace(self.look, light=not self.look.light)

    def enter(self) -> None:
        if not (self.pane is self.inspector and self.inspector.follow()):
            if not self.session.cursor.enter() and not self.session.cursor.selection:
                self.graph.arrow(0, 0)

    def back(self) -> None:
        if self.moving.playing:
            self.moving.pause()
        elif self.pane is not self.graph:
            self.activate(self.graph)
        else:
            self.session.cursor.leave()

    def _poll(self) -> None:
        session, recording = self.session, self.session.recording
        running = recording.running
        if len(recording.warnings) > self._warnings:
            self._warnings = len(recording.warnings)
            self.say(f"Warning: {recording.warnings[-1]}")
        if self._was_compiling and not running and (error := recording.trace.error):
            if not session.cursor.position:
                session.cursor.go(session.cursor.last)
            self.say(error)
        if self._was_compiling or self.doing or (self.dialog and self.dialog.busy):
            self.redraw()
        if self._was_compiling or session.pending:
            gc.freeze()  # a trace lives on, and scanning it for garbage would stall a key
        self._was_compiling = running
        self.trying.poll()
        self.verifying.poll()

    def _draw(self) -> None:
        self._stale = False
        if not self._screen_stack:
            return
        alone = self._zoomed or self.size.width < TWO_COLUMNS_FROM
        for pane in (self.steps, self.graph, self.inspector):
            self.screen.set_class(alone and pane is self.pane, f"zoom-{pane.id}")
        for widget in (self.graph, self.steps, self.inspector, self.header, self.lesson, self.box):
            widget.show()
        self.footer.show()
