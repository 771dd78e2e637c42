"""The TUI's slow questions, put to child processes so that they can be cancelled."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graphscope.process.child import ChildProcess
from graphscope.request.sources import Request
from graphscope.session.children import start_child
from graphscope.text.page import Block
from graphscope.text.page_data import from_data, to_data


@dataclass
class Reply:
    """The answer to a question so far. `doing` says what is still being worked out."""

    blocks: list[Block] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    doing: str = ""
    error: str = ""

    def encode(self) -> bytes:
        """The reply as a line of JSON."""
        fields = vars(self) | {"blocks": to_data(self.blocks)}
        return json.dumps(fields, default=str).encode() + b"\n"

    @classmethod
    def decode(cls, line: bytes) -> Reply:
        return cls(**json.loads(line, object_hook=from_data))


class AnswerPool:
    """A pool of child processes that answer questions about one request.

    A child keeps its compilation, so an idle one is used again. If all are busy, another starts.
    """

    def __init__(self, request: Request, inputs: Sequence[str], shared_folder: Path | None) -> None:
        self._request, self._setup = request, [list(inputs), shared_folder]
        self._idle: list[ChildProcess] = []
        self._busy: list[ChildProcess] = []
        self._lock = threading.Lock()

    def ask(self, method: str, **arguments: Any) -> PendingAnswer:
        """Have a child call a method of `answers.QuestionHandler`, without waiting for it."""
        with self._lock:
            if not self._idle:
                self._idle.append(start_child("graphscope.session.answers", self._request))
                self._idle[0].channel.put(self._setup)
            self._busy.append(child := self._idle.pop())
        child.channel.put([method, arguments])
        return PendingAnswer(self, child)

    def close(self) -> None:
        """Stop every child, idle or busy."""
        with self._lock:
            children, self._idle, self._busy = [*self._idle, *self._busy], [], []
        for child in children:
            child.close()

    def release(self, child: ChildProcess, *, usable: bool) -> None:
        """Take a busy child back: keep it if it is usable and none is idle, or else stop it."""
        with self._lock:
            if child not in self._busy:
                return
            self._busy.remove(child)
            if usable and not self._idle:
                self._idle.append(child)
                return
        child.close()


class PendingAnswer:
    """A question that a child process is working on."""

    def __init__(self, pool: AnswerPool, child: ChildProcess) -> None:
        self._pool, self._child = pool, child
        self.cancelled = self.answered = False

    def replies(self) -> Iterator[Reply]:
        """Yield each reply as it arrives. Unless cancelled, the last one is `doing` nothing."""
        for line in self._child.channel.lines():
            if self.cancelled:
                break
            reply = Reply.decode(line)
            if not reply.doing:
                self.answered = True
                self._pool.release(self._child, usable=True)
            yield reply
            if self.answered:
                return
        if not self.cancelled:
            yield Reply(error=f"The process that was asked died ({self._child.wait().describe()}).")
        self._pool.release(self._child, usable=False)

    def cancel(self) -> None:
        """Stop the child in the background, unless it has answered."""
        if not self.answered:
            self.cancelled = True
            threading.Thread(target=self._child.close).start()
