"""`graphscope record`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from graphscope.base.errors import CompileError, GraphscopeError
from graphscope.base.wording import plural
from graphscope.cli import options as shared
from graphscope.cli.destinations import require_file, suits
from graphscope.cli.notes import note
from graphscope.cli.output import request_trace, spinner_while
from graphscope.compiler.driver import run_passes
from graphscope.compiler.observer import Observer
from graphscope.ir.steps import Step
from graphscope.request.sources import Request
from graphscope.trace.file.reader import is_trace
from graphscope.trace.file.weights import weights_folder
from graphscope.trace.file.writer import open_trace_writer


@shared.with_compile_options()
def record(
    request: Request,
    output: Annotated[Path, shared.output_option("FILE", "The trace; .gz compresses.")],
    pdb_at: Annotated[
        str | None,
        typer.Option(metavar="STEP", help="Stop in Python's debugger, in the pass, at this step."),
    ] = None,
) -> None:
    """Compile a model and save the trace."""
    require_file(output, "record writes a trace and a folder of weights beside it")
    if not suits(output, "trace"):
        raise GraphscopeError(
            f"{output}: record writes a trace, so name it .gstrace; for other files, use dump."
        )
    if os.path.isfile(request.source) and is_trace(Path(request.source)):
        raise GraphscopeError(f"{request.source}: this is a trace already; give its model.")
    if not request.uses_our_compiler:
        if pdb_at is not None:
            raise GraphscopeError("--pdb-at stops in a pass of ours, and these steps are inferred.")
        with request_trace(request) as trace, spinner_while(f"Writing {output}"):
            trace.save(output)
        return note(f"wrote {plural(len(trace.steps), 'step')} to {output}.")
    counter = _StepCounter()
    if pdb_at is not None:
        with spinner_while(f"Compiling {request.source}"):
            trial_run = request.trace()  # a compilation is the same every time
        counter.stop_at = max(1, trial_run.position(pdb_at))
    with spinner_while(f"Reading {request.source}"):
        graph, pipeline = request.graph(), request.pipeline
    failure = None
    with (
        open_trace_writer(output, graph) as writer,
        spinner_while(f"Recording {request.source}", shown=pdb_at is None),
    ):
        try:
            run_passes(graph, pipeline, [writer, counter])
        except CompileError as error:
            failure = error  # a trace that ends in a failure is the one most worth keeping
        except _DebuggerQuit:
            raise typer.Exit(130) from None
    folder = weights_folder(output)
    extra = f", and the weights that they computed to {folder}" if folder.is_dir() else ""
    note(f"wrote {plural(counter.steps, 'step')} to {output}{extra}.")
    model = next(iter(graph.source.files), None)
    if model is not None and model.resolve().parent != output.resolve().parent:
        note(f"it can be viewed anywhere; to run it, add --weights {model}.")
    if failure is not None:
        note(f"`graphscope tui {output}` opens at the failed step, with its traceback.")
        raise failure


class _StepCounter(Observer):
    """Counts the steps, and opens pdb in the running pass at one of them."""

    def __init__(self) -> None:
        self.steps = 0
        self.stop_at: int | None = None

    def step(self, step: Step) -> None:
        self.steps = step.number
        if step.number == self.stop_at:
            import pdb

            frame = sys._getframe()
            while frame.f_back and frame.f_globals["__name__"] in _SKIPPED_MODULES:
                frame = frame.f_back
            note(f"stopped after step {step.number} ({step.name}, {step.outcome}).")
            debugger = pdb.Pdb(stdout=sys.__stdout__, skip=_SKIPPED_MODULES)
            debugger.set_quit = _quit  # type: ignore[method-assign]
            debugger.set_trace(frame)


class _DebuggerQuit(BaseException):
    """Raised to leave a pass without counting as its failure."""


def _quit() -> None:
    """Quit pdb. Its own way out raises an error in the pass, which would look like its failure."""
    sys.settrace(None)
    raise _DebuggerQuit


_SKIPPED_MODULES = {__name__, "contextlib", "graphscope.rewrite.editor"} | {
    f"graphscope.compiler.{name}" for name in ("driver", "pass_runner", "watchdog")
}
