"""A time limit for work in this process."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from graphscope.base.errors import TimeIsUp, TimeLimitError


def no_answer_text(seconds: float) -> str:
    """Say that something ran out of time."""
    return f"it gave no answer in {seconds:g} s (--timeout sets that limit)"


@contextmanager
def time_limit(seconds: float | None, subject: str) -> Iterator[None]:
    """Raise TimeLimitError, naming `subject`, if the block takes longer than this.

    Inside the block that is a TimeIsUp. A call into native code is left to return first. Only the
    main thread can be interrupted, so on any other there is no limit.
    """
    if seconds is None or threading.current_thread() is not threading.main_thread():
        yield
        return

    def expire(*_: object) -> None:
        raise TimeIsUp(no_answer_text(seconds))

    handler = signal.signal(signal.SIGALRM, expire)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    except TimeIsUp as error:
        raise TimeLimitError(f"{subject}: {error}.") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
