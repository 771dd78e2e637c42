"""Compiling again: with a veto or a fix, or after a plugin has been edited."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from graphscope.base.errors import GraphscopeError
from graphscope.ir.decisions import traceback_of
from graphscope.ir.steps import Step
from graphscope.request.code_files import (
    FileWatcher,
    find_source_file,
    plugin_and_profile_files,
)
from graphscope.request.command_line import command_for
from graphscope.request.sources import Request
from graphscope.session.questions import Reply
from graphscope.text.page import Page
from graphscope.trace.query import is_rule_step
from graphscope_tui.actions.editor import open_model_source, run_editor
from graphscope_tui.dialogs.answer import AnswerDialog
from graphscope_tui.dialogs.page import PageDialog, add_link
from graphscope_tui.ui import UI

_Trial = tuple[Sequence[str], Mapping[str, Any]]  # changes of options, as flags and as fields


class Recompiler:
    """Starts new recordings in the background, and switches to each when it has finished."""

    def __init__(self, ui: UI) -> None:
        self._ui = ui
        self._watch = FileWatcher(plugin_and_profile_files(ui.session.request))
        self._done_message = ""

    def toggle_veto(self) -> None:
        """Compare this compilation with one that vetoes the current step, or lifts its veto."""
        ui, step, request = self._ui, self._ui.cursor.step, self._ui.session.request
        vetoes = list(request.options.veto)
        if not request.takes_vetoes:
            ui.show_status("A veto needs a model and our own compiler, or a script and inductor.")
        elif step and step.veto in vetoes:
            rest = [each for each in vetoes if each != step.veto]
            self.compare_options(["--veto", step.veto or ""], {"veto": rest}, "Without")
        elif step and step.veto and step.outcome == "applied":
            trials = {"Veto only this one": (["--veto", step.veto], {"veto": [*vetoes, step.veto]})}
            if is_rule_step(ui.cursor.trace, step) and ui.cursor.index.by_name[step.name][1:]:
                disable = {"disable": [*request.options.disable, step.name]}
                trials["Turn off the whole rule"] = (["--disable", step.name], disable)
            advised = ui.session.verdict and ui.session.verdict.report.facts["workaround"]
            first, *others = sorted(trials.items(), key=lambda trial: trial[1][0] != advised)
            self.compare_options(*first[1], instead=others[0] if others else None)
        else:
            ui.show_status("Only an applied rewrite or merge can be vetoed.")

    def compare_options(
        self,
        words: Sequence[str],
        changes: Mapping[str, Any],
        preposition: str = "With",
        instead: tuple[str, _Trial] | None = None,
    ) -> None:
        """Show how the compilation differs with some options changed, and offer to switch to it.

        `words` are the same changes as command-line flags. `instead` is another trial to offer.
        """
        ui, flags, page = self._ui, shlex.join(words), Page()
        request = ui.session.request.with_options(**changes)
        page.command(flags)
        add_link(page, "Step through the new compilation", "switch")
        if instead is not None:
            add_link(page, f"{instead[0]} instead", "try", instead[1])
        add_link(page, "Copy the flag", "copy", flags)

        def switch(_: object) -> None:
            ui.close_all_dialogs()
            self.record(request, f"Now {preposition.lower()} {flags}; u goes back.")

        links: dict[str, Callable[[Any], object]] = {
            "switch": switch,
            "copy": ui.copy_and_close_dialog,
        }
        links["try"] = lambda trial: self.compare_options(*trial)
        dialog = AnswerDialog(
            ui, f"{preposition} {flags}", command_for(request, "tui"), links, page
        )
        dialog.has_static_on_top = True
        dialog.ask("try_options", changes=changes).open()

    def record(self, request: Request, done_message: str) -> None:
        """Start recording a request. `poll` switches to it, and then shows the message."""
        self._ui.session.start_recording(request)
        self._done_message = done_message

    def record_again(self) -> None:
        """Start a new recording with the same source and options."""
        self.record(self._ui.session.request, "Recorded again.")

    def undo(self) -> None:
        """Go back to the request that was on screen before the last veto, fix or lesson."""
        if history := self._ui.session.undo_stack:
            self.record(history[-1], "Back to the previous options.")
        else:
            self._ui.show_status("There is no veto or fix to undo.")

    def open_in_editor(self) -> None:
        """Open $EDITOR at the inspected op's source line, or else at the code that made the step.

        A file of the compiler's is then watched for saves.
        """
        ui, step = self._ui, self._ui.cursor.step
        if ui.cursor.inspecting:
            return open_model_source(ui)
        if step is None:
            return ui.show_status("Take a step first.")
        if (place := step.source) is None:
            return ui.show_status("This step is inferred, so its code is not known.")
        if (path := find_source_file(ui.session.request, place)) is None:
            return ui.show_status(f"Cannot find {place.file}; name it with --plugin.")
        self._watch.add(path)
        run_editor(ui, path, _line_of_failure(step, place.file) or place.line)

    def poll(self) -> bool:
        """Record again if a watched file was saved, and switch to a recording that has finished.

        Returns True if it switched.
        """
        ui, session = self._ui, self._ui.session
        if saved := self._watch.saved():
            request = session.pending.request if session.pending else session.request
            self.record(request, f"{saved.name} was saved, so this is a new recording.")
        if session.pending is None or session.pending.running:
            return False
        try:
            session.switch_to_pending()
        except GraphscopeError as error:
            PageDialog(ui, "Keeping the previous recording").open_with(Reply(error=str(error)))
            return False
        for path in plugin_and_profile_files(session.request):
            self._watch.add(path)
        notes = " ".join([self._done_message, *session.recording.warnings])
        ui.show_status(ui.cursor.trace.error or notes)
        return True


def _line_of_failure(step: Step, file: str) -> int | None:
    """The innermost line of `file` in a failed step's traceback, if there is one."""
    lines = re.findall(rf"^{re.escape(file)}:(\d{{1,9}}) in ", traceback_of(step), re.MULTILINE)
    return int(lines[-1]) if lines else None
