"""Running `verify` in the background, and showing what it finds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from graphscope.request.command_line import command_for
from graphscope.session.bookmarks import Bookmark
from graphscope.session.conversion import is_conversion
from graphscope.session.exports import unused_file_name
from graphscope.session.questions import PendingAnswer, Reply
from graphscope.session.session import RecordingVerdict
from graphscope.text.page import Page
from graphscope_tui.actions.stepping import Stepper
from graphscope_tui.dialogs.answer import AnswerDialog
from graphscope_tui.dialogs.page import PageDialog, add_link
from graphscope_tui.dialogs.picker import Picker, PickerItem
from graphscope_tui.ui import UI


class BackgroundVerifier:
    """Verifies the recording in a child process, and moves the cursor to the first wrong step."""

    def __init__(self, ui: UI, stepper: Stepper) -> None:
        self._ui, self._stepper = ui, stepper
        self._question: PendingAnswer | None = None
        self._reply: Reply | None = None
        self._has_looked_for_conversion = False

    @property
    def running(self) -> bool:
        """Whether a verification has started and its verdict is not yet shown."""
        return self._question is not None

    def start(self) -> None:
        """Start verifying, or show the report if this recording is verified already."""
        if self._ui.session.request.other is not None:
            self._compare_results()
        elif verdict := self._ui.session.verdict:
            self._show_report(verdict)
        elif not self.running:
            self._question = self._ui.ask(self._on_reply, "verify")

    def stop(self) -> None:
        """Cancel the verification, if one is running."""
        if self._question is not None:
            self._question.cancel()
        self._question = self._reply = None

    def poll(self) -> None:
        """Show the verdict once both it and the recording, whose steps it marks, are complete."""
        ui, reply, session = self._ui, self._reply, self._ui.session
        if not session.recording.running and not self._has_looked_for_conversion:
            self._has_looked_for_conversion = True  # whose errors are what the user came to see
            if (
                not ui.dialog
                and not ui.cursor.position
                and is_conversion(session.request, ui.cursor.trace)
            ):
                self._compare_results()
                ui.redraw()
        if reply is None or session.recording.running:
            return
        self.stop()
        if reply.error:
            return PageDialog(ui, "Verify").open_with(Reply(error=reply.error))
        culprit = reply.facts.get("culprit")
        first_wrong = Bookmark(*culprit).position_in(ui.cursor.trace) if culprit else None
        session.verdict = RecordingVerdict(reply, first_wrong)
        if first_wrong is not None:
            self._stepper.pause()
            ui.cursor.go(first_wrong)
            ui.cursor.wrong_ops = tuple(op.id for op in ui.cursor.frame.focus if op.computes)
            veto = "; ! tries without it" if session.request.takes_vetoes else ""
            ui.show_status(f"This is the first wrong step. V shows the report{veto}.")
        elif session.verdict.passed:
            ui.show_status("The outputs are right. V shows the report.")
        else:
            self._show_report(session.verdict)

    def _compare_results(self) -> None:
        """Show how the results of a pair of models differ."""
        ui, request = self._ui, self._ui.session.request
        inputs = [word for spec in ui.session.inputs for word in ("--inputs", spec)]
        command = command_for(
            replace(request, other=None), "verify", "--against", str(request.other), *inputs
        )
        AnswerDialog(ui, "Verify", command).ask("compare_results", width=ui.answer_width - 4).open()

    def _on_reply(self, reply: Reply) -> None:
        """Keep the child's final reply, and ignore its progress reports."""
        if not reply.doing:
            self._reply = reply
            self.poll()

    def _show_report(self, verdict: RecordingVerdict) -> None:
        """Open the report, with links to the first wrong step and to writing a bug report."""
        ui, page = self._ui, Page()
        if verdict.first_wrong:
            add_link(page, "Go to the first wrong step", "go", verdict.first_wrong)
        if not verdict.passed:
            add_link(page, "Reduce the model, and write a bug report", "reduce")
        links = {"go": ui.close_dialog_and_go, "reduce": lambda _: self._choose_report_folder()}
        command = ui.command_line("verify", with_inputs=True)
        AnswerDialog(ui, "Verify", command, links, page).open_with(verdict.report)

    def _choose_report_folder(self) -> None:
        """Ask for a folder, then reduce the model and write a bug report there."""
        ui, source = self._ui, self._ui.session.request.source

        def items(text: str) -> Iterator[PickerItem]:
            text = text.strip()
            folder = str(Path(text).expanduser()) if text else unused_file_name(source, "bug", "")
            note = "it exists: its report is replaced" if Path(folder).exists() else "a new folder"
            command = ui.command_line("verify", "--reduce", folder, with_inputs=True)
            dialog = PageDialog(ui, "Bug report", command)
            yield PickerItem(folder, note, lambda: dialog.ask("reduce", folder=folder).open())

        Picker(ui, "Write the bug report to", items, "a folder").open()
