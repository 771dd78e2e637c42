"""A trace that grows while a child process compiles, so that no pass can block the UI."""

from __future__ import annotations

import json
import threading
from pathlib import Path

from graphscope.base.errors import GraphscopeError
from graphscope.describe.summary import SummaryCache
from graphscope.process.child import ChildProcess
from graphscope.request.sources import Request
from graphscope.session.children import start_child
from graphscope.trace.file.reader import TraceReader
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.model import Trace

_MAX_PRINTED = 10_000  # lines
_FIRST_FRAME_SECONDS = 20


class Recording:
    """The trace of a request, with its index and summaries, built in the background.

    It starts at once. `trace` and `index` exist after `opened`, and grow while `running`.
    A source that is a trace already is simply read.
    """

    trace: Trace
    index: TraceIndex
    summaries: SummaryCache

    def __init__(self, request: Request, trace: Trace | None = None) -> None:
        self.request, self.running = request, True
        self.warnings: list[str] = []
        self.printed: list[tuple[int, str]] = []  # by a plugin, with the number of the next step
        self._failure: BaseException | None = None
        self._open, self._closed = threading.Event(), False
        self.may_follow = threading.Event()  # clear while steps would slow the first frame down
        self.may_follow.set()
        ready = trace is not None or request.is_trace
        self._child = None if ready else start_child("graphscope.session.recording_child", request)
        self._thread = threading.Thread(target=self._run, args=[trace], daemon=True)
        self._thread.start()

    @property
    def shared_folder(self) -> Path | None:
        """Where another compiler's trace is saved once it is whole, for questions about it."""
        return self._child.folder if self._child and not self.request.uses_our_compiler else None

    def wait_until_open(self) -> Recording:
        """Wait for the first graph and return self, or raise if there will be none."""
        self._open.wait()
        if self._failure is not None:
            raise self._failure
        return self

    def wait(self) -> Recording:
        """Wait for the whole trace and return self, or raise if there is none."""
        self.may_follow.set()
        self._thread.join()
        return self.wait_until_open()

    def close(self) -> None:
        """Stop compiling. What has been recorded stays."""
        self._closed = True
        self.may_follow.set()
        if self._child is not None:
            self._child.close()

    def _run(self, trace: Trace | None) -> None:
        """On the background thread, read or follow the trace to its end, and keep any error."""
        try:
            if self._child is None:
                self._begin(trace or self.request.trace())
            else:
                self._follow(self._child)
            self._summarize(len(self.trace.passes))
        except Exception as error:
            if self._open.is_set():
                self.trace.finish(str(error))
            else:
                self._failure = error
        finally:
            self.running = False
            self._open.set()

    def _begin(self, trace: Trace) -> None:
        """Set `trace`, `index` and `summaries`. A trace that still grows is opened at once."""
        self.trace, self.index, self.summaries = trace, TraceIndex(trace), SummaryCache(trace)
        if self._child is not None:
            self._open.set()

    def _follow(self, child: ChildProcess) -> None:
        """Add the child's lines to the trace until it ends, and raise if it ended too soon."""
        reader, passes = TraceReader(), 0
        for line in child.channel.lines():
            if line.startswith(b"["):  # a message, since each line of a trace is an object
                kind, text = json.loads(line)
                if kind == "error":
                    raise GraphscopeError(text)
                if kind == "warning":
                    self.warnings.append(text)
                elif len(self.printed) < _MAX_PRINTED:
                    self.printed.append((len(reader.trace.steps) + 1 if reader.trace else 0, text))
                continue
            reader.feed(line)
            if reader.trace is None:
                continue
            if not self._open.is_set():
                self._begin(reader.trace)
                self.may_follow.wait(_FIRST_FRAME_SECONDS)
            self.index.catch_up()
            if passes < len(self.trace.passes):
                self._summarize(passes)
                passes += 1
        where = self.request.source
        if reader.trace is None:
            raise GraphscopeError(f"{where}: reading it crashed ({child.wait().describe()}).")
        if self.trace.status == "unfinished" and not self._closed:
            place = f" in pass {self.trace.passes[-1].name}" if self.trace.passes else ""
            raise GraphscopeError(f"{where}: the compiler died{place} ({child.wait().describe()}).")

    def _summarize(self, count: int) -> None:
        """Cache the first `count` passes' summaries, which is too slow for the UI's thread."""
        for run in self.trace.passes[:count]:
            self.summaries.of_pass(run)
