"""`graphscope tui` and `graphscope learn`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Annotated, Literal

import typer

from graphscope.base.errors import CompileError, GraphscopeError
from graphscope.cli import options as shared
from graphscope.cli.output import spinner_while
from graphscope.lessons.lesson import Lesson, load_lesson
from graphscope.request.inputs.matching import match_inputs, read_feeds
from graphscope.request.sources import Request
from graphscope.session.cursor import Cursor
from graphscope.session.recording import Recording
from graphscope.session.session import Session
from graphscope.trace.query import find_stand_in

_Ascii = Annotated[bool, typer.Option("--ascii", help="Draw with ASCII characters only.")]
_Theme = Annotated[
    Literal["dark", "light"] | None,
    typer.Option(help="The colours to start with; t switches them."),
]


@shared.with_compile_options(default_source=True)
def tui(
    request: Request,
    other: Annotated[
        str | None,
        typer.Argument(metavar="[B]", help="A second model, to step through how it differs."),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="STEP", help=f"{shared.STEP_HELP} By default start, or a failed step."
        ),
    ] = None,
    view: Annotated[
        Literal["modules", "ops", "islands", "lanes", "dot"] | None,
        typer.Option(help="The view to start in. By default modules, or ops for a small model."),
    ] = None,
    module: shared.ModulePath = None,
    around: Annotated[str | None, typer.Option(metavar="OP", help="Select this op.")] = None,
    inputs: shared.Inputs = None,
    ascii: _Ascii = False,
    theme: _Theme = None,
) -> None:
    """Step through the compilation, or through the differences of two models."""

    def aim(cursor: Cursor) -> None:
        """Set the view, the open module and the selection."""
        cursor.view = "DOT" if view == "dot" else view or cursor.view
        if module is not None:
            cursor.open(cursor.frame.modules.find(module))
        if around is not None:
            (op,) = find_stand_in(cursor.trace, cursor.trace.at(cursor.position), around)
            cursor.select(op.id) if view or module else cursor.show(op.id)

    _open_tui(replace(request, other=other), at, inputs or (), ascii, theme, aim=aim)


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
    aim: Callable[[Cursor], object] = id,
) -> None:
    """Start recording a request, and run the TUI on it until the user quits."""
    sys.setswitchinterval(0.001)  # or each write to the terminal waits 5 ms for the recording
    with closing(Recording(request)) as recording:
        recording.may_follow.clear()
        from graphscope_tui.app import GraphscopeApp  # while the child starts

        with spinner_while(f"Opening {request.source}"):
            trace = (
                recording.wait_until_open() if at in (None, "start") else recording.wait()
            ).trace
        if inputs:  # with --shape or --uint8, the first graph's input types are yet to change
            retyped = request.options.shapes or request.options.uint8
            (match_inputs if retyped else read_feeds)(recording.index.graph_at(0), inputs)
        position = trace.position(at) if at else recording.index.length * bool(trace.error)
        with closing(Session(recording, position, inputs)) as session:
            aim(session.cursor)
            # Only now, so that a bad source is reported as such wherever we are run.
            if not (sys.stdin.isatty() and sys.stdout.isatty()):
                other = "" if lesson else "; or use dump --text"
                raise GraphscopeError(
                    f"{'learn' if lesson else 'tui'} needs a terminal (with ssh, add -t){other}."
                )
            ascii = ascii or not sys.stdout.encoding.lower().startswith("utf")
            app = GraphscopeApp(
                session, lesson, ascii=ascii, light=theme == "light" if theme else None
            )
            app.run()
    if (error := session.cursor.trace.error) is not None:
        raise CompileError(error)
    raise typer.Exit(app.return_code or 0)
