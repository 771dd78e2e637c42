"""Hands another compiler's trace from the child that recorded it to those that answer questions."""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from graphscope.base.errors import GraphscopeError
from graphscope.request.sources import Request
from graphscope.trace.file.reader import open_trace
from graphscope.trace.model import Trace

_LOCK, _TRACE = "lock", "recording.gstrace"


def hold_until_exit(folder: Path) -> None:
    """Make those who load the trace wait for as long as this process lives."""
    fcntl.flock(os.open(folder / _LOCK, os.O_CREAT | os.O_WRONLY), fcntl.LOCK_EX)


def save_shared_trace(folder: Path, trace: Trace) -> None:
    """Save the trace with its weights, if there is room. Otherwise the others compile again."""
    with suppress(GraphscopeError):
        trace.save(folder / _TRACE)


def load_shared_trace(folder: Path, request: Request) -> Trace | None:
    """Wait for the recording to end, and return its trace; or None if it was not saved whole."""
    with suppress(OSError, GraphscopeError), open(folder / _LOCK, "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        model = request.source if os.path.isfile(request.source) else None
        if (trace := open_trace(folder / _TRACE, weights=model)).status != "unfinished":
            return trace
    return None
