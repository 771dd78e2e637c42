"""Child processes that work on a request, and leave nothing behind however they are stopped."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import fields
from pathlib import Path
from typing import IO, Any, NamedTuple

from graphscope.base.errors import one_line
from graphscope.compiler.options import Options
from graphscope.request.sources import Request

GRACE_SECONDS = 0.5  # to stop children of its own, and to drop a half-written file


class Child:
    """Runs a module whose `main` begins with `serve()`."""

    def __init__(self, module: str, request: Request) -> None:
        self._folder = tempfile.mkdtemp(prefix="graphscope-")
        self._errors = tempfile.TemporaryFile()
        self._closing = threading.Lock()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, self._folder],
            stdin=subprocess.PIPE,  # it closes when we are gone, however we go
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=os.environ | {"PYTHONBREAKPOINT": "0", "TMPDIR": self._folder},
            start_new_session=True,  # the terminal and its signals are ours
        )
        assert self.process.stdout is not None
        self.output: IO[bytes] = self.process.stdout
        job = {field.name: getattr(request, field.name) for field in fields(request)}
        job["options"] = {f.name: getattr(request.options, f.name) for f in fields(Options)}
        self.tell(job)

    def tell(self, message: Any) -> None:
        assert self.process.stdin is not None
        with contextlib.suppress(BrokenPipeError, ValueError):  # its reader will see that it ended
            self.process.stdin.write(json.dumps(message, default=os.fspath).encode() + b"\n")
            self.process.stdin.flush()

    def cause_of_death(self) -> str:
        code = self.process.wait()
        if code < 0 or self._errors.closed:
            return f"signal {-code}"
        self._errors.seek(0)
        last_words = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        return one_line(last_words or f"exit {code}")

    def close(self) -> None:
        with self._closing:
            if self.process.poll() is None:
                self.process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(GRACE_SECONDS)
            if self.process.poll() is None:
                os.killpg(self.process.pid, signal.SIGKILL)
                self.process.wait()
            assert self.process.stdin is not None
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.close()
            self._errors.close()
            shutil.rmtree(self._folder, ignore_errors=True)


class Service(NamedTuple):
    request: Request
    messages: queue.SimpleQueue[Any]
    output: IO[bytes]


def serve() -> Service:
    """The child's side. Nothing that a plugin prints or reads can reach the pipes."""
    folder = sys.argv[1]
    pipe_in, pipe_out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        for line in pipe_in:
            messages.put(json.loads(line))
        shutil.rmtree(folder, ignore_errors=True)  # the parent cannot any more
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os.killpg(os.getpid(), signal.SIGKILL)  # the group that `Child` made for us, and no other

    threading.Thread(target=listen, daemon=True).start()
    job = messages.get()
    job |= {
        "options": Options(**job["options"]),
        "weights": job["weights"] and Path(job["weights"]),
    }
    return Service(Request(**job), messages, pipe_out)
