"""Saying how far slow work has got, to a listener such as the command line's spinner."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[str], object] | None] = ContextVar("progress", default=None)


def report_progress(doing: str) -> None:
    """Tell the listener, if there is one, what is being done now."""
    if listener := _listener.get():
        listener(doing)


@contextmanager
def progress_to(listener: Callable[[str], object] | None) -> Iterator[None]:
    """Send the progress of the enclosed work to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def progress_stage(name: str) -> Iterator[None]:
    """Report a stage of the work, and put its name before whatever is reported inside it."""
    report_progress(name)
    outer = _listener.get()
    with progress_to(outer and (lambda doing: outer(f"{name}: {doing}"))):
        yield
