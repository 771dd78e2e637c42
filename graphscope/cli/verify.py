"""`graphscope verify`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import typer

from graphscope.base.errors import GraphscopeError
from graphscope.cli import options as shared
from graphscope.cli.destinations import parse_destination, require_file
from graphscope.cli.output import deliver, json_bytes, note, page_bytes, working
from graphscope.ir.types import plural
from graphscope.request.command_line import command_for
from graphscope.request.inputs.matching import files_of
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.verify.bug_report import check_folder, write_bug_report
from graphscope.verify.page import finding_report
from graphscope.verify.reference import Standard
from graphscope.verify.verification import Verification


@shared.compiles()
def verify(
    request: Request,
    inputs: shared.Inputs = None,
    against: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Judge this model, and compile nothing.")
    ] = None,
    reduce: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            parser=parse_destination,
            help="Write a small model, a test and a bug report here.",
        ),
    ] = None,
    anonymise: Annotated[
        bool, typer.Option("--anonymise", help="With --reduce, replace names and weights.")
    ] = False,
    rtol: Annotated[float | None, typer.Option(min=0, help="By default, set by the dtype.")] = None,
    atol: Annotated[
        float | None, typer.Option(min=0, help="By default, rtol times an output's typical size.")
    ] = None,
    json: shared.Json = False,
) -> None:
    """Compare the results before and after compiling; on a mismatch, name the culprit."""
    if anonymise and reduce is None:
        raise GraphscopeError("--anonymise applies to what --reduce DIR writes, so add that.")
    require_file(reduce, "--reduce writes a folder")
    if reduce is not None:
        check_folder(reduce, [Path(request.source), Path(against or ""), *files_of(inputs or ())])
    if not inputs:
        note("no --inputs were given, so they are seeded.")
    with Verification(request, inputs or (), against, Standard(rtol, atol)) as job:
        try:
            with working(f"Verifying {request.source}"):
                job.run()
            deliver(json_bytes(finding_report(job.finding)) if json else page_bytes(_page(job)))
            if reduce is not None and job.finding:
                with working(f"Reducing {request.source}"):
                    job.suspect.reduce(job.finding, job.expectation)
        except KeyboardInterrupt:
            # An anonymous report needs more runs, and a plain one must not take its place.
            if reduce is not None and not anonymise and job.finding and job.finding.smallest:
                write_bug_report(reduce, job.suspect, job.finding, anonymous=False, rerun=False)
                note(f"interrupted; the smallest case so far is in {reduce}.")
            raise
        if reduce is not None:
            _write(job, reduce, anonymise)
    raise typer.Exit(1 if job.finding else 0)


def _page(job: Verification) -> Page:
    """Lay out the verdict, with the command that shows the culprit."""
    if job.against:
        command = shlex.join(["graphscope", "diff", job.request.source, job.against])
    else:
        command = command_for(job.request, "tui")
    job.explain(page := Page(), command)
    return page


def _write(job: Verification, folder: Path, anonymous: bool) -> None:
    if job.finding is None or job.finding.smallest is None:
        return note(f"there is nothing to reduce, so {folder} was not written.")
    with working(f"Writing {folder}"):
        stayed = write_bug_report(folder, job.suspect, job.finding, anonymous=anonymous)
    size = plural(len(job.finding.smallest.nodes), "op")
    note(f"wrote a model of {size} to {folder}, with its inputs, test_repro.py and report.md.")
    if stayed:
        note(f"the fault needs {', '.join(stayed)}, so those are not anonymous.")
