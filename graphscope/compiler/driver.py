"""The one driver. The debugger is an observer of it, and has no other way in."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from graphscope.backends import BackendSpec
from graphscope.compiler.pipeline import Options, Pipeline, plan
from graphscope.compiler.program import Program
from graphscope.ir.errors import CompileError, InvariantError
from graphscope.ir.graph import Graph, require_graph
from graphscope.ir.invariants import check_acyclic
from graphscope.ir.islands import IslandModel
from graphscope.ir.steps import Step
from graphscope.plugin import Plugin
from graphscope.rewrite.editor import Editor, describe_error
from graphscope.rewrite.passes import GraphPass


class Observer:
    """Is told what happens, and returns nothing. A graph is valid only during the call."""

    def start(self, graph: Graph, pipeline: Pipeline) -> None: ...

    def begin_pass(self, graph_pass: GraphPass) -> None: ...

    def step(self, step: Step) -> None: ...

    def end_pass(self, graph: Graph) -> None: ...

    def done(self, error: str | None) -> None: ...


def compile(
    graph: Graph,
    *,
    backends: Sequence[BackendSpec] = (),
    plugins: Sequence[Plugin] = (),
    disable: Sequence[str] = (),
    fusion: str = "onepass",
    freeze: bool = False,
) -> Program:
    """Simplify `graph`, give each op a backend, and group the ops into islands.

    `backends` are names, profile files or Backends in priority order; onnxruntime and then numpy
    take what is left. `graph` itself is not changed.
    """
    require_graph(graph, "compile")
    options = Options(
        backends=backends, plugins=plugins, disable=disable, fusion=fusion, freeze=freeze
    )
    return drive(graph, plan(options))


def drive(graph: Graph, pipeline: Pipeline, observers: Sequence[Observer] = ()) -> Program:
    run = _Run(graph._copy(), observers)
    for observer in observers:
        observer.start(run.graph, pipeline)
    try:
        for each in pipeline.passes:
            run.run_pass(each)
    except CompileError as error:
        for observer in observers:
            observer.done(str(error))
        raise
    for observer in observers:
        observer.done(None)
    return Program(run.graph, pipeline.backends)


class _ObserverFailure(BaseException):
    """Carries an observer's error (a full disk, say) through the pass, which is not at fault."""


class _Run:
    def __init__(self, graph: Graph, observers: Sequence[Observer]) -> None:
        self.graph, self.observers = graph, observers
        self.editor = Editor(graph, self.on_step)
        self.budget = self.steps = 0
        self.recent: deque[str] = deque(maxlen=20)

    def on_step(self, step: Step) -> None:
        try:
            for observer in self.observers:
                observer.step(step)
        except Exception as error:
            raise _ObserverFailure from error
        self.steps += 1
        self.recent.append(step.name)
        if self.steps > self.budget and step.outcome != "failed":
            names = ", ".join(sorted(set(self.recent)))
            raise InvariantError(f"it was still going after {self.budget:,} steps, lately: {names}")

    def run_pass(self, each: GraphPass) -> None:
        for observer in self.observers:
            observer.begin_pass(each)
        size = sum(1 + len(op.inputs) for op in self.graph._tables["op"].values())
        self.steps, self.budget = 0, 1000 + 10 * size
        try:
            failure = self.attempt(each)
        except _ObserverFailure as carrier:
            assert carrier.__cause__ is not None
            raise carrier.__cause__ from None
        for observer in self.observers:
            observer.end_pass(self.graph)
        if failure is not None:
            where = f"{self.graph._source.name}: pass {each.name}"
            raise CompileError(f"{where} failed: {describe_error(failure)}.") from failure

    def attempt(self, each: GraphPass) -> Exception | None:
        try:
            each.function(self.editor)
            check_acyclic(self.graph)
            if self.steps and self.graph._tables["island"]:
                IslandModel(self.graph).in_execution_order()
        except Exception as error:
            self.editor._fail(each.name, (), error)
            return error
        return None
