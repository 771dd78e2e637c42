"""`verify`, in the background."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from graphscope.request.command_line import command_for
from graphscope.session.bookmarks import Bookmark
from graphscope.session.exports import fresh_name
from graphscope.session.questions import Question, Reply
from graphscope.session.session import Verdict
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope_tui.dialogs.page import Sheet
from graphscope_tui.dialogs.picker import Item, Picker

if TYPE_CHECKING:
    from graphscope_tui.app import GraphscopeApp


class Verifying:
    def __init__(self, ui: GraphscopeApp) -> None:
        self._ui = ui
        self._question: Question | None = None
        self._reply: Reply | None = None

    @property
    def running(self) -> bool:
        return self._question is not None

    def start(self) -> None:
        """Once it has been done, this shows the report."""
        if verdict := self._ui.session.verdict:
            self._report(verdict)
        elif not self.running:
            self._question = self._ui.ask(self._take, "verify")

    def stop(self) -> None:
        if self._question is not None:
            self._question.cancel()
        self._question = self._reply = None

    def poll(self) -> None:
        """The answer waits for the recording, whose steps it marks."""
        ui, reply, session = self._ui, self._reply, self._ui.session
        if reply is None or session.recording.running:
            return
        self.stop()
        if reply.error:
            return ui.alert("Verify", reply.error)
        culprit = reply.facts.get("culprit")
        wrong = Bookmark(*culprit).find(session.cursor.trace) if culprit else None
        session.verdict = Verdict(reply, wrong)
        if wrong is not None:
            ui.moving.pause()
            session.cursor.go(wrong)
            ui.say(
                "This is the first wrong step. V shows the report"
                + ("; ! vetoes it." if session.request.is_ours else ".")
            )
        elif reply.facts["right"]:
            ui.say("The outputs are right. V shows the report.")
        else:
            self._report(session.verdict)

    def _take(self, reply: Reply) -> None:
        if not reply.doing:
            self._reply = reply
            self.poll()

    def _report(self, verdict: Verdict) -> None:
        ui, page = self._ui, Page()
        offers = {"go": "Go to the first wrong step"} if verdict.first_wrong else {}
        if not verdict.report.facts["right"]:
            offers["reduce"] = "Cut the model down, and write a bug report"
        for action, text in offers.items():
            with page.link(action):
                page.row(Span(text, "text!"))

        def go(_: object) -> None:
            ui.close_dialog()
            ui.session.cursor.go(verdict.first_wrong)

        command = command_for(ui.session.request, "verify", *ui.input_words)
        sheet = Sheet(ui, "Verify", page, {"go": go, "reduce": self._choose_folder}, command)
        sheet.take(verdict.report)
        ui.open(sheet)

    def _choose_folder(self, _: object) -> None:
        ui = self._ui

        def items(text: str) -> Iterator[Item]:
            folder = (
                str(Path(text.strip()).expanduser())
                if text.strip()
                else fresh_name(ui.session.request.source, "bug", "")
            )
            note = "it exists: its report is replaced" if Path(folder).exists() else "a new folder"
            command = command_for(ui.session.request, "verify", *ui.input_words, "--reduce", folder)
            sheet = Sheet(ui, "Bug report", command=command)
            yield Item(folder, note, lambda: ui.open(sheet.ask("reduce", folder=folder)))

        ui.open(Picker(ui, "Write the bug report to", items, "a folder"))
