"""An external compiler as the suspect of `verify --with`."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from graphscope.base.errors import GraphscopeError
from graphscope.external.adapters.base import OptimiserAdapter, Settings
from graphscope.external.compiler_process import CompilerProcess, ExternalCompilerFailed
from graphscope.external.tracing import trace_process
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Step
from graphscope.numerics.tolerance import Difference
from graphscope.request.sources import load
from graphscope.trace.model import Trace
from graphscope.trace.query import count_removed_and_added
from graphscope.verification.case import ReproCase
from graphscope.verification.false_shapes import (
    blame_false_shapes,
    find_false_shapes,
)
from graphscope.verification.finding import Finding, Suspect, reason_if_intended, source_ops
from graphscope.verification.reference import ModelRun, Reference, ReferenceRun
from graphscope.verification.suspects.model_file import (
    UNSUPPORTED_BY_RUNTIME,
    LazyRun,
    blame_runtime,
    load_model_file,
)
from graphscope.verification.suspects.switches import Culprits, SwitchSearch

LOCATING_SECONDS = 45  # for cutting the model down before the verdict; --reduce goes on after it
_LEAST_PATIENCE = 5  # seconds, after which a trial is taken to hang as the whole model did
_PATIENCE_FACTOR = 30  # times as long as a run that did not hang


class ExternalCompilerSuspect(Suspect):
    """Finds an external compiler's fault by disabling its passes and by cutting the model down."""

    def __init__(
        self, process: CompilerProcess, graph: Graph, model: Path, *, as_loaded: bool
    ) -> None:
        self.process, self.graph, self.model, self.as_loaded = process, graph, model, as_loaded
        self.sources, self.has_kernels = graph.source.files, process.adapter.has_kernels
        self._culprits: Culprits | None = None
        self.title = f"{process.name} {process.version}"

    def load(
        self,
        reference: Reference,
        off: Collection[str] = (),
        model: Path | None = None,
        extra: Settings | None = None,
    ) -> ModelRun:
        """Compile the model or another file, without the switches in `off`, with more settings."""

        def compile() -> ModelRun:
            arguments = str(model or self.model), list(off), dict(extra or {})
            if isinstance(self.process.adapter, OptimiserAdapter):
                return load_model_file(self.process, self._optimised(*arguments), reference)
            self.process.call("load", *arguments)
            return partial(self.process.run, reference.graph)

        return LazyRun(compile)

    def _optimised(self, model: str, off: Sequence[str], extra: Settings) -> Path:
        """Have an optimiser write its result, over the last one, and return the file."""
        (path := self.process.folder / "optimised.onnx").unlink(missing_ok=True)
        self.process.call("write_optimised", model, off, extra, str(path))
        return path

    def _check(
        self,
        baseline: ReferenceRun,
        off: Collection[str] = (),
        only: str | None = None,
        model: Path | None = None,
    ) -> Difference | None:
        """Judge one output or all, of the model or another file, without the switches in `off`."""
        return baseline.judge(self.load(baseline.reference, off, model), only)

    def blame(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Find what is at fault, the workarounds, and the ops that come out wrong."""
        process, sought = self.process, finding.difference
        is_optimiser = isinstance(process.adapter, OptimiserAdapter)
        finding.culprits, finding.culprit_kind = (
            [process.name],
            "tool" if is_optimiser else "kernel",
        )
        if sought.symptom == "hang":
            self._lose_patience(sought, baseline)
        elif self._blame_declarations(finding, baseline):
            return
        unoptimised = self._check(baseline, self._switches) if self._switches else sought
        if unoptimised and not self.has_kernels and UNSUPPORTED_BY_RUNTIME.search(unoptimised.text):
            text = f"ONNX Runtime does not run it as it is, so {process.name} cannot be judged"
            raise GraphscopeError(f"{self.graph.source.name}: {text} ({unoptimised.text}).")
        if not sought.recurs_in(unoptimised):
            search = SwitchSearch(self._switches, partial(self._check, baseline))
            culprits = self._culprits = search.find_culprits(sought)
            finding.culprits, finding.pass_name = culprits.names, culprits.pass_name
            finding.culprit_kind = "rule" if culprits.has_rules else "pass"
            finding.workaround = search.find_workaround(culprits)
        self._find_cure(finding, baseline)
        self._locate_ops(finding, baseline)
        if is_optimiser and sought.symptom in ("values", "shape", "error"):
            with suppress(GraphscopeError, ExternalCompilerFailed):
                made = load(self._optimised(str(self.model), (), {}))
                blame_runtime(finding, baseline, made, f"what {process.name} makes")
        small = finding.smallest_case
        local = small and finding.culprit_kind != "kernel" and self.reproduces(finding, small)
        finding.intended = reason_if_intended(self.graph, local or sought, finding.ops)

    def _lose_patience(self, hang: Difference, baseline: ReferenceRun) -> None:
        """Shorten the time limit for the search, in which many trials will hang as well."""
        seconds = baseline.reference.longest_run
        if hang.pass_name:
            started = time.monotonic()
            if self._check(baseline, [hang.pass_name]) is None:
                seconds = (time.monotonic() - started) / 6  # it has run all the other passes
        patience = max(_LEAST_PATIENCE, round(_PATIENCE_FACTOR * seconds))
        self.process.timeout = min(self.process.timeout, patience)

    def _blame_declarations(self, finding: Finding, baseline: ReferenceRun) -> bool:
        """If the compiler is right on the model without its false declared shapes, blame those."""

        def is_right(model: bytes) -> bool:
            return self._check(baseline, model=self.process.write_case_file(model)) is None

        with suppress(GraphscopeError):
            model = ReproCase.from_run(baseline, as_loaded=self.as_loaded).model
            ops = baseline.reference.ops
            return blame_false_shapes(finding, model, ops, baseline.feeds, is_right)
        return False

    @cached_property
    def _switches(self) -> dict[str, list[str]]:
        """The passes that can be disabled, each with those of its rules that can."""
        try:
            found: dict[str, list[str]] = self.process.call("switches", str(self.model))
        except ExternalCompilerFailed as failure:  # it dies on this model, but can say what it has
            found = self.process.call("switches", None)
            if found and failure.pass_name:
                found.setdefault(failure.pass_name, [])
        return found

    def _find_cure(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Try the compiler's known curing settings, and spell the workarounds as its own Python."""
        adapter = self.process.adapter
        for cure in adapter.cures(finding.culprits):
            is_new = not cure.items() <= adapter.options.items()
            if is_new and baseline.judge(self.load(baseline.reference, extra=cure)) is None:
                finding.curing_options = cure
                break
        ways = [((), finding.curing_options), (finding.workaround, {})]
        finding.workarounds_in_python = [
            self.process.call("python_for", list(off), dict(cure))
            for off, cure in ways
            if off or cure
        ]

    def _locate_ops(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Set the finding's ops and step, by cutting the model down to where the fault is.

        A pass may fire a dozen times and be right all but once.
        """
        try:
            self._reduce_to_ops(finding, baseline)
        except GraphscopeError:
            return
        if finding.culprit_kind == "kernel":
            if finding.difference.symptom in ("crash", "hang") and self._blame_last_pass(finding):
                return
            if finding.difference.symptom == "error" and self.has_kernels:  # as on reading the op
                finding.culprit_kind = "tool"
            elif sum(not op.bodies for op in finding.ops) > 1:  # each op is right alone
                finding.culprit_kind = "compiler"
        if finding.pass_name is not None:
            steps = self._steps_on(finding.ops)
            finding.step = next((s for s in steps if s.name == finding.pass_name), None)
            if finding.is_reduced_partly and finding.step is not None:
                rewritten = {op.name for op in source_ops(self.trace, finding.step)}
                finding.ops = [op for op in finding.ops if op.name in rewritten] or finding.ops
        elif finding.culprit_kind == "compiler" and not self._switches:
            if step := next(filter(_removes_ops, self._steps_on(finding.ops)), None):
                finding.step, finding.pass_name, finding.culprit_kind = step, step.name, "guess"
                finding.culprits = [step.name]
                assert finding.smallest_case is not None
                if not self._is_fused_by(step.name, finding.smallest_case):  # it has another fault
                    finding.smallest_case = None
                    self._reduce_to_ops(finding, baseline)

    def _blame_last_pass(self, finding: Finding) -> bool:
        """If a compiler with no switches dies while it compiles, name the pass that it was in."""
        with suppress(GraphscopeError):
            if not self._switches and self.trace.error and (step := self.trace.steps[-1]).reason:
                finding.step, finding.pass_name, finding.cause = step, step.name, step.reason.text
                finding.culprit_kind = "tool"
                return True
        return False

    def _reduce_to_ops(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Reduce the model, and set the finding's ops to the source ops that remain."""
        if finding.smallest_case is None:
            # Without a pass to blame the ops decide the culprit, and each trial of a hang is slow.
            may_stop = self._culprits is not None and finding.difference.symptom != "hang"
            self._reduce(finding, baseline, LOCATING_SECONDS if may_stop else math.inf)
        case = finding.smallest_case
        assert case is not None
        names = {name for node in case.nodes for name in (node.name, *node.output)}
        # Our reader inlines functions, and names their ops after the call.
        calls = tuple(f"{name}/" for name in names if name and case.model.functions)
        ops = self.graph.ops(ROOT)
        outer = [op for op in ops if names & self._names_of(op) or op.name.startswith(calls)]
        names = {name for node in case.inner_nodes for name in (node.name, *node.output)}
        nested = (each for op in outer for each in self.graph.nested_nodes(op) if each.computes)
        finding.ops = [*(op for op in nested if names & self._names_of(op)), *outer]

    def _names_of(self, op: Op) -> set[str]:
        """Return an op's name and its outputs' names, as some compilers name it after those."""
        return {op.name, *(self.graph.value(v).name for v in op.outputs if v is not None)}

    @cached_property
    def trace(self) -> Trace:
        return trace_process(self.process, self.graph, self.model)

    def _steps_on(self, ops: Sequence[Op]) -> Iterator[Step]:
        """Yield the steps that failed, or that touch `ops` or ops derived from them."""
        trace = self.trace
        inner = (each for op in ops for each in self.graph.nested_nodes(op))
        names = {name for op in (*ops, *inner) if op.computes for name in self._names_of(op)}
        provenance = trace.lineage.provenance
        for step in trace.steps:
            subjects = (trace.known_ops[key] for key in step.about)
            sources = (each for op in subjects for each in provenance.ancestry(op))
            if step.outcome == "failed" or any(op.name in names for op in sources):
                yield step

    def _is_fused_by(self, name: str, case: ReproCase) -> bool:
        """Tell whether a step of the pass `name` lowers the number of ops in the case."""
        steps = trace_process(self.process, case.graph, self._write_case(case)).steps
        return any(step.name == name for step in filter(_removes_ops, steps))

    def reduce(self, finding: Finding, baseline: ReferenceRun) -> None:
        if finding.smallest_case is None or finding.is_reduced_partly:
            self._reduce(finding, baseline, math.inf)

    def _reduce(self, finding: Finding, baseline: ReferenceRun, seconds: float) -> None:
        """Reduce the finding's case further, or else the whole model, for at most `seconds`."""
        from graphscope.verification.reduction import reduce_case

        case = finding.smallest_case or ReproCase.from_run(baseline, as_loaded=self.as_loaded)
        reduce_case(self, finding, case, seconds)

    def likely_ops(self, finding: Finding) -> Iterator[Sequence[Op]]:
        """Yield what each step of the culprit's pass rewrote."""
        with suppress(GraphscopeError):
            for step in self.trace.steps if finding.pass_name else ():
                if step.name == finding.pass_name and step.outcome == "applied":
                    yield source_ops(self.trace, step)

    def reproduces(self, finding: Finding, case: ReproCase) -> Difference | None:
        """Return the case's difference if the same passes give it the same symptom, else None."""
        model, wanted = self._write_case(case), finding.difference

        def fails_without(names: Collection[str]) -> bool:
            return wanted.has_same_symptom(self._check(case.baseline, names, model=model))

        if not wanted.has_same_symptom(difference := self._check(case.baseline, model=model)):
            return None
        if finding.culprit_kind == "guess":
            same = self._is_fused_by(finding.culprits[0], case)
        elif finding.culprit_kind == "declaration":
            same = bool(find_false_shapes(case.model, case.baseline.reference.ops, case.feeds))
        elif self._culprits:
            others = self._culprits.others
            same = fails_without(others) and not fails_without([*others, self._culprits.trigger])
        else:  # it fails with every pass off, or has none to turn off
            same = not self._switches or fails_without(self._switches)
        return difference if same else None

    def _write_case(self, case: ReproCase) -> Path:
        """Write the case's model to a file for the compiler, and return its path."""
        return self.process.write_case_file(case.model.SerializeToString())

    def repro_source(self, case: ReproCase) -> tuple[str, Sequence[str]]:
        return self.process.adapter.repro(), ()


def _removes_ops(step: Step) -> bool:
    """Tell whether a step removes more ops than it adds."""
    removed, added = count_removed_and_added([step])
    return removed > added
