"""Our own compiler as the suspect of `verify`."""

from __future__ import annotations

import glob
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

from graphscope.backends.hosts import HOSTS
from graphscope.base.bisection import bisect_first_bad
from graphscope.base.errors import GraphscopeWarning
from graphscope.compiler.driver import compile_pipeline
from graphscope.compiler.options import Options
from graphscope.compiler.pipeline import IO_PASSES, Pipeline, plan
from graphscope.compiler.program import Program
from graphscope.ir.decisions import as_assignment, as_merge, placing_backend
from graphscope.ir.graph import Graph
from graphscope.ir.steps import Step
from graphscope.numerics.probe import Feeds
from graphscope.numerics.tolerance import Difference, Symptom
from graphscope.numerics.untouched import globs_of_kinds
from graphscope.passes.globs import names_matching
from graphscope.process.time_limit import time_limit
from graphscope.rewrite.failures import HANG
from graphscope.trace.model import Trace
from graphscope.trace.query import is_rule_step
from graphscope.trace.recorder import record_pipeline
from graphscope.verification.case import ReproCase
from graphscope.verification.finding import Finding, Suspect, source_ops
from graphscope.verification.reference import ModelRun, Reference, ReferenceRun, RunFailed
from graphscope.verification.wrong_kernels import find_wrong_kernels

_Workaround = tuple[list[str], dict[str, Any]]  # as command-line words, and as changed options
_TYPE_CHANGE = re.compile(r"it would change the result of .* from (\S+).* to (\S+)")


