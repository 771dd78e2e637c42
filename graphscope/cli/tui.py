"""`graphscope tui` and `graphscope learn`."""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import Annotated, Literal

import typer

from graphscope.base.errors import CompileError, GraphscopeError
from graphscope.cli import options as shared
from graphscope.cli.output import spinner_while
from graphscope.lessons.lesson import Lesson, load_lesson
from graphscope.request.inputs.matching import match_inputs, read_feeds
from graphscope.request.sources import Request
from graphscope.session.recording import Recording
from graphscope.session.session import Session

_Ascii = Annotated[bool, typer.Option("--ascii", help="Draw with ASCII characters only.")]
_Theme = Annotated[
    Literal["dark", "light"] | None,
    typer.Option(help="The colours to start with; t switches them."),
]


@shared.with_compile_options(default_source=True)
def tui(
    request: Request,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="STEP", help=f"{shared.STEP_HELP} By default start, or a failed step."
        ),
    ] = None,
    inputs: shared.Inputs = None,
    ascii: _Ascii = False,
    theme: _Theme = None,
) -> None:
    """Step through the compilation."""
    _open_tui(request, at, inputs or (), ascii, theme)


def learn(
    lesson: Annotated[
        str | None, typer.Argument(metavar="[LESSON]", help="A name, a number or a .toml file.")
    ] = None,
    plugin: shared.Plugins = None,
    ascii: _Ascii = False,
    theme: _Theme = None,
) -> None:
    """Short lessons on fusion, in the TUI. `list lessons` names them."""
    chosen = load_lesson(lesson or "1", plugin or ())
    _open_tui(chosen.pages[0].request, None, (), ascii, theme, chosen)


def _open_tui(
    request: Request,
    at: str | None,
    inputs: Sequence[str],
    ascii: bool,
    theme: str | None,
    lesson: Lesson | None = None,
) -> None:
    """Start recording a request, and run the TUI on it until the user quits."""
    # Each key makes and drops a scene. Collect a few at a time, and seldom scan the whole trace.
    gc.set_threshold(5_000, 10, 100)
    sys.setswitchinterval(0.001)  # or each write to the terminal waits 5 ms for the recording
    with closing(Recording(request)) as recording:
        from graphscope_tui.app import GraphscopeApp  # while the child starts

        with spinner_while(f"Opening {request.source}"):
            trace = (
                recording.wait_until_open() if at in (None, "start") else recording.wait()
            ).trace
        if inputs:  # with --shape or --uint8, the first graph's input types are yet to change
            retyped = request.options.shapes or request.options.uint8
            (match_inputs if retyped else read_feeds)(recording.index.graph_at(0), inputs)
        position = trace.position(at) if at else recording.index.length * bool(trace.error)
        # Only now, so that a bad source is reported as such wherever we are run.
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            other = "" if lesson else "; or use dump --text"
            raise GraphscopeError(
                f"{'learn' if lesson else 'tui'} needs a terminal (with ssh, add -t){other}."
            )
        ascii = ascii or not sys.stdout.encoding.lower().startswith("utf")
        with closing(Session(recording, position, inputs)) as session:
            app = GraphscopeApp(
                session, lesson, ascii=ascii, light=theme == "light" if theme else None
            )
            app.run()
    if (error := session.cursor.trace.error) is not None:
        raise CompileError(error)
    raise typer.Exit(app.return_code or 0)
