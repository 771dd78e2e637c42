"""An external compiler as the suspect of `verify --with`."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.external.compiler_process import CompilerProcess, ExternalCompilerFailed
from graphscope.external.tracing import trace_process
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Step
from graphscope.numerics.tolerance import Difference
from graphscope.trace.model import Trace
from graphscope.trace.query import count_removed_and_added
from graphscope.verify.bisection import bisect_first_bad, minimise
from graphscope.verify.case import ReproCase
from graphscope.verify.finding import Finding, reason_if_intended
from graphscope.verify.reference import ReferenceRun

_MAX_FAULTS = 8  # how many separate faults a workaround may cover


class ExternalCompilerSuspect:
    """Finds an external compiler's fault by disabling its passes and by cutting the model down."""

    def __init__(
        self, process: CompilerProcess, graph: Graph, model: Path, *, as_loaded: bool
    ) -> None:
        self.process, self.graph, self.model, self.as_loaded = process, graph, model, as_loaded
        self.sources = graph.source.files
        self._all_but_culprits: list[str] = []  # what to disable so that only the culprits run
        self._trigger: list[str] = []  # the culprit that acts last, if any is known

    @property
    def title(self) -> str:
        return f"{self.process.name} {self.process.version}"

    def check(
        self,
        baseline: ReferenceRun,
        off: Collection[str] = (),
        model: Path | None = None,
        only: str | None = None,
    ) -> Difference | None:
        """Run the compiler with the passes and rules in `off` disabled, and judge its outputs.

        `model` is a file to run in place of the whole model; `only` names the one output to judge.
        """

        def run() -> dict[str, Any]:
            graph, keeps_types = baseline.graph, self.process.adapter.keeps_types
            unread = {op.name for op in graph.inputs() if not graph.is_used(op.outputs[0])}
            omitted = () if keeps_types else unread  # it drops them
            feeds = {name: data for name, data in baseline.feeds.items() if name not in omitted}
            names, path = list(baseline.outputs), str(model or self.model)
            results: dict[str, Any] = self.process.call("run", path, feeds, names, list(off))
            return results if keeps_types else _cast_like_reference(results, baseline)

        return baseline.judge(run, only)

    def blame(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Find the passes or rules at fault, a workaround, and the ops that they get wrong."""
        process = self.process
        finding.culprits, finding.culprit_kind = [process.name], "kernel"
        everything = list(self._switches)
        unoptimised = self.check(baseline, everything) if everything else finding.difference
        if unoptimised and unoptimised.symptom == "error" and not process.adapter.has_kernels:
            text = f"ONNX Runtime does not run it as it is, so {process.name} cannot be judged"
            raise GraphscopeError(f"{self.graph.source.name}: {text} ({unoptimised.text}).")
        if not finding.difference.has_same_symptom(unoptimised):
            passes, rules = self._minimal_switches(baseline, finding.difference, [])
            whole_passes = [name for name in passes if not (rules and self._switches[name])]
            finding.culprits = [*rules, *reversed(whole_passes)]
            finding.culprit_kind, finding.pass_name = "rule" if rules else "pass", passes[-1]
            self._all_but_culprits = self._all_but(passes, rules)
            self._trigger = [self._last_switch(passes, rules)]
            finding.workaround = self._find_workaround(baseline, finding.difference)
        self._locate_ops(finding, baseline)
        finding.intended = reason_if_intended(finding.difference, finding.ops)

    @cached_property
    def _switches(self) -> dict[str, list[str]]:
        """The passes that can be disabled, each with those of its rules that can."""
        try:
            found: dict[str, list[str]] = self.process.call("switches", str(self.model))
        except ExternalCompilerFailed:  # it dies on this model, but can still say what it has
            found = self.process.call("switches", None)
        return found

    def _all_but(self, passes: Collection[str], rules: Collection[str] | None = None) -> list[str]:
        """List what to disable so that only `passes` run, and of their rules only `rules`."""
        others = [name for name in self._switches if name not in passes]
        inside = () if rules is None else (r for name in passes for r in self._switches[name])
        return [*others, *(rule for rule in inside if rule not in (rules or ()))]

    def _last_switch(self, passes: Sequence[str], rules: Sequence[str]) -> str:
        """Return the rule, or else the pass, that acts last among these."""
        return rules[-1] if rules and self._switches[passes[-1]] else passes[-1]

    def _minimal_switches(
        self, baseline: ReferenceRun, symptom: Difference, off: Sequence[str]
    ) -> tuple[list[str], list[str]]:
        """Find a minimal set of passes, and of their rules, that alone cause `symptom`.

        Disabling one at a time would not do: a second pass may repeat the first one's mistake, or
        two may be needed together. Those in `off` stay disabled.
        """

        def fails(passes: Collection[str], rules: Collection[str] | None = None) -> bool:
            disabled = [*off, *self._all_but(passes, rules)]
            return symptom.has_same_symptom(self.check(baseline, disabled, only=symptom.output))

        names = [name for name in self._switches if name not in off]
        last = bisect_first_bad(range(len(names)), lambda n: fails(names[: n + 1]))
        passes = [*minimise(names[:last], lambda some: fails([*some, names[last]])), names[last]]
        rules = dict.fromkeys(r for name in passes for r in self._switches[name] if r not in off)
        return passes, minimise(list(rules), lambda some: fails(passes, some))

    def _find_workaround(self, baseline: ReferenceRun, sought: Difference) -> list[str]:
        """Find passes and rules whose disabling makes the outputs right; none if that fails."""
        off = list(self._trigger)
        while (difference := self.check(baseline, off)) and sought.persists_in(difference):
            hopeless = difference.has_same_symptom(self.check(baseline, list(self._switches)))
            if hopeless or len(off) == _MAX_FAULTS:
                return []
            off.append(self._last_switch(*self._minimal_switches(baseline, difference, off)))
        return off

    def _locate_ops(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Set the finding's ops and step, by cutting the model down to where the fault is.

        A pass may fire a dozen times and be right all but once.
        """
        try:
            self._reduce_to_ops(finding, baseline)
        except GraphscopeError:
            return
        if finding.culprit_kind == "kernel" and len(finding.ops) > 1:  # each op is right alone
            finding.culprit_kind = "compiler"
        if finding.pass_name is not None:
            steps = self._steps_on(finding.ops)
            finding.step = next((s for s in steps if s.name == finding.pass_name), None)
        elif finding.culprit_kind == "compiler" and not self._switches:
            if step := next(filter(_removes_ops, self._steps_on(finding.ops)), None):
                finding.step, finding.pass_name, finding.culprit_kind = step, step.name, "guess"
                finding.culprits = [step.name]
                assert finding.smallest_case is not None
                if not self._is_fused_by(step.name, finding.smallest_case):  # it has another fault
                    finding.smallest_case = None
                    self._reduce_to_ops(finding, baseline)

    def _reduce_to_ops(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Reduce the model, and set the finding's ops to the source ops that remain."""
        self.reduce(finding, baseline)
        case = finding.smallest_case
        assert case is not None
        names = {name for node in case.nodes for name in (node.name, *node.output)}
        # Our reader inlines functions, and names their ops after the call.
        calls = tuple(f"{name}/" for name in names if name and case.model.functions)
        ops = self.graph.ops(ROOT)
        finding.ops = [op for op in ops if names & self._names_of(op) or op.name.startswith(calls)]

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
        from graphscope.verify.reduction import reduce_case

        if finding.smallest_case is None:
            reduce_case(self, finding, ReproCase.from_run(baseline, as_loaded=self.as_loaded))

    def reproduces(self, finding: Finding, case: ReproCase) -> Difference | None:
        """Return the case's difference if the same passes give it the same symptom, else None."""
        model, wanted = self._write_case(case), finding.difference

        def fails_without(names: Collection[str]) -> bool:
            return wanted.has_same_symptom(self.check(case.baseline, names, model))

        if not wanted.has_same_symptom(difference := self.check(case.baseline, (), model)):
            return None
        if finding.culprit_kind == "guess":
            same = self._is_fused_by(finding.culprits[0], case)
        elif self._trigger:
            others = self._all_but_culprits
            same = fails_without(others) and not fails_without([*others, *self._trigger])
        else:  # it fails with every pass off, or has none to turn off
            same = not self._switches or fails_without(self._switches)
        return difference if same else None

    def _write_case(self, case: ReproCase) -> Path:
        """Write the case's model to a file for the compiler, and return its path."""
        return self.process.write_case_file(case.model.SerializeToString())

    def repro_source(self, case: ReproCase) -> tuple[str, Sequence[str]]:
        return self.process.adapter.repro, ()


def _removes_ops(step: Step) -> bool:
    """Tell whether a step removes more ops than it adds."""
    removed, added = count_removed_and_added([step])
    return removed > added


def _cast_like_reference(results: dict[str, Any], baseline: ReferenceRun) -> dict[str, Any]:
    """Give results the reference's dtypes, and its shapes if only axes of size 1 differ.

    OpenCV has only float matrices, and gives shape (4,) as (4, 1).
    """
    for name, data in results.items():
        expected = np.asarray(baseline.outputs[name])
        fits = np.squeeze(data).shape == np.squeeze(expected).shape
        results[name] = (data.reshape(expected.shape) if fits else data).astype(expected.dtype)
    return results
