"""Stops a plugin's code that loops without making a step, which no step budget would catch."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from graphscope.base.errors import GraphscopeError
from graphscope.rewrite.failures import Stalled

_VARIABLE = "GRAPHSCOPE_STALL_SECONDS"


def stall_limit(size: int) -> float:
    """Return the seconds that a pass may go without a step on such a graph; 0 is no limit."""
    text = os.environ.get(_VARIABLE)
    try:
        return float(text) if text else 20 + size / 1000
    except ValueError:
        raise GraphscopeError(f"{_VARIABLE} must be a number of seconds, not {text!r}.") from None


class Watchdog:
    """Raises Stalled inside a pass that goes too long without a step."""

    def __init__(self) -> None:
        self._fed: float | None = None  # None while the time is not the pass's own
        self._lock = threading.Lock()

    def feed(self) -> None:
        """Restart the timer."""
        self._fed = time.monotonic()

    def pause(self) -> None:
        """Stop the timer until the next `feed`."""
        self._fed = None

    @contextmanager
    def watching(self, limit: float) -> Iterator[None]:
        """Watch the calling thread for the duration, allowing `limit` seconds between feeds."""
        done = threading.Event()
        self.feed()
        arguments = (threading.get_ident(), limit, done)
        threading.Thread(target=self._watch, args=arguments, daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                done.set()

    def _watch(self, thread: int, limit: float, done: threading.Event) -> None:
        """Poll the timer until `done`, and raise Stalled in `thread` each time it expires."""
        while not done.wait(min(1, limit / 4)):
            with self._lock:
                fed = self._fed
                if done.is_set() or fed is None:
                    continue
                if _is_in_debugger(thread):
                    self.feed()
                elif time.monotonic() - fed > limit:
                    self.feed()  # let it unwind; if it swallows this, it gets another
                    raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
                    raise_in(ctypes.c_ulong(thread), ctypes.py_object(Stalled))


def _is_in_debugger(thread: int) -> bool:
    """Whether a thread is stopped in pdb, or in another debugger built on bdb."""
    frame = sys._current_frames().get(thread)
    while frame is not None and frame.f_globals.get("__name__") != "bdb":
        frame = frame.f_back
    return frame is not None
