"""`verify` for a script: the verdict on its graphs, in words and as JSON, and its bug report."""

from __future__ import annotations

import math
import platform
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from graphscope.base.errors import GraphscopeError
from graphscope.base.files import write_bytes
from graphscope.base.wording import plural
from graphscope.describe.json_reports import SCHEMA
from graphscope.external.adapters.base import CompilerAdapter
from graphscope.external.inductor.events import Checked
from graphscope.external.inductor.script import INDUCTOR, ScriptRun
from graphscope.external.inductor.tracing import GraphTracer
from graphscope.ir.records import Op
from graphscope.ir.steps import Step
from graphscope.modules.module_map import module_map
from graphscope.process.child import lasting_temporary_folder, run_child
from graphscope.request.code_files import source_line_text
from graphscope.request.command_line import command_for
from graphscope.request.sources import Request
from graphscope.text.markup import to_markdown
from graphscope.text.page import Page
from graphscope.text.spans import Span, join_first, join_names
from graphscope.trace.model import Trace
from graphscope.trace.query import ops_in_step
from graphscope.verification.bug_report import staged_folder
from graphscope.verification.page import HEADLINES, LABEL_WIDTH

REPORT_FILES = ("test_repro.py", "inputs.pt", "report.md")
_CULPRIT_PHRASES = {
    "lowering": "the lowering of {}",
    "decomposition": "the decomposition of {}",
    "codegen": "{} of the generated code",
}
_RUN_TEST = (
    "import os, runpy, sys; os.environ['TMPDIR'] = sys.argv[2]; "
    "runpy.run_path(sys.argv[1], run_name='__main__')"
)


class NotChecked(GraphscopeError):
    """A script's graphs were recorded, but none could be checked."""


def refuse_for_script(options: Iterable[str]) -> None:
    """Raise if any of these options of `verify` was given, since none applies to a script."""
    for option in options:
        raise GraphscopeError(
            f"{option} does not go with --with {INDUCTOR}: a script is checked against eager, on "
            "its own inputs, and the tolerance is measured."
        )


