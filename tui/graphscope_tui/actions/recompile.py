"""Compiling another way: with a veto or a fix, or after a plugin has been edited."""

from __future__ import annotations

import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from textual.app import SuspendNotSupported

from graphscope.base.errors import GraphscopeError, one_line
from graphscope.ir.decisions import traceback_of
from graphscope.ir.steps import Step
from graphscope.request.code_files import Watch, editor_command, file_of, own_files
from graphscope.request.command_line import command_for
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope_tui.dialogs.page import Sheet

if TYPE_CHECKING:
    from graphscope_tui.app import GraphscopeApp


class Trying:
    def __init__(self, ui: GraphscopeApp) -> None:
        self._ui = ui
        self._watch = Watch(own_files(ui.session.request))
        self._when_done = ""

    def veto(self) -> None:
        """On a decision that is vetoed already, this lifts the veto."""
        ui, step, request = self._ui, self._ui.session.cursor.step, self._ui.session.request
        vetoes = list(request.options.veto)
        if not request.is_ours:
            ui.say("Only our own compiler takes a veto, and it needs the model.")
        elif step and step.veto in vetoes:
            rest = [each for each in vetoes if each != step.veto]
            self.compare(["--veto", step.veto or ""], {"veto": rest}, "Without")
        elif step and step.veto and step.outcome == "applied":
            self.compare(["--veto", step.veto], {"veto": [*vetoes, step.veto]})
        else:
            ui.say("Only a rewrite or a merge that was made can be vetoed.")

    def compare(self, words: Sequence[str], changes: Mapping[str, Any], how: str = "With") -> None:
        ui, flags, page = self._ui, shlex.join(words), Page()
        request = ui.session.request.changed(**changes)
        page.command(flags, how.lower(), label_width=9)
        page.gap()
        for action, text in (
            ("switch", "Step through the new compilation"),
            ("copy", "Copy the flag"),
        ):
            with page.link(action):
                page.row(Span(text, "text!"))

        def switch(_: object) -> None:
            while ui.dialog:
                ui.close_dialog()
            self.record(request, f"Now {how.lower()} {flags}; u goes back.")

        def copy(_: object) -> None:
            ui.copy_to_clipboard(flags)
            ui.close_dialog()
            ui.say(f"Copied: {flags}")

        actions = {"switch": switch, "copy": copy}
        sheet = Sheet(ui, f"{how} {flags}", page, actions, command_for(request, "tui"))
        ui.open(sheet.ask("try_options", changes=changes))

    def record(self, request: Request, when_done: str) -> None:
        self._ui.session.record_again(request)
        self._when_done = when_done

    def record_again(self) -> None:
        self.record(self._ui.session.request, "Recorded again.")

    def undo(self) -> None:
        if earlier := self._ui.session.earlier:
            self.record(earlier[-1], "Back to the options before.")
        else:
            self._ui.say("No veto or fix has been switched to.")

    def edit(self) -> None:
        ui, cursor = self._ui, self._ui.session.cursor
        place = cursor.step.source if cursor.step else None
        if place is None:
            return ui.say(
                "This step is inferred, so its code is not known."
                if cursor.step
                else "Take a step first."
            )
        if (path := file_of(ui.session.request, place)) is None:
            return ui.say(f"{place.file} is not at hand; name it with --plugin.")
        self._watch.add(path)
        failure = None
        try:
            command = editor_command(path, _line_of_failure(cursor.step, place.file) or place.line)
            with ui.suspend():
                try:
                    subprocess.run(command, check=False)
                except OSError as error:  # caught inside, or the screen would not come back
                    failure = f"{command[0]} does not start ({one_line(error)}); set $EDITOR."
        except (ValueError, SuspendNotSupported) as error:
            failure = f"$EDITOR cannot be run ({one_line(error)})."
        ui.say(failure or "")

    def poll(self) -> None:
        ui, session = self._ui, self._ui.session
        if saved := self._watch.saved():
            request = session.pending.request if session.pending else session.request
            self.record(request, f"{saved.name} was saved, so this is a new recording.")
        if session.pending is None or session.pending.running:
            return
        try:
            session.take_pending()
        except GraphscopeError as error:
            return ui.alert("The last recording stays", str(error))
        ui.recording_changed()
        for path in own_files(session.request):
            self._watch.add(path)
        ui.say(
            session.cursor.trace.error or " ".join([self._when_done, *session.recording.warnings])
        )


def _line_of_failure(step: Step | None, file: str) -> int | None:
    lines = re.findall(rf"^{re.escape(file)}:(\d{{1,9}}) in ", traceback_of(step), re.MULTILINE)
    return int(lines[-1]) if lines else None
