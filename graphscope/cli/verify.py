"""The command `graphscope verify`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from graphscope.base.errors import GraphscopeError
from graphscope.base.files import refuse_overwrite
from graphscope.base.wording import plural
from graphscope.cli import options as shared
from graphscope.cli.destinations import parse_destination, require_file, require_model_file
from graphscope.cli.notes import note
from graphscope.cli.output import json_bytes, page_bytes, spinner_while, write_output
from graphscope.precision.conversions import parse_tolerance
from graphscope.request.code_files import plugin_and_profile_files
from graphscope.request.inputs.matching import possible_input_files
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.verification.bug_report import write_bug_report
from graphscope.verification.job import Verification
from graphscope.verification.reference import VerifySettings
from graphscope.verification.report_folder import check_report_folder
from graphscope.verification.script_check import ScriptVerification, refuse_for_script
from graphscope.verification.script_report import write_script_report
from graphscope.verification.suspects.saved_tensors import holds_tensors

Against = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL|F.npz",
        help="Compare SOURCE with this model, or saved tensors; no compiling.",
    ),
]
Rtol = Annotated[float | None, typer.Option(min=0, help="Relative tolerance.")]
Atol = Annotated[float | None, typer.Option(min=0, help="Absolute tolerance; by default, scaled.")]
Tolerance = Annotated[
    str | None,
    typer.Option(metavar="T", help="For a conversion, each output's relative error: 0.01 or 1%."),
]


@shared.with_compile_options()
def verify(
    request: Request,
    inputs: shared.Inputs = None,
    against: Against = None,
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
    rtol: Rtol = None,
    atol: Atol = None,
    tolerance: Tolerance = None,
    fix: Annotated[
        Path | None,
        typer.Option(
            metavar="OUT.onnx",
            parser=parse_destination,
            help="Write the conversion with a few ops back in the original precision.",
        ),
    ] = None,
    json: shared.Json = False,
) -> None:
    """Compare the results before and after compiling; on a mismatch, name the culprit."""
    if anonymise and reduce is None:
        raise GraphscopeError("--anonymise applies to what --reduce DIR writes, so add that.")
    require_file(reduce, "--reduce writes a folder")
    if request.is_script:
        others = {
            "--inputs": inputs,
            "--against": against,
            "--anonymise": anonymise or None,
            "--rtol": rtol,
            "--atol": atol,
            "--tolerance": tolerance,
            "--fix": fix,
        }
        refuse_for_script(name for name, value in others.items() if value is not None)
        raise typer.Exit(_verify_script(request, reduce, as_json=json))
    sources = [Path(request.source), Path(against or ""), *possible_input_files(inputs or ())]
    if reduce is not None:
        check_report_folder(reduce, sources)
    if fix is not None:
        require_model_file(fix, [*sources, *plugin_and_profile_files(request)])
    settings = settings_from(rtol, atol, tolerance)
    if not inputs and not holds_tensors(against or ""):
        note("no --inputs were given, so they are seeded.")
    with Verification(request, inputs or (), against, settings) as job:
        try:
            try:
                with spinner_while(f"Verifying {request.source}"):
                    job.run(needs_conversion=bool(tolerance or fix))
            except KeyboardInterrupt:
                if job.conversion is not None and job.finding is not None:
                    _conclude(job, fix, as_json=json)
                raise
            _conclude(job, fix, as_json=json)
            if reduce is not None and job.finding:
                with spinner_while(f"Reducing {request.source}"):
                    job.suspect.reduce(job.finding, job.baseline)
        except KeyboardInterrupt:
            # An anonymous report needs more runs, and a plain one must not take its place.
            if reduce is not None and not anonymise and job.finding and job.finding.smallest_case:
                write_bug_report(reduce, job.suspect, job.finding, anonymous=False, rerun=False)
                note(f"interrupted; the smallest case so far is in {reduce}.")
            raise
        if reduce is not None:
            _write_report(job, reduce, anonymise)
    raise typer.Exit(1 if job.finding else 0)


def _verify_script(request: Request, folder: Path | None, *, as_json: bool) -> int:
    """Verify a script's graphs, write any bug report to `folder`, and return the exit code."""
    if folder is not None:
        check_report_folder(folder, [Path(request.source)])
    job, interrupt = ScriptVerification(request), None
    try:
        with spinner_while(f"Verifying {request.source}"):
            job.run(reduces=folder is not None)
    except KeyboardInterrupt as error:
        if job.wrong is None:
            raise
        interrupt = error  # what has been found is still worth printing
    job.explain(page := Page(), offers_command=True)
    write_output(json_bytes(job.report()) if as_json else page_bytes(page))
    if folder is not None:
        with spinner_while(f"Writing {folder}"):
            result = write_script_report(job, folder)
        note(result)
    if interrupt is not None:
        raise interrupt
    return 1 if job.wrong else 0 if job.is_complete else 3


def settings_from(rtol: float | None, atol: float | None, tolerance: str | None) -> VerifySettings:
    """The settings that the options for tolerances stand for."""
    if tolerance is not None and (rtol is not None or atol is not None):
        raise GraphscopeError("--tolerance takes the place of --rtol and --atol, so give only one.")
    return VerifySettings(rtol, atol, None if tolerance is None else parse_tolerance(tolerance))


def _conclude(job: Verification, fix: Path | None, *, as_json: bool) -> None:
    """Write the mended model, if one is wanted, and print the verdict even if that fails."""
    try:
        if fix is not None and job.conversion is not None:
            refuse_overwrite(fix, job.suspect.sources)
            with spinner_while(f"Writing {fix}"):
                job.conversion.write_mended(fix)
        elif fix is not None:
            note(f"{fix} was not written, as this is no matter of precision.")
    finally:
        write_output(json_bytes(job.report()) if as_json else _render_verdict(job))


def _render_verdict(job: Verification) -> bytes:
    """Render the verdict for the terminal, with the command that shows the culprit."""
    job.explain(page := Page(), job.command_to_look())
    return page_bytes(page)


def _write_report(job: Verification, folder: Path, anonymous: bool) -> None:
    """Write the bug report, if there is a reduced case, and tell the user what it holds."""
    if job.finding is None or job.finding.smallest_case is None:
        return note(f"there is nothing to reduce, so {folder} was not written.")
    with spinner_while(f"Writing {folder}"):
        revealed = write_bug_report(folder, job.suspect, job.finding, anonymous=anonymous)
    size = plural(len(job.finding.smallest_case.nodes), "op")
    note(f"wrote a model of {size} to {folder}, with its inputs, test_repro.py and report.md.")
    if revealed:
        note(f"the fault needs {', '.join(revealed)}, so those are not anonymous.")
