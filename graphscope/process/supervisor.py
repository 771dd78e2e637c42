"""Forking the command, so that a parent outlives a crash in native code and can report it.

Unlike a ChildProcess, the fork keeps our terminal, our process group and our standard streams.
"""

from __future__ import annotations

import os
import signal
import threading
from contextlib import suppress

from graphscope.process.exit_status import ExitStatus

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def fork_supervised() -> ExitStatus | None:
    """Fork; return None in the child, and in the parent how the child ended.

    The parent passes stop signals on, and the child gets SIGTERM if the parent is killed.
    """

    def forward(number: int, _: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(child, number)

    def stop_with_parent() -> None:
        os.read(lifeline, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # until each has its handlers
    try:
        lifeline, parents_end = os.pipe()
        child = os.fork()
        if not child:
            os.close(parents_end)
            threading.Thread(target=stop_with_parent, daemon=True).start()
            return None
        for each in STOP_SIGNALS:
            signal.signal(each, forward)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return ExitStatus(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
