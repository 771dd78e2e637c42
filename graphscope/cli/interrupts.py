"""Stopping the command cleanly on Ctrl+C, SIGTERM or a dropped SSH connection."""

from __future__ import annotations

import atexit
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from graphscope.process.supervisor import STOP_SIGNALS

INTERRUPTED = 130  # the exit code
_UNWIND_SECONDS = 1.0  # that Python gets to run our handler
_ECHO_SECONDS = 0.2  # a signal to the process group comes again from the parent
_SHOW_CURSOR = b"\r\x1b[K\x1b[?25h"


@contextmanager
def exit_promptly_on_signal() -> Iterator[None]:
    """Turn each stop signal into KeyboardInterrupt, or into a forced exit if that takes too long.

    Python runs a handler only between its own instructions, and one call into a runtime may last
    for hours. So a thread hears of the signal too, and ends the process if Python does not.
    """
    handled, (reader, writer) = threading.Event(), os.pipe()
    deaf_until = 0.0

    def interrupt(*_: object) -> None:
        nonlocal deaf_until
        handled.set()
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _ECHO_SECONDS
            raise KeyboardInterrupt

    def watch() -> None:
        with open(reader, "rb", buffering=0) as signals:
            while number := signals.read(1):
                if number[0] in stops and signal.getsignal(number[0]) is interrupt:
                    if not handled.wait(_UNWIND_SECONDS):
                        _force_exit()

    stops = [n for n in STOP_SIGNALS if signal.getsignal(n) != signal.SIG_IGN]  # as by nohup
    os.set_blocking(writer, False)
    handlers = {each: signal.signal(each, interrupt) for each in stops}
    earlier = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        os.close(writer)
        for each, handler in handlers.items():
            signal.signal(each, signal.SIG_IGN if handled.is_set() else handler)  # it is ending


def clear_spinner() -> None:
    """Erase the spinner and show the cursor, for when the code that drew it will not get to."""
    if os.isatty(2):
        os.write(2, _SHOW_CURSOR)


def _force_exit() -> None:
    """Run the exit handlers and end the process, without waiting for the main thread."""
    try:
        atexit._run_exitfuncs()  # temporary folders and half-written files go here
        clear_spinner()
    finally:
        os._exit(INTERRUPTED)
