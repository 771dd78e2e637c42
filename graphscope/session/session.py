"""The state of one run of the TUI: its recording, its cursor and its child processes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from graphscope.base.errors import GraphscopeError
from graphscope.request.inputs.matching import binding_for
from graphscope.request.sources import Request
from graphscope.session.bookmarks import Bookmark
from graphscope.session.breakpoints import Breakpoints, Target
from graphscope.session.cursor import Cursor
from graphscope.session.questions import AnswerPool, Reply
from graphscope.session.recording import Recording


@dataclass(frozen=True)
class RecordingVerdict:
    """What `verify` found in a recording: its report, and the first wrong step if it found one."""

    report: Reply
    first_wrong: int | None

    @property
    def passed(self) -> bool:
        """Whether the final outputs are right."""
        return bool(self.report.facts["right"])

    def is_right(self, position: int) -> bool | None:
        """Whether the outputs are right at a position; None if the fault's step is unknown."""
        if self.first_wrong is None:
            return self.passed or None
        return position < self.first_wrong


class Session:
    """The recording that is shown, the cursor in it, and any recording pending to replace it."""

    def __init__(self, recording: Recording, position: int = 0, inputs: Sequence[str] = ()) -> None:
        self.recording, self.inputs = recording, inputs
        self.cursor = Cursor(recording.index, position)
        self.cursor.binding = binding_for(recording.trace, inputs)
        self.answerers = AnswerPool(recording.request, inputs, recording.shared_folder)
        self.first_request = recording.request
        self.verdict: RecordingVerdict | None = None
        self.pending: Recording | None = None
        self.undo_stack: list[Request] = []  # the requests that were shown before this one

    @property
    def request(self) -> Request:
        """The source and options of the recording that is shown."""
        return self.recording.request

    def set_inputs(self, inputs: Sequence[str]) -> None:
        """Run the model on other input files from now on. Raises if they do not suit it."""
        self.cursor.binding = binding_for(self.recording.trace, inputs)
        self.answerers.close()
        self.inputs, self.verdict, self.cursor.overlay = inputs, None, None
        self.cursor.wrong_ops = ()
        self.answerers = AnswerPool(self.request, inputs, self.recording.shared_folder)

    def start_recording(self, request: Request) -> None:
        """Start a pending recording. The current one is shown until `switch_to_pending`."""
        self.drop_pending()
        self.pending = Recording(request)

    def drop_pending(self) -> None:
        """Cancel the pending recording, if there is one."""
        if self.pending is not None:
            self.pending.close()
        self.pending = None

    def switch_to_pending(self) -> None:
        """Wait for the pending recording and show it, keeping the step, view and selection.

        Breakpoints are kept too. If it failed to open, this raises and the current one stays.
        """
        new, self.pending, old = self.pending, None, self.cursor
        assert new is not None
        try:
            new.wait()
        except GraphscopeError:
            new.close()
            raise
        if self.undo_stack[-1:] == [new.request]:
            self.undo_stack.pop()
        elif new.request != self.request:
            self.undo_stack.append(self.request)
        self.close()
        old_source, self.recording, self.verdict = self.request.source, new, None
        self.answerers = AnswerPool(new.request, self.inputs, new.shared_folder)
        place = Bookmark.at(old.trace, old.position).position_in(new.trace)
        was_at_end = old.position == old.last and old.view == "islands"  # to compare the results
        if new.trace.error or was_at_end:
            place = len(new.trace.steps)
        cursor = self.cursor = Cursor(new.index, place)
        cursor.view, cursor.breakpoints = old.view, old.breakpoints.transferred_to(new.index)
        if new.request.source != old_source:
            cursor.view = "modules" if cursor.is_large else "ops"
        with suppress(GraphscopeError):  # it may be another model, or have been cut short
            cursor.binding = binding_for(new.trace, self.inputs)
        with suppress(GraphscopeError):
            if cursor.view == "modules":
                cursor.open(cursor.frame.modules.find(old.open_module.path))
        if selection := old.selection:
            chosen = Breakpoints(old.index, [Target("op", selection[1].name, selection[1].id)])
            for target in chosen.transferred_to(new.index).targets:
                cursor.select(target.key)
                cursor.inspecting &= old.inspecting

    def close(self) -> None:
        """Stop every child process."""
        self.drop_pending()
        self.recording.close()
        self.answerers.close()
