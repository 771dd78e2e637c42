"""Ctrl+C, SIGTERM and a dropped SSH connection all unwind the command, so that it cleans up."""

from __future__ import annotations

import atexit
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130
PATIENCE_SECONDS = 1.0
_ECHO_SECONDS = 0.2  # a signal to the process group comes again from the parent
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SHOW_CURSOR = b"\r\x1b[K\x1b[?25h"


@contextmanager
def stopping_promptly() -> Iterator[None]:
    """Python runs a handler only between its own instructions, and one call into a runtime may
    last for hours. So a thread hears of the signal too, and ends the process if Python does not."""
    handled, (ours, theirs) = threading.Event(), os.pipe()
    deaf_until = 0.0

    def interrupt(*_: object) -> None:
        nonlocal deaf_until
        handled.set()
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _ECHO_SECONDS
            raise KeyboardInterrupt

    def watch() -> None:
        with open(ours, "rb", buffering=0) as signals:
            while number := signals.read(1):
                if number[0] in stops and signal.getsignal(number[0]) is interrupt:
                    if not handled.wait(PATIENCE_SECONDS):
                        _abandon()

    stops = [each for each in STOPS if signal.getsignal(each) != signal.SIG_IGN]  # as by nohup
    os.set_blocking(theirs, False)
    handlers = {each: signal.signal(each, interrupt) for each in stops}
    earlier = signal.set_wakeup_fd(theirs, warn_on_full_buffer=False)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        os.close(theirs)
        for each, handler in handlers.items():
            signal.signal(each, signal.SIG_IGN if handled.is_set() else handler)  # it is ending


def clear_spinner() -> None:
    """For when the code that drew one will not get to."""
    if os.isatty(2):
        os.write(2, _SHOW_CURSOR)


def _abandon() -> None:
    try:
        atexit._run_exitfuncs()  # temporary folders and half-written files go here
        clear_spinner()
    finally:
        os._exit(INTERRUPTED)
