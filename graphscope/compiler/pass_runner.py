"""The PassRunner, which supervises each pass of a compilation."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext

from graphscope.base.errors import CompileError, InvariantError, OptionError
from graphscope.compiler.observer import Observer
from graphscope.compiler.watchdog import Watchdog, stall_limit
from graphscope.ir.graph import Graph
from graphscope.ir.invariants import check_acyclic
from graphscope.ir.islands import IslandModel, backend_of
from graphscope.ir.records import ROOT
from graphscope.ir.steps import Step
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.failures import FAILURES, describe_error, describe_plugin_error
from graphscope.rewrite.passes import GraphPass


class _ObserverFailure(BaseException):
    """Carries an observer's error (a full disk, say) through the pass, which is not at fault."""


class PassRunner:
    """Runs passes on a graph, each within a step budget, and passes their steps to observers."""

    def __init__(self, graph: Graph, observers: Sequence[Observer]) -> None:
        self.graph, self.observers = graph, observers
        self.editor = Editor(graph, self._on_step)
        self.watchdog = Watchdog()
        self.steps, self.budget = 0, math.inf
        self.recent: deque[Step] = deque(maxlen=40)

    def has_ops_on(self, backend: str) -> bool:
        """Whether any op is assigned to the backend."""
        return any(backend_of(self.graph, op) == backend for op in self.graph.ops(ROOT))

    def run(self, pass_: GraphPass) -> None:
        """Run one pass. If it fails, raise a CompileError that names it."""
        size = sum(1 + len(op.inputs) for op in self.graph.store.ops.values())
        limit = stall_limit(size) if pass_.runs_plugin_code else 0
        for observer in self.observers:
            observer.begin_pass(pass_)
        self.steps, self.budget = 0, 1000 + 10 * size if pass_.budgeted else math.inf
        self.recent.clear()
        self.editor.pass_source, self.editor.placement.backend = pass_.source, pass_.backend
        try:
            failure = self._run_guarded(pass_, limit)
        except _ObserverFailure as carrier:
            assert carrier.__cause__ is not None
            raise carrier.__cause__ from None
        for observer in self.observers:
            observer.end_pass(self.graph)
        if isinstance(failure, OptionError):
            raise OptionError(f"{self.graph.source.name}: {failure}") from None
        if failure is not None:
            raise CompileError(self._describe_failure(pass_, failure)) from failure

    def _on_step(self, step: Step) -> None:
        """Pass a step to the observers, and raise if the pass is over its step budget."""
        self.watchdog.pause()
        try:
            for observer in self.observers:
                observer.step(step)
        except Exception as error:
            raise _ObserverFailure from error
        self.watchdog.feed()
        self.steps += 1
        self.recent.append(step)
        if self.steps > self.budget and step.outcome != "failed":
            raise InvariantError(
                f"it was still going after {self.budget:,} steps: {self._describe_loop()}"
            )

    def _describe_loop(self) -> str:
        """Name the steps that keep recurring in a pass that does not end."""
        places = {step.name: step.source for step in self.recent}
        names = [f"{name} ({place})" if place else name for name, place in sorted(places.items())]
        if len(names) == 1:
            return f"{names[0]} keeps firing"
        return f"{', '.join(names[:-1])} and {names[-1]} keep undoing each other"

    def _run_guarded(self, pass_: GraphPass, limit: float) -> BaseException | None:
        """Run a pass under the watchdog and check the graph; record and return any failure."""
        try:
            with self.watchdog.watching(limit) if limit > 0 else nullcontext():
                pass_.function(self.editor)
            if self.steps:
                check_acyclic(self.graph)
                if pass_.runs_plugin_code and self.graph.store.islands:
                    IslandModel(self.graph).in_execution_order()
        except FAILURES as error:
            self.editor.record_failure(pass_.name, (), error, pass_.source)
            return error
        return None

    def _describe_failure(self, pass_: GraphPass, error: BaseException) -> str:
        """Write the error message for a failed pass."""
        step = self.recent[-1]
        within = f" in {step.name}" if step.outcome == "failed" and step.name != pass_.name else ""
        why = (
            describe_plugin_error(error, step.source)
            if pass_.runs_plugin_code
            else describe_error(error)
        )
        return f"{self.graph.source.name}: pass {pass_.name} failed{within}: {why}."
