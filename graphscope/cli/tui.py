"""`graphscope tui`."""

from __future__ import annotations

import gc
import sys
from contextlib import ExitStack, closing
from typing import Annotated

import typer

from graphscope.cli import options as shared
from graphscope.cli.output import working
from graphscope.ir.errors import CompileError, GraphscopeError
from graphscope.workspace.cursor import Cursor
from graphscope.workspace.recording import Recording
from graphscope.workspace.sources import Request


@shared.compiles(default_source=True)
def tui(
    request: Request,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="STEP", help=f"{shared.STEP_HELP} By default start, or a failed step."
        ),
    ] = None,
) -> None:
    """Step through the compilation."""
    with ExitStack() as stack:
        with working(f"Opening {request.source}"):
            recording = (
                stack.enter_context(closing(Recording(request))) if request.is_ours else None
            )
            trace = recording.trace if recording else request.trace()
            if recording and at not in (None, "start"):
                recording.wait()
            cursor = Cursor(
                trace, trace._position(at or ("start" if trace.error is None else "end"))
            )
        # Only now, so that a bad source is reported as such wherever we are run.
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise GraphscopeError("tui needs a terminal (with ssh, add -t); or use dump --text.")
        from graphscope_tui.app import GraphscopeApp

        # Each key makes and drops a scene; the default would scan the whole trace as it does.
        gc.set_threshold(100_000)
        app = GraphscopeApp(cursor, recording)
        app.run()
    if trace.error is not None:
        raise CompileError(trace.error)
    raise typer.Exit(app.return_code or 0)
