"""`graphscope run`."""

from __future__ import annotations

import io
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from graphscope.base.errors import GraphscopeError, RunError
from graphscope.base.files import atomic_write, refuse_overwrite
from graphscope.cli import options as shared
from graphscope.cli.destinations import STDOUT, format_by_suffix
from graphscope.cli.notes import note
from graphscope.cli.output import json_bytes, page_bytes, spinner_while, write_output
from graphscope.describe.json_reports import SCHEMA
from graphscope.ir.types import Array, dtype_name
from graphscope.process.time_limit import time_limit
from graphscope.request.inputs.matching import possible_input_files, read_feeds
from graphscope.request.inputs.seeded import seeded_feeds, with_advice_on_inputs
from graphscope.request.output_files import flatten_outputs, write_npy, write_npz
from graphscope.request.sources import Request
from graphscope.run.page import explain_run, format_array_type
from graphscope.run.profile import profile_run
from graphscope.run.profile_page import explain_profile, profile_report
from graphscope.text.page import Page


@shared.with_compile_options()
def run(
    request: Request,
    inputs: shared.Inputs = None,
    output: Annotated[
        Path | None, shared.output_option("F.npz", "Save the outputs here; an .npy takes one.")
    ] = None,
    at: Annotated[str, typer.Option(metavar="STEP", help=shared.STEP_HELP)] = "end",
    profiled: Annotated[
        bool, typer.Option("--profile", help="Show the time of each module, op and island.")
    ] = False,
    json: shared.Json = False,
) -> None:
    """Compile a model and run it."""
    file_format = format_by_suffix(output, ("npz", "npy")) or "npz"
    if output == STDOUT and sys.stdout.isatty():
        raise GraphscopeError("-o - writes an .npz, so redirect it to a file or a pipe.")
    if output == STDOUT and json:
        raise GraphscopeError("-o - and --json would both write to stdout, so name a file with -o.")
    with spinner_while(f"Compiling {request.source}"):
        program, trace = request.program_and_trace(at) if profiled else (request.program(at), None)
    graph = program.graph
    if request.uses_provider:
        note("this computes every partition on the CPU; verify --with runs the provider itself.")
    if output is not None and output != STDOUT:
        refuse_overwrite(output, [*graph.source.files, *possible_input_files(inputs or ())])
    feeds = read_feeds(graph, inputs) if inputs else seeded_feeds(graph)
    if feeds and not inputs:
        described = ", ".join(f"{name} ({format_array_type(data)})" for name, data in feeds.items())
        note(f"no --inputs were given, so these are seeded: {described}.")
    with spinner_while(f"Running {request.source}"), time_limit(request.timeout, request.source):
        try:
            results, profile = (
                profile_run(program, feeds, trace, graph) if trace else (program.run(feeds), None)
            )
        except RunError as error:
            if inputs or not feeds or request.options.shapes:
                raise
            raise with_advice_on_inputs(error, graph, program.run) from None
    flat = dict(flatten_outputs(results))
    if output is not None:
        _save(flat, output, file_format)
    page = Page()
    explain_run(page, graph, flat)
    if profile is not None:
        explain_profile(page, profile)
    if json:
        types = [{"name": k, "dtype": dtype_name(y), "shape": y.shape} for k, y in flat.items()]
        costs = profile_report(profile) if profile else {}
        write_output(json_bytes({"schema": SCHEMA, "outputs": types} | costs))
    elif output == STDOUT:
        sys.stderr.buffer.write(page_bytes(page, output))
    else:
        write_output(page_bytes(page))
    for name, data in results.items():
        if data is None or (isinstance(data, list | dict) and not data):
            note(f"output {name!r} is empty.")


def _save(arrays: Mapping[str, Array], output: Path, file_format: str) -> None:
    """Write a run's outputs as an .npz or an .npy, or as an .npz to stdout."""
    if output == STDOUT:
        write_npz(arrays, buffer := io.BytesIO(), output)
        return write_output(buffer.getvalue())
    if file_format == "npy" and len(arrays) != 1:
        raise GraphscopeError(
            f"{output}: an .npy holds one array, and the model gives {len(arrays)}; name an .npz, "
            "or choose one with --output TENSOR."
        )
    with atomic_write(output) as file:
        if file_format == "npy":
            write_npy(next(iter(arrays.values())), file)
        else:
            write_npz(arrays, file, output)