class OwnCompilerSuspect(Suspect):
    """Finds our compiler's fault by bisecting its trace, whose graph runs after each step."""

    title = "graphscope"

    def __init__(
        self,
        graph: Graph,
        pipeline: Pipeline,
        timeout: float | None,
        trace: Trace | None = None,
        *,
        as_loaded: bool = False,
    ) -> None:
        self.graph, self.pipeline, self.as_loaded = graph, pipeline, as_loaded
        self.sources, self._timeout = graph.source.files, timeout
        with time_limit(timeout, graph.source.name):
            self._trace = trace or record_pipeline(graph, pipeline)

    @property
    def trace(self) -> Trace:
        return self._trace

    def load(self, reference: Reference) -> ModelRun:
        def build() -> Program:
            if self.trace.error is not None:
                raise RunFailed(_difference_from_failure(self.trace.steps[-1]))
            return self._program_at("end", reference)

        return self._limited(build)

    def _program_at(self, step: int | str, reference: Reference) -> Program:
        """The graph after a step. Ops that have no backend yet run as the reference's do."""
        graph = self.trace.at(step)
        on_numpy = globs_of_kinds(graph, reference.settings.distrusted)
        return Program(graph, self.pipeline.backends, on_numpy=on_numpy)

    def _limited(self, build: Callable[[], Program]) -> ModelRun:
        """A run of the program that `build` makes, within the time limit."""
        program = cache(build)

        def run(feeds: Feeds) -> dict[str, Any]:
            with time_limit(self._timeout, self.graph.source.name):
                return program().run(feeds)

        return run

    def blame(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Find the step at fault, and the narrowest option that avoids it."""
        self._locate(finding, baseline)
        for words, changes in self._candidate_workarounds(finding):
            pipeline = plan(replace(self.pipeline.options, **changes))
            with warnings.catch_warnings(action="ignore", category=GraphscopeWarning):
                run = self._limited(partial(compile_pipeline, self.graph, pipeline))
                if not finding.difference.persists_in(baseline.judge(run)):
                    finding.workaround = words
                    return

    def _locate(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Find the first step that causes the difference; set the finding's culprit and ops."""
        trace, sought = self.trace, finding.difference

        def is_bad(step: Step) -> bool:
            run = self._limited(partial(self._program_at, step.number, baseline.reference))
            return sought.persists_in(baseline.judge(run, sought.output))

        runs = (run for run in trace.passes if run.name not in IO_PASSES)
        applied = ([step for step in run.steps if step.outcome == "applied"] for run in runs)
        *earlier, last = [each for each in applied if each] or [trace.steps[-1:]]
        # Pass by pass, in order, since a later step can hide an earlier one's fault.
        bad_passes = (each for each in earlier if is_bad(each[-1]))
        steps = trace.steps[-1:] if trace.error else next(bad_passes, last)
        if not steps:
            return
        step = finding.step = bisect_first_bad(steps, is_bad)
        finding.pass_name, finding.ops = trace.pass_of(step.number).name, source_ops(trace, step)
        finding.culprits, finding.culprit_kind = [finding.pass_name], "pass"
        if is_rule_step(trace, step) or step.name in self.pipeline.options.rewrites:
            finding.culprits, finding.culprit_kind = [step.name], "rule"
        elif step.outcome == "applied" and (backend := placing_backend(step)):
            finding.culprits, finding.culprit_kind = [backend], "backend"
        if as_assignment(step) and step.outcome == "applied":
            graph, backends = trace.at(step.number), self.pipeline.backends
            wrong = find_wrong_kernels(graph, step.about, backends, baseline)
            finding.culprit_kind = "kernel" if wrong else "backend"
            finding.ops = source_ops(trace, replace(step, about=tuple(wrong) or step.about))
        if finding.pass_name == "convert-precision" and finding.difference.symptom == "values":
            finding.intended = "the device computes in float16, which is too coarse for this model"

    def _candidate_workarounds(self, finding: Finding) -> Iterator[_Workaround]:
        """Yield the options that might avoid the finding's step, narrowest first."""
        options, step = self.pipeline.options, finding.step
        if step is None:
            return
        if step.veto and step.outcome == "applied":
            yield ["--veto", step.veto], {"veto": [*options.veto, step.veto]}
        if finding.culprit_kind in ("kernel", "backend"):
            for host in (each.name for each in HOSTS if each.name not in finding.culprits):
                place = {glob.escape(op.name): host for op in finding.ops}
                words = [word for name in place for word in ("--place", f"{name}={host}")]
                yield words, {"place": {**(options.place or {}), **place}}
        if not as_assignment(step) and not (as_merge(step) and finding.culprit_kind == "backend"):
            known = {*self.trace.header.rules, *(each.name for each in self.pipeline.passes)}
            for name in dict.fromkeys([*finding.culprits, str(finding.pass_name)]):
                if name in known:
                    yield ["--disable", name], {"disable": [*options.disable, name]}

    def reduce(self, finding: Finding, baseline: ReferenceRun) -> None:
        from graphscope.verification.reduction import reduce_case

        reduce_case(self, finding, ReproCase.from_run(baseline, as_loaded=self.as_loaded))

    def reproduces(self, finding: Finding, case: ReproCase) -> Difference | None:
        """Return the case's difference if it has the finding's symptom and culprit, else None."""
        pipeline = plan(self._options_for(case))
        with warnings.catch_warnings(action="ignore", category=GraphscopeWarning):
            suspect = OwnCompilerSuspect(case.graph, pipeline, self._timeout)
        difference = case.baseline.judge(suspect.load(case.baseline.reference))
        if difference is None or difference.symptom != finding.difference.symptom:
            return None
        suspect._locate(again := Finding(difference), case.baseline)
        return difference if again.culprits == finding.culprits else None

    def _options_for(self, case: ReproCase) -> Options:
        """Return the compile options that still apply to a reduced case.

        The input and output options are applied already, and it lacks most of the ops that --place
        and --island may name.
        """
        options, names = self.pipeline.options, [op.name for op in case.graph.ops()]

        present = partial(names_matching, names=names)

        place = {key: each for key, each in (options.place or {}).items() if present(key)}
        islands = {key: each for key, each in (options.islands or {}).items() if present(key)}
        kept = {
            k: getattr(options, k) for k in ("backends", "disable", "support", "fusion", "rewrites")
        }
        return Options(plugins=self.pipeline.plugins, place=place, islands=islands, **kept)

    def repro_source(self, case: ReproCase) -> tuple[str, Sequence[str]]:
        """Return the source of the test's `load`, and the plugin and profile files it needs."""
        options = replace(self._options_for(case), plugins=self.pipeline.options.plugins)
        specs = (*options.backends, *options.plugins, *(options.place or {}).values())
        files = [os.fspath(s) for s in specs if isinstance(s, str | Path) and Path(s).is_file()]
        folders = {Path(file).resolve().parent for file in files if file.endswith(".py")}
        imported = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
        helpers = (file for file in imported if file and Path(file).parent in folders)
        files += [file for file in helpers if Path(file).name != "__init__.py"]
        keywords = {name: value for name, value in options.summary().items() if value}
        source = f"""
def load(path):
    import graphscope

    with contextlib.chdir(HERE):  # where the plugins and profiles are
        return graphscope.compile(graphscope.load(path), **{keywords!r}).run
"""
        return source, files


def _difference_from_failure(step: Step) -> Difference:
    """Describe a failed step as a difference.

    A rewrite that changes a type is stopped before it can give a result, so its symptom is read
    from the step's reason.
    """
    text, symptom = step.reason.text if step.reason else "it failed", "error"
    if step.reason and step.reason.code == HANG:
        symptom = "hang"
    elif types := _TYPE_CHANGE.match(text):
        symptom = "shape" if types[1] == types[2] else "dtype"
    return Difference(cast(Symptom, symptom), text)
