"""The application, which wires the keys, the actions and the widgets to one session."""

from __future__ import annotations

import gc

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from graphscope.base.wording import plural
from graphscope.lessons.lesson import Lesson
from graphscope.session.session import Session
from graphscope_tui.actions.lessons import LessonPlayer
from graphscope_tui.actions.recompile import Recompiler
from graphscope_tui.actions.stepping import Stepper
from graphscope_tui.actions.verify import BackgroundVerifier
from graphscope_tui.keys import (
    KEYS_BESIDE_AN_ANSWER,
    KEYS_THAT_KEEP_PLAYING,
    listed_keys,
    pane_keys,
)
from graphscope_tui.ui import PANES, UI
from graphscope_tui.widgets.bars import WIDE_FROM, FooterBar, HeaderBar
from graphscope_tui.widgets.dialog_box import AnswerPane, DialogBox
from graphscope_tui.widgets.graph import GraphPane
from graphscope_tui.widgets.inspector import InspectorPane
from graphscope_tui.widgets.lesson import LessonPane
from graphscope_tui.widgets.steps import StepsPane

POLL_SECONDS = 0.1
TWO_COLUMNS_FROM = 60  # columns; a narrower terminal shows only the active pane
HEADER_WITH_LESSON_FROM = 30  # rows; in a shorter terminal, a lesson hides the header


class GraphscopeApp(UI):
    """The Textual application: keys change the session, and the widgets show it."""

    CSS_PATH = "app.tcss"
    TITLE = "graphscope"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE_FROM, "-wide")]

    def __init__(
        self,
        session: Session,
        lesson: Lesson | None = None,
        *,
        ascii: bool = False,
        light: bool | None = None,
    ) -> None:
        super().__init__(session, ascii=ascii, light=light)
        self.stepper, self.recompiler = Stepper(self), Recompiler(self)
        self.verifier = BackgroundVerifier(self, self.stepper)
        self.lessons = LessonPlayer(self, self.stepper, self.recompiler, lesson)
        self.header, self.footer = HeaderBar("header"), FooterBar("footer", self.stepper)
        self.steps, self.graph = StepsPane("steps"), GraphPane("graph", self.lessons)
        self.inspector, self.dialog_box = InspectorPane("inspector"), DialogBox("dialog")
        self.answer_pane = AnswerPane("answer")
        self.lesson_pane = LessonPane("lesson", self.lessons)
        self.keys = listed_keys(self, self.stepper, self.recompiler, self.verifier, self.lessons)
        self.keys |= pane_keys(self, self.stepper, self.steps, self.graph, self.inspector)
        self._was_compiling, self._warnings_shown = True, 0

    def compose(self) -> ComposeResult:
        """Lay out the widgets, from the top of the screen down."""
        yield self.header
        left = Vertical(self.steps, self.inspector, id="left")
        yield Horizontal(left, self.answer_pane, self.graph, id="panes")
        yield from (self.lesson_pane, self.footer, self.dialog_box)

    def on_mount(self) -> None:
        """Start polling the background work, and draw the first frame."""
        self.set_interval(POLL_SECONDS, self._poll)
        self.redraw()
        self.call_after_refresh(self._after_first_frame)

    def _after_first_frame(self) -> None:
        gc.freeze()
        # Each key makes and drops a scene. Collect a few at a time, and seldom scan the trace.
        gc.set_threshold(5_000, 10, 100)
        self.session.recording.may_follow.set()

    def on_unmount(self) -> None:
        """Give the objects that were frozen back to the garbage collector."""
        gc.unfreeze()

    def on_resize(self) -> None:
        self.redraw()

    async def on_event(self, event: events.Event) -> None:
        """Handle keys and pastes at once, and leave other events to Textual.

        Textual's bindings would let keys typed ahead pass the dialog that an earlier key opens.
        """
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
        """Give a key to the open dialog, or else to the lesson, or else run its action."""
        self.status = ""
        if key == "ctrl+c":
            self.exit()
        elif self.dialog is not None:
            self.close_dialog() if key == "escape" else self.dialog.press(key)
        elif not self.lessons.press(key) and key in self.keys:
            if key not in KEYS_THAT_KEEP_PLAYING:
                self.stepper.pause()
            self.keys[key]()
        self.state_changed()

    def press_beside_dialog(self, key: str) -> None:
        if key in KEYS_BESIDE_AN_ANSWER:
            self.keys[key]()

    def state_changed(self) -> None:
        """Check the lesson's goal, and redraw."""
        self.lessons.check_goal()
        self.redraw()

    @property
    def activity(self) -> str:
        """What is running in the background, in words: compiling, verifying, or nothing."""
        recording = self.session.pending or self.session.recording
        if recording.running or self.session.pending:
            steps = recording.index.length if hasattr(recording, "index") else 0
            return f"compiling, {steps:,} steps" if steps else "compiling"
        return "verifying" if self.verifier.running else ""

    def draw(self) -> None:
        """Choose which panes are visible, and repaint every widget."""
        if not self.screen_stack:
            return
        alone = (self.zoomed or self.size.width < TWO_COLUMNS_FROM) and self.answer is None
        self.screen.set_class(self.answer is not None, "answering")
        for name in PANES:
            self.screen.set_class(alone and name == self.active_pane, f"zoom-{name}")
        self.header.display = not self.lessons.lesson or self.size.height >= HEADER_WITH_LESSON_FROM
        panes = self.graph, self.steps, self.inspector, self.answer_pane
        for widget in (*panes, self.header, self.lesson_pane, self.dialog_box, self.footer):
            widget.repaint()

    def _poll(self) -> None:
        """Catch up with the background work: new steps, warnings, a new recording, a verdict."""
        session, recording = self.session, self.session.recording
        running = recording.running
        if len(recording.warnings) > self._warnings_shown:
            self._warnings_shown = len(recording.warnings)
            self.show_status(f"Warning: {recording.warnings[-1]}")
        if self._was_compiling and not running and recording.printed:
            self.show_status(
                f"A plugin printed {plural(len(recording.printed), 'line')}; P shows them."
            )
        if self._was_compiling and not running and (error := recording.trace.error):
            if not self.cursor.position:
                self.cursor.go(self.cursor.last)
            self.show_status(error)
        if self._was_compiling or self.activity or any(each.busy for each in self.dialogs):
            self.redraw()
        if self._was_compiling or session.pending:
            gc.freeze()  # a trace is long-lived, and scanning it for garbage would stall a key
        self._was_compiling = running
        if self.recompiler.poll():
            self._forget_old_recording()
        self.verifier.poll()

    def _forget_old_recording(self) -> None:
        """Drop the dialogs and the work that were about the recording that was just replaced."""
        self.verifier.stop()
        self._warnings_shown = len(self.session.recording.warnings)
        if not (self.dialog and self.dialog.outlives_recording and not self.dialog.busy):
            self.close_all_dialogs()
        self.lessons.follow_new_recording()
        gc.unfreeze()  # the old trace is garbage now
