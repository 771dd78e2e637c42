"""The folder that `verify --reduce` writes for a script."""

from __future__ import annotations

import platform
from pathlib import Path

from graphscope.base.files import write_bytes
from graphscope.base.wording import plural
from graphscope.external.adapters.base import CompilerAdapter
from graphscope.process.child import lasting_temporary_folder, run_child
from graphscope.text.markup import to_markdown
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope.verification.page import HEADLINES
from graphscope.verification.report_folder import staged_folder
from graphscope.verification.script_check import ScriptVerification

_RUN_TEST = (
    "import os, runpy, sys; os.environ['TMPDIR'] = sys.argv[2]; "
    "runpy.run_path(sys.argv[1], run_name='__main__')"
)


def write_script_report(job: ScriptVerification, folder: Path) -> str:
    """Write the smallest script that shows the fault, try it, and say what was written."""
    if (reduced := job.script_run.reduced) is None or (wrong := job.wrong) is None:
        cause = (
            "the fault does not show in a graph by itself"
            if job.wrong
            else "there is nothing to reduce"
        )
        return f"{cause}, so {folder} was not written."
    size, page = plural(reduced.ops, "op"), Page()
    page.paragraph(f"With torch.compile, a function of {size} does not give what it gives eagerly.")
    page.field("In the whole model", wrong.wrong)
    page.field("Culprit", job.culprit_phrase())
    if workaround := job.workaround():
        page.command("; ".join(workaround), "Workaround")
    page.field(
        "Versions",
        f"torch {job.script_run.torch_version}, Python {platform.python_version()}, "
        f"{platform.system()} {platform.machine()}",
    )
    page.heading("test_repro.py")
    page.figure([[Span(line)] for line in reduced.files["test_repro.py"].decode().splitlines()])
    title = f"{job.title}: {HEADLINES[wrong.symptom].lower()} from {job.culprit_phrase()}"
    with staged_folder(folder) as staged:
        for name, data in {
            **reduced.files,
            "report.md": to_markdown(page, title).encode(),
        }.items():
            write_bytes(staged / name, data)
        arguments = str(staged / "test_repro.py"), lasting_temporary_folder()
        _, status = run_child(
            _RUN_TEST, *arguments, seconds=job.request.timeout or CompilerAdapter.timeout
        )
    written = f"wrote test_repro.py, with {size}, and report.md to {folder}"
    if "AssertionError" in status.stderr:
        return f"{written}; the test fails, as it should."
    outcome = f"ends with {status.describe()}" if status.code else "passes"
    return (
        f"{written}; but by itself the test {outcome}, so it lacks something that your script has."
    )
