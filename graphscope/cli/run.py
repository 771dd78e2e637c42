"""`graphscope run`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from graphscope.cli import options as shared
from graphscope.cli.output import deliver, note, page_width, text_bytes, working
from graphscope.debug.profile import profile
from graphscope.ir.errors import DataDependentError, GraphscopeError
from graphscope.ir.files import refuse_overwrite
from graphscope.views.explain_run import explain_run, type_of
from graphscope.views.page import Page
from graphscope.workspace.feeds import files_of, flattened, read_feeds, save_arrays, seeded_feeds
from graphscope.workspace.sources import Request


@shared.compiles()
def run(
    request: Request,
    inputs: shared.Inputs = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output-file", metavar="F.npz", help="Save the outputs here."),
    ] = None,
    at: Annotated[str, typer.Option(metavar="STEP", help=shared.STEP_HELP)] = "end",
    profiled: Annotated[
        bool, typer.Option("--profile", help="Show the time and the bytes of each island.")
    ] = False,
) -> None:
    """Compile a model and run it."""
    with working(f"Compiling {request.source}"):
        program = request.program(at)
    graph = program.graph
    if output is not None:
        refuse_overwrite(output, [*graph._source.files, *files_of(inputs or ())])
    feeds = read_feeds(graph, inputs) if inputs else seeded_feeds(graph)
    if feeds and not inputs:
        described = ", ".join(f"{name} ({type_of(data)})" for name, data in feeds.items())
        note(f"no --inputs were given, so these are seeded: {described}.")
    with working(f"Running {request.source}"):
        try:
            results, costs = profile(program, feeds) if profiled else (program.run(feeds), [])
        except DataDependentError as error:
            if inputs or not feeds or request.options.shapes:
                raise
            hint = "If the seeded inputs do not suit it, give real ones with --inputs."
            raise GraphscopeError(f"{error} {hint}") from None
    flat = dict(flattened(results))
    if output is not None:
        save_arrays(flat, output)
    page = Page(page_width())
    explain_run(page, graph, flat, costs)
    deliver(text_bytes(page.lines))
    for name, data in results.items():
        if data is None or (isinstance(data, list | dict) and not data):
            note(f"output {name!r} is empty.")
