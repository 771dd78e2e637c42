"""Writing a verb's output: data to stdout or a file, and everything else to stderr."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import typer
from rich.color import ColorSystem

from graphscope.base.errors import CompileError, GraphscopeError, brief_error
from graphscope.base.files import write_bytes
from graphscope.base.progress import progress_to
from graphscope.base.wording import printable
from graphscope.cli.notes import note
from graphscope.external.inductor.summary import ScriptSummary
from graphscope.ir.decisions import INFER, is_built_in
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.text.palette import ANSI
from graphscope.text.spans import Line, plain_text
from graphscope.text.terminal import TerminalText
from graphscope.trace.model import Trace


@contextmanager
def spinner_while(text: str, *, shown: bool = True) -> Iterator[None]:
    """Show a spinner and the work's progress on a terminal's stderr.

    What a plugin prints meanwhile goes to stderr too.
    """
    with ExitStack() as stack:
        if shown and sys.stderr.isatty():
            from rich.console import Console
            from rich.text import Text

            console, label = Console(stderr=True), Text(printable(text))
            status = console.status(label, spinner_style="none", refresh_per_second=4)
            stack.enter_context(status)
            stack.enter_context(
                progress_to(lambda doing: status.update(Text(printable(f"{text}: {doing}"))))
            )
        stack.enter_context(redirect_stdout(sys.stderr))
        yield


@contextmanager
def request_trace(request: Request) -> Iterator[Trace]:
    """Give a request's trace. If its compilation failed, raise once the verb has used it."""
    with spinner_while(f"Compiling {request.source}"):
        trace = request.trace()
    if trace.status == "unfinished":
        place = f", in pass {trace.passes[-1].name}" if trace.passes else ""
        note(f"{request.source}: the trace stops unfinished after step {len(trace.steps)}{place}.")
    if request.options.shapes:
        _warn_of_bad_shape(request, trace)
    try:
        yield trace
    except GraphscopeError as error:
        if trace.error is None:
            raise
        note(str(error))
    if trace.error is not None:
        raise CompileError(trace.error)
    if request.is_script and ScriptSummary.of_trace(trace).problem:
        raise typer.Exit(3)  # a warning has said how the script ended


def _warn_of_bad_shape(request: Request, trace: Trace) -> None:
    """Warn if shape inference found an op that does not accept the new --shape."""
    reasons = (step.reason for step in trace.steps if is_built_in(step, INFER) and step.reason)
    if reason := next(reasons, None):
        note(f"{request.source} may not run with that --shape: {reason.text}.")


def text_width() -> int:
    """The columns that text may take: the terminal's, up to 100."""
    return min(100, shutil.get_terminal_size().columns) if sys.stdout.isatty() else 100


def page_bytes(page: Page, output: Path | None = None) -> bytes:
    """Render a page as text."""
    return text_bytes(TerminalText(text_width(), page).lines, output)


def json_bytes(report: Any) -> bytes:
    """Encode a JSON report."""
    return json.dumps(report, indent=2).encode() + b"\n"


def text_bytes(lines: Iterable[Line], output: Path | None = None) -> bytes:
    """Encode lines of text, in colour only if they go to a terminal."""
    if output is not None or not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return plain_text(lines).encode()
    painted = (
        "".join(ANSI.style(s.ink).render(s.text, color_system=ColorSystem.STANDARD) for s in line)
        for line in lines
    )
    return "".join(f"{row.rstrip()}\n" for row in painted).encode()


def write_output(data: bytes, output: Path | None = None, sources: Iterable[Path] = ()) -> None:
    """Write data to a file that is none of `sources`, or else to stdout."""
    if output is not None:
        return write_bytes(output, data, sources)
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python would fail again as it flushes at exit. `| head` has simply seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise GraphscopeError(f"cannot write to stdout ({brief_error(error)}).") from None


def refuse_binary_on_terminal(file_format: str, output: Path | None) -> None:
    if file_format in ("png", "onnx") and output is None and sys.stdout.isatty():
        raise GraphscopeError(f"--{file_format} writes a binary file, so name one with -o.")
