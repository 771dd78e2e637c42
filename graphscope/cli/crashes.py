"""A runtime may crash on a malformed model. A parent process outlives it, and says so."""

from __future__ import annotations

import os
import signal
import threading
from contextlib import suppress

from graphscope.cli.interrupts import STOPS


def outlive() -> int | None:
    """Forks, and returns None in the child. The parent gets its exit code, or minus its signal."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)  # until each has its handlers
    try:
        lifeline, held = os.pipe()
        child = os.fork()
        if not child:
            os.close(held)
            threading.Thread(target=_end_with_parent, args=[lifeline], daemon=True).start()
            return None
        for each in STOPS:
            signal.signal(each, lambda number, _: _forward(child, number))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _forward(child: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(child, number)


def _end_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def describe_death(number: int) -> str:
    if number == signal.SIGKILL:
        return "it was killed while it ran, as happens when memory runs out."
    return (
        f"a runtime or a plugin crashed on it ({str(signal.strsignal(number)).lower()}); "
        "`graphscope log --refused` shows whether an op is malformed."
    )
