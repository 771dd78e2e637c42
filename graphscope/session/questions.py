"""Slow questions about a request, put to child processes so that they can be given up."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from graphscope.request.sources import Request
from graphscope.session.children import Child
from graphscope.text.spans import Line, Span
from graphscope.text.terminal import Choice


@dataclass
class Reply:
    """The answer so far. `doing` says what is still being worked out."""

    lines: list[Line] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    doing: str = ""
    error: str = ""

    @classmethod
    def decode(cls, line: bytes) -> Reply:
        reply = cls(**json.loads(line))
        reply.lines = [[Span(*span) for span in row] for row in reply.lines]
        reply.choices = [Choice(*choice) for choice in reply.choices]
        return reply


class Answerers:
    """A child keeps its compilation, so it is used again; a busy one gets a twin."""

    def __init__(self, request: Request, inputs: Sequence[str] = ()) -> None:
        self._request, self._inputs = request, list(inputs)
        self._idle: list[Child] = []
        self._busy: list[Child] = []
        self._lock = threading.Lock()

    def ask(self, method: str, **arguments: Any) -> Question:
        """`method` is one of `answers.Answers`."""
        with self._lock:
            if not self._idle:
                self._idle.append(Child("graphscope.session.answers", self._request))
                self._idle[0].tell(self._inputs)
            self._busy.append(child := self._idle.pop())
        child.tell([method, arguments])
        return Question(self, child)

    def close(self) -> None:
        with self._lock:
            children, self._idle, self._busy = [*self._idle, *self._busy], [], []
        for child in children:
            child.close()

    def _release(self, child: Child, *, usable: bool) -> None:
        with self._lock:
            if child not in self._busy:
                return
            self._busy.remove(child)
            if usable and not self._idle:
                self._idle.append(child)
                return
        child.close()


class Question:
    def __init__(self, answerers: Answerers, child: Child) -> None:
        self._answerers, self._child = answerers, child
        self.cancelled = self.answered = False

    def replies(self) -> Iterator[Reply]:
        """It blocks between them, and ends with one that is `doing` nothing, unless cancelled."""
        for line in self._child.output:
            if self.cancelled or not line.endswith(b"\n"):
                break
            reply = Reply.decode(line)
            if not reply.doing:
                self.answered = True
                self._answerers._release(self._child, usable=True)
            yield reply
            if self.answered:
                return
        if not self.cancelled:
            yield Reply(error=f"The process that was asked died ({self._child.cause_of_death()}).")
        self._answerers._release(self._child, usable=False)
        self._child.output.close()

    def cancel(self) -> None:
        if not self.answered:
            self.cancelled = True
            threading.Thread(target=self._child.close).start()
