"""The errors that users see. Each message is one sentence: the place, the cause, what to do."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MAX_COMPARED = 200  # characters; difflib takes quadratic time


class GraphscopeError(Exception):
    """Bad input or usage, and the base of every error that graphscope raises on purpose."""


class WeightsError(GraphscopeError):
    """A tensor's data cannot be read. The graph can still be viewed and partitioned."""


class RunError(GraphscopeError):
    """An island could not be built or run."""


class TimeLimitError(GraphscopeError):
    """A compilation or a run took longer than --timeout allows."""


class TimeIsUp(BaseException):
    """Interrupts work that has run out of time. No `except Exception` swallows it."""


class OptionError(GraphscopeError):
    """An option does not fit the model, which only shows once compilation is under way."""


class GraphscopeWarning(UserWarning):
    """A warning that compilation succeeded, but did not do all that was asked."""


class ShapeError(GraphscopeError):
    """An op does not accept the shapes that reach it."""


class InvariantError(GraphscopeError):
    """An edit left the graph invalid."""


class CompileError(GraphscopeError):
    """A pass raised, broke the graph or ran out of steps."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The hint that ends an "unknown name" error: the closest choice, or else the first few."""
    options = list(choices)
    folded = {option.casefold(): option for option in options if len(option) <= _MAX_COMPARED}
    if near := difflib.get_close_matches(word[:_MAX_COMPARED].casefold(), folded, n=1):
        return f"did you mean {folded[near[0]]!r}?"
    if not options:
        return "there are none."
    shown = (option[:_MAX_COMPARED] for option in options[:12])
    return f"choose from {', '.join(shown)}{', ...' if len(options) > 12 else '.'}"


def brief_error(error: BaseException | str, limit: int = 300) -> str:
    """An exception's message as one short line, to quote inside an error of ours."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror[0].lower() + error.strerror[1:]
    text = " ".join(str(error).split()).rstrip(".") or type(error).__name__
    return text if len(text) <= limit else text[: limit - 1] + "…"


@contextmanager
def reraise(
    text: str, *causes: type[Exception], as_: type[GraphscopeError] = GraphscopeError
) -> Iterator[None]:
    """Turn these exceptions into an error of ours: `text`, and then the cause in brackets."""
    try:
        yield
    except causes as error:
        raise as_(f"{text} ({brief_error(error)}).") from None
