"""Another compiler as the suspect: found by turning its passes off, and by cutting the model."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.external.compiler_process import Tool, ToolFailed
from graphscope.external.tracing import trace_tool
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Step
from graphscope.numerics.tolerance import Difference
from graphscope.trace.lineage.history import provenance_of
from graphscope.trace.model import Trace
from graphscope.trace.query import op_counts
from graphscope.verify.case import Case
from graphscope.verify.finding import Finding, probable_intent
from graphscope.verify.reference import Expectation
from graphscope.verify.search import first_bad, smallest

_MAX_FAULTS = 8  # that a workaround is sought for


class TheirCompiler:
    def __init__(self, tool: Tool, graph: Graph, model: Path, *, as_loaded: bool) -> None:
        self.tool, self.graph, self.model, self.as_loaded = tool, graph, model, as_loaded
        self.sources = graph.source.files
        self._guilty_alone: list[str] = []  # what to disable so that only the culprits run
        self._last_straw: list[str] = []

    @property
    def title(self) -> str:
        return f"{self.tool.name} {self.tool.version}"

    def check(
        self,
        expectation: Expectation,
        off: Collection[str] = (),
        model: Path | None = None,
        only: str | None = None,
    ) -> Difference | None:
        def run() -> dict[str, Any]:
            graph = expectation.graph
            unread = {op.name for op in graph.inputs() if not graph.is_used(op.outputs[0])}
            spared = () if self.tool.compiler.keeps_types else unread  # it forgets them
            feeds = {name: data for name, data in expectation.feeds.items() if name not in spared}
            names, path = list(expectation.outputs), str(model or self.model)
            results: dict[str, Any] = self.tool.ask("run", path, feeds, names, list(off))
            return results if self.tool.compiler.keeps_types else _retyped(results, expectation)

        return expectation.judge(run, only)

    def blame(self, finding: Finding, expectation: Expectation) -> None:
        tool = self.tool
        finding.culprits, finding.role = [tool.name], "kernel"
        everything = list(self._switches)
        bare = self.check(expectation, everything) if everything else finding.difference
        if bare and bare.symptom == "error" and not tool.compiler.has_kernels:
            text = f"ONNX Runtime does not run it as it is, so {tool.name} cannot be judged"
            raise GraphscopeError(f"{self.graph.source.name}: {text} ({bare.text}).")
        if not finding.difference.is_like(bare):
            passes, rules = self._smallest_set(expectation, finding.difference, [])
            whole_passes = [name for name in passes if not (rules and self._switches[name])]
            finding.culprits = [*rules, *reversed(whole_passes)]
            finding.role, finding.pass_name = "rule" if rules else "pass", passes[-1]
            self._guilty_alone = self._all_but(passes, rules)
            self._last_straw = [self._straw(passes, rules)]
            finding.workaround = self._workaround(expectation, finding.difference)
        self._name_the_instance(finding, expectation)
        finding.intended = probable_intent(finding.difference, finding.ops)

    @cached_property
    def _switches(self) -> dict[str, list[str]]:
        try:
            found: dict[str, list[str]] = self.tool.ask("switches", str(self.model))
        except ToolFailed:  # it dies on this model, but can still say what it has
            found = self.tool.ask("switches", None)
        return found

    def _all_but(self, passes: Collection[str], rules: Collection[str] | None = None) -> list[str]:
        others = [name for name in self._switches if name not in passes]
        inside = () if rules is None else (r for name in passes for r in self._switches[name])
        return [*others, *(rule for rule in inside if rule not in (rules or ()))]

    def _straw(self, passes: Sequence[str], rules: Sequence[str]) -> str:
        """The one that acts last."""
        return rules[-1] if rules and self._switches[passes[-1]] else passes[-1]

    def _smallest_set(
        self, expectation: Expectation, symptom: Difference, off: Sequence[str]
    ) -> tuple[list[str], list[str]]:
        """Passes, and rules of those, that fail by themselves. Disabling one at a time would not
        do: a second pass may repeat the first one's mistake, or two may be needed together."""

        def fails(passes: Collection[str], rules: Collection[str] | None = None) -> bool:
            disabled = [*off, *self._all_but(passes, rules)]
            return symptom.is_like(self.check(expectation, disabled, only=symptom.output))

        names = [name for name in self._switches if name not in off]
        last = first_bad(range(len(names)), lambda n: fails(names[: n + 1]))
        passes = [*smallest(names[:last], lambda some: fails([*some, names[last]])), names[last]]
        rules = dict.fromkeys(r for name in passes for r in self._switches[name] if r not in off)
        return passes, smallest(list(rules), lambda some: fails(passes, some))

    def _workaround(self, expectation: Expectation, sought: Difference) -> list[str]:
        off = list(self._last_straw)
        while (difference := self.check(expectation, off)) and sought.is_outdone_by(difference):
            hopeless = difference.is_like(self.check(expectation, list(self._switches)))
            if hopeless or len(off) == _MAX_FAULTS:
                return []
            off.append(self._straw(*self._smallest_set(expectation, difference, off)))
        return off

    def _name_the_instance(self, finding: Finding, expectation: Expectation) -> None:
        """A pass may fire a dozen times and be right all but once: in what cutting leaves."""
        try:
            self._cut(finding, expectation)
        except GraphscopeError:
            return
        if finding.role == "kernel" and len(finding.ops) > 1:  # each op is right alone
            finding.role = "compiler"
        if finding.pass_name is not None:
            steps = self._steps_on(finding.ops)
            finding.step = next((s for s in steps if s.name == finding.pass_name), None)
        elif finding.role == "compiler" and not self._switches:
            if step := next(filter(_shrinks, self._steps_on(finding.ops)), None):
                finding.step, finding.pass_name, finding.role = step, step.name, "suspect"
                finding.culprits = [step.name]
                assert finding.smallest is not None
                if not self._is_fused_by(step.name, finding.smallest):  # it has another fault
                    finding.smallest = None
                    self._cut(finding, expectation)

    def _cut(self, finding: Finding, expectation: Expectation) -> None:
        self.reduce(finding, expectation)
        assert finding.smallest is not None
        names = {name for node in finding.smallest.nodes for name in (node.name, *node.output)}
        # Our reader inlines functions, and names their ops after the call.
        calls = tuple(f"{name}/" for name in names if name and finding.smallest.model.functions)
        ops = self.graph.ops(ROOT)
        finding.ops = [op for op in ops if names & self._names_of(op) or op.name.startswith(calls)]

    def _names_of(self, op: Op) -> set[str]:
        """Some compilers call an op after its result."""
        return {op.name, *(self.graph.value(v).name for v in op.outputs if v is not None)}

    @cached_property
    def trace(self) -> Trace:
        return trace_tool(self.tool, self.graph, self.model)

    def _steps_on(self, ops: Sequence[Op]) -> Iterator[Step]:
        trace = self.trace
        inner = (each for op in ops for _, body in op.bodies for each in self.graph.all_nodes(body))
        names = {name for op in (*ops, *inner) if op.computes for name in self._names_of(op)}
        provenance = provenance_of(trace, len(trace.steps))
        for step in trace.steps:
            subjects = (trace.known_ops[key] for key in step.about)
            sources = (each for op in subjects for each in provenance.ancestry(op))
            if step.outcome == "failed" or any(op.name in names for op in sources):
                yield step

    def _is_fused_by(self, name: str, case: Case) -> bool:
        steps = trace_tool(self.tool, case.graph, self._file_of(case)).steps
        return any(step.name == name for step in filter(_shrinks, steps))

    def reduce(self, finding: Finding, expectation: Expectation) -> None:
        from graphscope.verify.reduction import reduce_with

        if finding.smallest is None:
            reduce_with(self, finding, Case.of(expectation, as_loaded=self.as_loaded))

    def shows(self, finding: Finding, case: Case) -> Difference | None:
        model, wanted = self._file_of(case), finding.difference

        def with_off(names: Collection[str]) -> Difference | None:
            return self.check(case.expectation, names, model)

        if not wanted.is_like(difference := with_off(())):
            return None
        if finding.role == "suspect":
            return difference if self._is_fused_by(finding.culprits[0], case) else None
        if not self._last_straw:  # it fails with every pass off, or has none to turn off
            same = not self._switches or wanted.is_like(with_off(self._switches))
            return difference if same else None
        cured = [*self._guilty_alone, *self._last_straw]
        same = wanted.is_like(with_off(self._guilty_alone)) and not wanted.is_like(with_off(cured))
        return difference if same else None

    def _file_of(self, case: Case) -> Path:
        return self.tool.case_file(case.model.SerializeToString())

    def repro(self, case: Case) -> tuple[str, Sequence[str]]:
        return self.tool.compiler.repro, ()


def _shrinks(step: Step) -> bool:
    removed, added = op_counts([step])
    return removed > added


def _retyped(results: dict[str, Any], expectation: Expectation) -> dict[str, Any]:
    """OpenCV has only float matrices, and gives shape (4,) as (4, 1)."""
    for name, data in results.items():
        expected = np.asarray(expectation.outputs[name])
        fits = np.squeeze(data).shape == np.squeeze(expected).shape
        results[name] = (data.reshape(expected.shape) if fits else data).astype(expected.dtype)
    return results
