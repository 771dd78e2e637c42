"""Which exceptions count as a pass's failure, and how they are described."""

from __future__ import annotations

import traceback
from pathlib import Path

from graphscope.base.errors import InvariantError, OptionError, TimeIsUp, brief_error
from graphscope.ir.steps import CodeLocation, Refusal

_PACKAGE = Path(__file__).parent.parent


class Stalled(BaseException):
    """Raised inside a pass that has gone too long without a step.

    It is a BaseException, so that a plugin's `except Exception` does not swallow it.
    """


FAILURES = (Exception, Stalled, SystemExit, TimeIsUp)
HANG = "hang"  # the code of a step that failed for lack of time


def failure_reason(error: BaseException) -> Refusal:
    """Turn an exception into the reason of a failed step, with its traceback.

    The traceback has file names only: a trace holds no absolute paths.
    """
    frames = traceback.extract_tb(error.__traceback__)
    # From the plugin's code on, if it has any: how the compiler got there is always the same.
    first = next((n for n, frame in enumerate(frames) if _is_plugin_frame(frame)), 0)
    frames[:] = [f for f in frames[first:] if Path(f.filename).name != "contextlib.py"][-20:]
    lines = [f"{Path(f.filename).name}:{f.lineno} in {f.name}\n  {f.line}" for f in frames]
    text = describe_error(error)
    code = HANG if isinstance(error, Stalled | TimeIsUp) else "error"
    return Refusal(code, text, traceback="\n".join([*lines, text]))


def describe_plugin_error(error: BaseException, source: CodeLocation | None) -> str:
    """Describe an exception in one line, with the place in the plugin that raised it.

    Where the traceback has no such line, `source` is named, unless it is graphscope's own code.
    """
    ours = source is None or source.file.startswith("graphscope/")
    place = _plugin_line(error) or (None if ours else source)
    return describe_error(error) + (f" (at {place})" if place else "")


def describe_error(error: BaseException) -> str:
    """Describe an exception in one line, with its type unless it is one of the compiler's."""
    if isinstance(error, Stalled):
        return "it made no step for too long; GRAPHSCOPE_STALL_SECONDS sets the limit"
    if isinstance(error, InvariantError | OptionError | TimeIsUp):
        return brief_error(error)
    return f"{type(error).__name__}: {brief_error(error)}"


def _plugin_line(error: BaseException) -> str | None:
    """Return "file:line" for the innermost frame of the plugin file in an error's traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    outside = list(filter(_is_plugin_frame, frames))
    own = [frame for frame in outside if frame.filename == outside[0].filename]
    return f"{Path(own[-1].filename).name}:{own[-1].lineno}" if own else None


def _is_plugin_frame(frame: traceback.FrameSummary) -> bool:
    """Whether a traceback frame is in code other than graphscope's and contextlib's."""
    file = Path(frame.filename)
    return not file.is_relative_to(_PACKAGE) and file.name != "contextlib.py"
