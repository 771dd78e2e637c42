"""`verify` for a script: the verdict on its graphs, in words and as JSON."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from graphscope.base.errors import GraphscopeError
from graphscope.base.wording import plural
from graphscope.describe.json_reports import SCHEMA
from graphscope.external.inductor.events import Checked
from graphscope.external.inductor.script import INDUCTOR, ScriptRun
from graphscope.external.inductor.tracing import GraphTracer
from graphscope.ir.records import Op
from graphscope.ir.steps import Step
from graphscope.modules.module_map import module_map
from graphscope.request.code_files import source_line_text
from graphscope.request.command_line import command_for
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.text.spans import Span, join_first, join_names
from graphscope.trace.model import Trace
from graphscope.trace.query import ops_in_step
from graphscope.verification.page import HEADLINES, LABEL_WIDTH, verdict_json

_CULPRIT_PHRASES = {
    "lowering": "the lowering of {}",
    "decomposition": "the decomposition of {}",
    "codegen": "{} of the generated code",
}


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
        self.request, self.script_run = request, ScriptRun(request.script())

    def run(self, *, blames: bool = True, reduces: bool = False) -> None:
        """Run the script and the checks. Raises if no graph could be checked."""
        run = self.script_run.run("reduce" if reduces else "blame" if blames else "check")
        if self.wrong is None and (run.interruption or not any(each.calls for each in run.checks)):
            causes = [f"in graph {each.graph}, {each.note}" for each in run.checks if each.note]
            causes = [f"the check ended with {run.interruption}"] * bool(run.interruption) + causes
            cause = next(iter(causes), f"the script {run.problem}")
            raise NotChecked(f"{self.request.source}: its results could not be checked: {cause}.")

    @property
    def wrong(self) -> Checked | None:
        """The verdict on the wrong graph, if one is."""
        return next((each for each in self.script_run.checks if each.wrong), None)

    @property
    def is_complete(self) -> bool:
        """Whether the script ran to its end."""
        return not self.script_run.problem

    @property
    def graph(self) -> str | None:
        """The id of the graph that is at fault, if one is."""
        return found.graph if (found := self.script_run.blamed or self.wrong) else None

    @cached_property
    def _tracer(self) -> GraphTracer:
        return GraphTracer(self.script_run, self.graph, all_passes=self.request.all_passes)

    @property
    def trace(self) -> Trace:
        """The trace of the graph that is at fault; or else of the one that the request names."""
        return self._tracer.trace

    @cached_property
    def step(self) -> Step | None:
        """The culprit's step in `trace`."""
        if self.trace.error is not None:
            return self.trace.steps[-1]
        if (blamed := self.script_run.blamed) is None:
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
        if (step := self.step) is None or (blamed := self.script_run.blamed) is None:
            return []
        before, after = (self.trace.at(n).ops() for n in (step.number - 1, step.number))
        named = {op.name: op for op in (*after, *before)}
        return [named[name] for name in dict.fromkeys(blamed.nodes) if name in named]

    def explain(self, page: Page, *, offers_command: bool = False) -> None:
        """Write the verdict."""
        if (wrong := self.wrong) is None:
            return self._explain_no_difference(page)
        field, blamed = partial(page.field, label_width=LABEL_WIDTH), self.script_run.blamed
        page.row(
            Span(f"✗ {HEADLINES[wrong.symptom]}", "bad!"),
            Span(f"  from {self.title}, graph {self.graph}"),
        )
        page.paragraph(f"{wrong.wrong[0].upper()}{wrong.wrong[1:]}.", lead=Span("  "))
        page.gap()
        field("culprit", self.culprit_phrase(), "text!")
        if blamed is not None:
            field("because", blamed.evidence)
        if self.ops:
            field("ops", join_names([op.name for op in self.ops]))
        if modules := self._modules():
            field("module", join_first(modules, 3))
        if blamed is not None and blamed.file:
            text = source_line_text(self.request, blamed.file, blamed.line)
            field("source", f"{blamed.file}:{blamed.line}  {text}".rstrip())
        if wrong.max_error is not None:
            rounding = f"; rounding alone moves it by {wrong.rounding:.2g}" * bool(wrong.rounding)
            size = (
                f"up to {wrong.max_error:.4g}" if math.isfinite(wrong.max_error) else "not finite"
            )
            field("error", size + rounding)
        for note in self._notes():
            field("note", note)
        for n, line in enumerate(self.workaround() or ["none was found"]):
            page.command(line, "" if n else "workaround", label_width=LABEL_WIDTH)
        if offers_command and self.step is not None:
            request = replace(
                self.request, graph_id=self.graph if len(self.script_run.graphs) > 1 else None
            )
            page.command(
                command_for(request, "tui", "--at", str(self.step.number)),
                "to look",
                label_width=LABEL_WIDTH,
            )

    def _explain_no_difference(self, page: Page) -> None:
        checked = [each for each in self.script_run.checks if each.calls]
        calls = plural(sum(each.calls for each in checked), "call")
        what = (
            "outputs, changed inputs and gradients"
            if any(each.has_gradients for each in checked)
            else "outputs and changed inputs"
        )
        text = (
            f"{self.title}: in {calls} of {plural(len(checked), 'graph')}, the {what} are as "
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
            return verdict_json(None, self._notes()) | unknown
        blamed, step, workaround = self.script_run.blamed, self.step, self.workaround()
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

    @property
    def title(self) -> str:
        """The compiler and its version."""
        return f"{INDUCTOR} {self.script_run.torch_version}"

    def culprit_phrase(self) -> str:
        """The culprit with its stage, as in "the lowering of aten.sum"."""
        if (blamed := self.script_run.blamed) is None:
            return "not found"
        return _CULPRIT_PHRASES.get(blamed.stage, f"the {blamed.stage} {{}}").format(blamed.culprit)

    def workaround(self) -> list[str]:
        """The lines of Python that were seen to avoid the fault."""
        return list(self.script_run.blamed.workaround) if self.script_run.blamed else []

    def _modules(self) -> list[str]:
        paths = (module_map(self.trace).origin(op.id).module for op in self.ops)
        return list(dict.fromkeys(filter(None, paths)))

    def _notes(self) -> list[str]:
        """What limits the verdict."""
        run = self.script_run
        notes = [
            f"Graph {each.graph}{'' if each.calls else ' was not checked'}: {each.note}."
            for each in run.checks
            if each.note
        ]
        notes += [f"The search ended early, with {run.interruption}."] * bool(run.interruption)
        if run.problem and self.wrong is None:
            notes.append(f"The script {run.problem}, so any later graphs were not checked.")
        return notes
