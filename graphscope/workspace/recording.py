"""Recording in a child process, so that the compiler is never paused and cannot block the UI."""

from __future__ import annotations

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import fields

from graphscope.ir.errors import GraphscopeError, one_line
from graphscope.trace.model import Trace
from graphscope.trace.reader import TraceReader
from graphscope.workspace.sources import Request


class Recording:
    """Starts the child, and waits for the first graph. `trace` then grows with each `poll`."""

    def __init__(self, request: Request) -> None:
        options = {
            field.name: getattr(request.options, field.name) for field in fields(request.options)
        }
        job = {"source": request.source, "weights": request.weights, "options": options}
        self._where = request.source
        self._errors = tempfile.TemporaryFile()
        self._child = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "graphscope.workspace.recording_child",
                json.dumps(job, default=os.fspath),
            ],
            stdin=subprocess.PIPE,  # never written to: it closes when we are gone, however we go
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=os.environ | {"PYTHONBREAKPOINT": "0"},  # it has no terminal to debug in
        )
        self._lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._reader = TraceReader()
        self.running = True
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            self.trace = self._first_graph()
        except BaseException:
            self.close()
            raise

    def poll(self, seconds: float = 0.02) -> bool:
        """Take in what has arrived, for at most this long. True if there was anything."""
        deadline, news = time.monotonic() + seconds, False
        while self.running and not self._lines.empty() and time.monotonic() < deadline:
            self._take(self._lines.get())
            news = True
        return news

    def wait(self) -> None:
        while self.running:
            self._take(self._lines.get())

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        assert self._child.stdin is not None
        self._child.stdin.close()
        self._errors.close()

    def _first_graph(self) -> Trace:
        while self.running and self._reader.trace is None:
            self._take(self._lines.get())
        if self._reader.trace is not None:
            return self._reader.trace
        if self._child.returncode == 2:
            raise GraphscopeError(self._last_words())
        raise GraphscopeError(f"{self._where}: reading it crashed ({self._cause_of_death()}).")

    def _listen(self) -> None:
        assert self._child.stdout is not None
        with self._child.stdout as pipe:
            for line in pipe:
                if line.endswith(b"\n"):
                    self._lines.put(line)
        self._lines.put(None)

    def _take(self, line: bytes | None) -> None:
        if line is not None:
            self._reader.feed(line)
            return
        self.running = False
        self._child.wait()
        trace = self._reader.trace
        if trace is not None and trace.status == "unfinished":
            place = f" in pass {trace.passes[-1].name}" if trace.passes else ""
            trace._finish(f"{self._where}: the compiler died{place} ({self._cause_of_death()}).")

    def _last_words(self) -> str:
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]

    def _cause_of_death(self) -> str:
        code = self._child.returncode
        return f"signal {-code}" if code < 0 else one_line(self._last_words() or f"exit {code}")
