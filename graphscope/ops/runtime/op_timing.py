"""Lets a caller collect the time that each op takes from whichever backend runs it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_seconds: ContextVar[dict[str, float] | None] = ContextVar("op_seconds", default=None)


@contextmanager
def timing_ops() -> Iterator[dict[str, float]]:
    """Yield a dict, in which the backends that can put each op's seconds, by name, as it runs."""
    seconds: dict[str, float] = {}
    token = _seconds.set(seconds)
    try:
        yield seconds
    finally:
        _seconds.reset(token)


def wanted_op_times() -> dict[str, float] | None:
    """The dict in which to put the time of each op, if anyone is collecting them."""
    return _seconds.get()
