"""`graphscope diff`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from graphscope.base.errors import GraphscopeError
from graphscope.cli import options as shared
from graphscope.cli.destinations import STDOUT, chosen_format
from graphscope.cli.output import (
    json_bytes,
    page_bytes,
    refuse_binary_on_terminal,
    request_trace,
    spinner_while,
    write_output,
)
from graphscope.compare.comparison import compare_graphs
from graphscope.compare.comparison_page import comparison_report, explain_comparison
from graphscope.compare.divergence import first_divergence
from graphscope.compare.divergence_page import divergence_report, explain_divergence
from graphscope.describe.json_reports import diff_report
from graphscope.describe.ops import list_changes, list_changes_by_module
from graphscope.describe.steps import explain_other_changes, explain_step
from graphscope.draw.render import (
    frame_to_file,
    frame_to_lines,
)
from graphscope.draw.scene.frame import Frame
from graphscope.external.inferred_trace import with_types
from graphscope.formats import is_view_only
from graphscope.ir.records import Op
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope.trace.model import Trace


@shared.with_compile_options()
def diff(
    request: Request,
    other: Annotated[
        str | None, typer.Argument(metavar="[B]", help="A second model, DOT file or trace.")
    ] = None,
    at: Annotated[str, typer.Option(metavar="STEP", help=shared.STEP_HELP)] = "end",
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="STEP", help="By default, just before that step or pass."),
    ] = None,
    dot: shared.Dot = False,
    svg: shared.Svg = False,
    png: shared.Png = False,
    json: shared.Json = False,
    output: shared.Output = None,
) -> None:
    """Show what a step, a pass or the whole compilation changed; or how A and B differ."""
    output = None if output == STDOUT else output
    file_format = chosen_format({"dot": dot, "svg": svg, "png": png, "json": json}, output)
    refuse_binary_on_terminal(file_format, output)
    if other is not None:
        if at != "end" or start is not None:
            raise GraphscopeError("A and B are compared whole, so --at and --from do not apply.")
        requests = [request, replace(request, source=other)]
        has_steps = all(map(_has_steps, requests))
        compare = _compare_traces if has_steps else _compare_graphs
        raise typer.Exit(compare(requests, file_format, output))
    with request_trace(request) as trace:
        last = trace.position(at)
        first = _default_start(trace, at) if start is None else trace.position(start)
        if first > last:
            raise GraphscopeError(
                f"--from {start} (step {first}) comes after --at {at} (step {last})."
            )
        step = trace.steps[first] if last == first + 1 else None
        frame = Frame(trace.at(last), trace.at(first), step)
        # One decision is shown in its surroundings; anything wider, in the whole graph.
        near = frame.focus if step else []
        if file_format == "json":
            data = json_bytes(diff_report(trace, frame, first, last))
        elif file_format == "text":
            data = page_bytes(_changes_page(trace, frame, first, last, near), output)
        else:
            data = frame_to_file(frame, file_format, around=near)
        write_output(data, output, trace.source.files)


def _has_steps(request: Request) -> bool:
    """Whether a source is, or gives, a record of decisions, and not just a graph."""
    return request.is_script or (request.is_trace and not is_view_only(Path(request.source)))


def _compare_graphs(requests: Sequence[Request], file_format: str, output: Path | None) -> int:
    """Write how two models or DOT files differ, and return the exit code."""
    with spinner_while("Comparing"):
        graphs = replace(requests[0], other=requests[1].source).graphs_to_compare()
        found = compare_graphs(*map(with_types, graphs))
    if file_format == "json":
        data = json_bytes(comparison_report(found))
    elif file_format == "text":
        page = Page()
        explain_comparison(page, found)
        data = page_bytes(page, output)
    else:
        frame = Frame(found.overlay(), found.matching.old)
        data = frame_to_file(frame, file_format)
    write_output(data, output, [file for graph in graphs for file in graph.source.files])
    return int(not found.same)


def _compare_traces(requests: Sequence[Request], file_format: str, output: Path | None) -> int:
    """Write the first decision on which two traces differ, and return the exit code."""
    if file_format not in ("text", "json"):
        raise GraphscopeError("two traces are compared as text or with --json.")
    traces = [each.trace() for each in requests]
    found = first_divergence(*traces)
    page = Page()
    explain_divergence(page, [each.source for each in requests], traces, found)
    as_json = file_format == "json"
    data = json_bytes(divergence_report(traces, found)) if as_json else page_bytes(page, output)
    write_output(data, output, [file for trace in traces for file in trace.source.files])
    return int(found is not None)


def _default_start(trace: Trace, at: str) -> int:
    """The position that `--from` defaults to: just before the step or pass `at`."""
    if trace.names_one_step(at):
        return trace.position(at) - 1
    if at == "end":
        return 0
    return next((run.offset for run in trace.passes if run.name == at), trace.position(at))


def _changes_page(trace: Trace, frame: Frame, first: int, last: int, near: Sequence[Op]) -> Page:
    """Describe and draw what changed between two positions."""
    page = Page(list_limit=None if frame.diff.changes_ops else 20)
    if frame.step is not None:
        run = trace.pass_of(last)
        page.row(Span(f"step {last} ({run.name}:{last - run.offset})", "soft"))
        explain_step(page, trace, frame, frame.step)
    else:
        page.row(Span(f"from step {first} to step {last}", "soft"))
        list_changes_by_module(page, trace, frame.diff)
        list_changes(page, frame.diff)
        explain_other_changes(page, trace, frame)
        if len(page.blocks) == 1:
            page.row(Span("Nothing changed."))
    if near or frame.diff.changes_ops:
        page.gap()
        page.figure(list(frame_to_lines(frame, "ops", near)))
    return page
