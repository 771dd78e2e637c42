"""`graphscope log`."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from graphscope.base.wording import printable
from graphscope.cli import options as shared
from graphscope.cli.notes import note
from graphscope.cli.output import json_bytes, request_trace, text_bytes, write_output
from graphscope.describe.json_reports import log_report
from graphscope.describe.modules import module_of_ops
from graphscope.describe.summary import OUTCOME_SIGNS, summarize_pass, summarize_step
from graphscope.ir.decisions import as_assignment, traceback_of
from graphscope.ir.steps import Step
from graphscope.request.sources import Request
from graphscope.text.spans import Line, Span, line_width
from graphscope.trace.model import Trace
from graphscope.trace.query import ops_in_step, ops_named
from graphscope.trace.sections import PassRun


@shared.with_compile_options()
def log(
    request: Request,
    pass_name: Annotated[
        str | None, typer.Option("--pass", metavar="NAME", help="Only this pass.")
    ] = None,
    op: Annotated[str | None, typer.Option(metavar="NAME", help="Only steps on this op.")] = None,
    refused: Annotated[bool, typer.Option("--refused", help="Only refused steps.")] = False,
    timing: Annotated[bool, typer.Option("--timing", help="Add each pass's time.")] = False,
    json: shared.Json = False,
) -> None:
    """List the passes and their steps."""
    with request_trace(request) as trace:
        wanted = {each.id for each in ops_named(trace, op)} if op else None

        def is_wanted(step: Step) -> bool:
            if refused and step.outcome != "refused":
                return False
            if wanted is None:
                return True
            written = (change.key for change in step.changes if change.table == "op")
            return not wanted.isdisjoint(
                [*(each.id for each in ops_in_step(trace, step)), *written]
            )

        runs = [trace.find_pass(pass_name)] if pass_name else trace.passes
        passes = [(run, list(filter(is_wanted, run.steps))) for run in runs]
        if timing and not request.uses_our_compiler:
            note(f"{request.source}: only our own compiler is timed, and a trace holds no times.")
        if json:
            write_output(json_bytes(log_report(trace, passes, timing)))
            return
        shown = [(run, steps) for run, steps in passes if steps or not (refused or op)]
        if not shown and (refused or op):
            note("no step matches.")
        write_output(text_bytes(_log_lines(trace, shown, timing)))


def _log_lines(
    trace: Trace, passes: Sequence[tuple[PassRun, list[Step]]], timing: bool
) -> Iterator[Line]:
    """Format a heading for each pass, and a line for each of its steps."""
    digits = len(str(len(trace.steps)))
    for run, steps in passes:
        seconds = f"  {run.seconds * 1000:.1f} ms" if timing and run.seconds is not None else ""
        heading = [
            Span(printable(run.name), "text!"),
            Span(f"  ({'inferred' if run.inferred else printable(run.stage)})  ", "soft"),
        ]
        yield [*heading, *summarize_pass(trace, run), Span(seconds, "accent")]
        rows = [(step, summarize_step(trace, step)) for step in steps]
        labels = [f"{summary.action}  {summary.subject}".rstrip() for _, summary in rows]
        width = min(40, max(map(len, labels), default=0))
        for (step, summary), label in zip(rows, labels, strict=True):
            line = [Span(f"  {step.number:>{digits}} "), OUTCOME_SIGNS[step.outcome]]
            line += [Span(f" {label:<{width}}  "), *summary.result]
            module = (
                module_of_ops(trace, ops_in_step(trace, step)) if not as_assignment(step) else ""
            )
            line += [Span(f"  in {printable(module)}", "wire")] * bool(module)
            if step.reason:
                line.append(Span(f": {printable(step.reason.text)}"))
            elif step.veto:
                gap = " " * max(2, 8 - line_width(line[3:]))
                line.append(Span(f"{gap}--veto {printable(shlex.quote(step.veto))}", "soft"))
            yield line
            if step.reason and step.outcome == "failed":
                frames = traceback_of(step).splitlines()[:-1]
                yield from ([Span(" " * (digits + 5) + printable(row), "soft")] for row in frames)