class ScriptVerification:
    """Runs a script, checks its graphs against eager, and holds what was found so far."""

    def __init__(self, request: Request) -> None:
        self._request, self._run = request, ScriptRun(request.script())

    def run(self, *, blames: bool = True, reduces: bool = False) -> None:
        """Run the script and the checks. Raises if no graph could be checked."""
        run = self._run.run("reduce" if reduces else "blame" if blames else "check")
        if self.wrong is None and (run.interruption or not any(each.calls for each in run.checks)):
            causes = [f"in graph {each.graph}, {each.note}" for each in run.checks if each.note]
            causes = [f"the check ended with {run.interruption}"] * bool(run.interruption) + causes
            cause = next(iter(causes), f"the script {run.problem}")
            raise NotChecked(f"{self._request.source}: its results could not be checked: {cause}.")

    @property
    def wrong(self) -> Checked | None:
        """The verdict on the wrong graph, if one is."""
        return next((each for each in self._run.checks if each.wrong), None)

    @property
    def is_complete(self) -> bool:
        """Whether the script ran to its end."""
        return not self._run.problem

    @property
    def graph(self) -> str | None:
        """The id of the graph that is at fault, if one is."""
        return found.graph if (found := self._run.blamed or self.wrong) else None

    @cached_property
    def _tracer(self) -> GraphTracer:
        return GraphTracer(self._run, self.graph, all_passes=self._request.all_passes)

    @property
    def trace(self) -> Trace:
        """The trace of the graph that is at fault; or else of the one that the request names."""
        return self._tracer.trace

    @cached_property
    def step(self) -> Step | None:
        """The culprit's step in `trace`."""
        if self.trace.error is not None:
            return self.trace.steps[-1]
        if (blamed := self._run.blamed) is None:
            return None
        steps = (
            self.trace.steps[::-1]
            if blamed.event is None
            else self._tracer.steps_of_event[blamed.event]
        )
        for name in reversed(blamed.nodes):
            for step in steps:
                if any(
                    op.name == name and op.id in step.about for op in ops_in_step(self.trace, step)
                ):
                    return step
        return next(iter(steps), None)

    @cached_property
    def ops(self) -> list[Op]:
        """The ops that the culprit concerns."""
        if (step := self.step) is None or (blamed := self._run.blamed) is None:
            return []
        before, after = (self.trace.at(n).ops() for n in (step.number - 1, step.number))
        named = {op.name: op for op in (*after, *before)}
        return [named[name] for name in dict.fromkeys(blamed.nodes) if name in named]

    def explain(self, page: Page, *, offers_command: bool = False) -> None:
        """Write the verdict."""
        if (wrong := self.wrong) is None:
            return self._explain_no_difference(page)
        field, blamed = partial(page.field, label_width=LABEL_WIDTH), self._run.blamed
        page.row(
            Span(f"✗ {HEADLINES[wrong.symptom]}", "bad!"),
            Span(f"  from {self._title}, graph {self.graph}"),
        )
        page.paragraph(f"{wrong.wrong[0].upper()}{wrong.wrong[1:]}.", lead=Span("  "))
        page.gap()
        field("culprit", self._culprit_phrase(), "text!")
        if blamed is not None:
            field("because", blamed.evidence)
        if self.ops:
            field("ops", join_names([op.name for op in self.ops]))
        if modules := self._modules():
            field("module", join_first(modules, 3))
        if blamed is not None and blamed.file:
            text = source_line_text(self._request, blamed.file, blamed.line)
            field("source", f"{blamed.file}:{blamed.line}  {text}".rstrip())
        if wrong.max_error is not None:
            rounding = f"; rounding alone moves it by {wrong.rounding:.2g}" * bool(wrong.rounding)
            size = (
                f"up to {wrong.max_error:.4g}" if math.isfinite(wrong.max_error) else "not finite"
            )
            field("error", size + rounding)
        for note in self._notes():
            field("note", note)
        for n, line in enumerate(self._workaround() or ["none was found"]):
            page.command(line, "" if n else "workaround", label_width=LABEL_WIDTH)
        if offers_command and self.step is not None:
            request = replace(
                self._request, graph_id=self.graph if len(self._run.graphs) > 1 else None
            )
            page.command(
                command_for(request, "tui", "--at", str(self.step.number)),
                "to look",
                label_width=LABEL_WIDTH,
            )

    def _explain_no_difference(self, page: Page) -> None:
        checked = [each for each in self._run.checks if each.calls]
        calls = plural(sum(each.calls for each in checked), "call")
        what = (
            "outputs, changed inputs and gradients"
            if any(each.has_gradients for each in checked)
            else "outputs and changed inputs"
        )
        text = (
            f"{self._title}: in {calls} of {plural(len(checked), 'graph')}, the {what} are as "
            "eager gives, to within rounding"
        )
        page.paragraph(text, lead=Span("✓ Right  ", "good!"))
        for note in self._notes():
            page.paragraph(note, "changed")
        page.paragraph(
            "The reference is each graph as Dynamo traced it, so Dynamo itself is not checked.",
            "soft",
        )

    def report(self) -> dict[str, Any]:
        """The verdict as JSON data."""
        if (wrong := self.wrong) is None:
            unknown = dict.fromkeys(("stage", "graph", "source"))
            return {"schema": SCHEMA, "ok": True, "notes": self._notes(), **unknown}
        blamed, step, workaround = self._run.blamed, self.step, self._workaround()
        return {
            "schema": SCHEMA,
            "ok": False,
            "symptom": wrong.symptom,
            "text": wrong.wrong,
            "output": wrong.result or None,
            "culprits": [blamed.culprit] if blamed else [],
            "stage": blamed and blamed.stage,
            "graph": self.graph,
            "pass": step and self.trace.pass_of(step.number).name,
            "probably_intended": False,
            "step": step and step.number,
            "ops": [op.name for op in self.ops],
            "modules": self._modules(),
            "source": {"file": blamed.file, "line": blamed.line}
            if blamed and blamed.file
            else None,
            "max_abs_error": wrong.max_error and min(wrong.max_error, sys.float_info.max),
            "workaround": workaround,
            "workaround_options": dict(blamed and blamed.options or {}),
            "workaround_python": ["\n".join(workaround)] * bool(workaround),
            "inputs": None,
            "notes": [*([blamed.evidence] if blamed else []), *self._notes()],
        }

    def write_bug_report(self, folder: Path) -> str:
        """Write the smallest script that shows the fault, try it, and say what was written."""
        if (reduced := self._run.reduced) is None or (wrong := self.wrong) is None:
            cause = (
                "the fault does not show in a graph by itself"
                if self.wrong
                else "there is nothing to reduce"
            )
            return f"{cause}, so {folder} was not written."
        size, page = plural(reduced.ops, "op"), Page()
        page.paragraph(
            f"With torch.compile, a function of {size} does not give what it gives eagerly."
        )
        page.field("In the whole model", wrong.wrong)
        page.field("Culprit", self._culprit_phrase())
        if workaround := self._workaround():
            page.command("; ".join(workaround), "Workaround")
        page.field(
            "Versions",
            f"torch {self._run.torch_version}, Python {platform.python_version()}, "
            f"{platform.system()} {platform.machine()}",
        )
        page.heading("test_repro.py")
        page.figure([[Span(line)] for line in reduced.files["test_repro.py"].decode().splitlines()])
        title = f"{self._title}: {HEADLINES[wrong.symptom].lower()} from {self._culprit_phrase()}"
        with staged_folder(folder) as staged:
            for name, data in {
                **reduced.files,
                "report.md": to_markdown(page, title).encode(),
            }.items():
                write_bytes(staged / name, data)
            arguments = str(staged / "test_repro.py"), lasting_temporary_folder()
            _, status = run_child(
                _RUN_TEST, *arguments, seconds=self._request.timeout or CompilerAdapter.timeout
            )
        written = f"wrote test_repro.py, with {size}, and report.md to {folder}"
        if "AssertionError" in status.stderr:
            return f"{written}; the test fails, as it should."
        outcome = f"ends with {status.describe()}" if status.code else "passes"
        return (
            f"{written}; but by itself the test {outcome}, so it lacks something that your script "
            "has."
        )

    @property
    def _title(self) -> str:
        return f"{INDUCTOR} {self._run.torch_version}"

    def _culprit_phrase(self) -> str:
        if (blamed := self._run.blamed) is None:
            return "not found"
        return _CULPRIT_PHRASES.get(blamed.stage, f"the {blamed.stage} {{}}").format(blamed.culprit)

    def _workaround(self) -> list[str]:
        return list(self._run.blamed.workaround) if self._run.blamed else []

    def _modules(self) -> list[str]:
        paths = (module_map(self.trace).origin(op.id).module for op in self.ops)
        return list(dict.fromkeys(filter(None, paths)))

    def _notes(self) -> list[str]:
        """What limits the verdict."""
        run = self._run
        notes = [
            f"Graph {each.graph}{'' if each.calls else ' was not checked'}: {each.note}."
            for each in run.checks
            if each.note
        ]
        notes += [f"The search ended early, with {run.interruption}."] * bool(run.interruption)
        if run.problem and self.wrong is None:
            notes.append(f"The script {run.problem}, so any later graphs were not checked.")
        return notes
