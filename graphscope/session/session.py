"""One sitting with a model: the recording on show, and the one that is to replace it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from graphscope.base.errors import GraphscopeError
from graphscope.request.sources import Request
from graphscope.session.bookmarks import Bookmark
from graphscope.session.breakpoints import Breakpoints, Target
from graphscope.session.cursor import Cursor
from graphscope.session.questions import Answerers, Reply
from graphscope.session.recording import Recording


@dataclass(frozen=True)
class Verdict:
    """What `verify` said of the recording on show."""

    report: Reply
    first_wrong: int | None

    def is_right(self, position: int) -> bool | None:
        """None if it found a fault, but no step to pin it on."""
        if self.first_wrong is None:
            return self.report.facts["right"] or None
        return position < self.first_wrong


class Session:
    def __init__(self, recording: Recording, position: int = 0, inputs: Sequence[str] = ()) -> None:
        self.recording, self.inputs = recording, inputs
        self.cursor = Cursor(recording.index, position)
        self.answerers = Answerers(recording.request, inputs)
        self.verdict: Verdict | None = None
        self.pending: Recording | None = None
        self.earlier: list[Request] = []

    @property
    def request(self) -> Request:
        return self.recording.request

    def record_again(self, request: Request) -> None:
        """The old recording stays on show until `take_pending`."""
        self.drop_pending()
        self.pending = Recording(request)

    def drop_pending(self) -> None:
        if self.pending is not None:
            self.pending.close()
        self.pending = None

    def take_pending(self) -> None:
        """Waits for it, and keeps the place. If it did not open, this just raises."""
        new, self.pending, old = self.pending, None, self.cursor
        assert new is not None
        try:
            new.wait()
        except GraphscopeError:
            new.close()
            raise
        if self.earlier[-1:] == [new.request]:
            self.earlier.pop()
        elif new.request != self.request:
            self.earlier.append(self.request)
        self.close()
        self.recording, self.verdict = new, None
        self.answerers = Answerers(new.request, self.inputs)
        place = Bookmark.at(old.trace, old.position).find(new.trace)
        cursor = self.cursor = Cursor(new.index, len(new.trace.steps) if new.trace.error else place)
        cursor.view, cursor.breakpoints = old.view, old.breakpoints.carried_over(new.index)
        if selection := old.selection:
            chosen = Breakpoints(old.index, [Target("op", selection[1].name, selection[1].id)])
            for target in chosen.carried_over(new.index).targets:
                cursor.select(target.key)
                cursor.inspecting &= old.inspecting

    def close(self) -> None:
        self.drop_pending()
        self.recording.close()
        self.answerers.close()
