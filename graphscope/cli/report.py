"""`graphscope report`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from graphscope.base.errors import CompileError, GraphscopeError
from graphscope.base.files import refuse_overwrite, write_bytes
from graphscope.base.progress import report_progress
from graphscope.base.wording import format_bytes
from graphscope.cli import options as shared
from graphscope.cli import verify
from graphscope.cli.notes import note
from graphscope.cli.output import spinner_while
from graphscope.report.anonymous import anonymous_subject
from graphscope.report.content import ReportSubject, gather
from graphscope.report.html import HtmlReport
from graphscope.report.markdown import markdown_report
from graphscope.report.overview import without_folders
from graphscope.request.code_files import files_read
from graphscope.request.sources import Request

_IS_HTML = {".html": True, ".htm": True, ".md": False}


@shared.with_compile_options()
def report(
    request: Request,
    output: Annotated[
        Path, shared.output_option("FILE.html", "The page; or FILE.md, for Markdown.")
    ],
    inputs: shared.Inputs = None,
    against: verify.Against = None,
    anonymise: Annotated[
        bool, typer.Option("--anonymise", help="Replace the names of ops, tensors and modules.")
    ] = False,
    rtol: verify.Rtol = None,
    atol: verify.Atol = None,
    tolerance: verify.Tolerance = None,
) -> None:
    """Write the answers of verify and why, the graph and the steps as one file to send."""
    if (is_html := _IS_HTML.get(output.suffix.lower())) is None:
        raise GraphscopeError(f"{output}: a report is HTML or Markdown, so name it .html or .md.")
    sources = files_read(request, inputs or (), against)
    refuse_overwrite(output, sources)
    settings, subject = (
        verify.settings_from(rtol, atol, tolerance),
        ReportSubject(request, inputs or (), against),
    )
    with spinner_while(f"Reporting on {request.source}"), HtmlReport() as page:
        subject = anonymous_subject(subject) if anonymise else subject
        content = gather(subject, settings, page.begin if is_html else id)
        report_progress("drawing")
        text = page.finish(content) if is_html else markdown_report(content)
    data = without_folders(text, sources).encode()
    write_bytes(output, data, content.trace.source.files)
    finding = "; it has a finding" if content.has_finding else ""
    note(f"wrote {output}, {format_bytes(len(data))}{finding}.")
    if content.trace.error is not None and not content.has_finding:
        raise CompileError(content.trace.error)
