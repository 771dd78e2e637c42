"""Recording a compilation in memory."""

from __future__ import annotations

import contextlib
import time

from graphscope.base.errors import CompileError
from graphscope.compiler.driver import Observer, run_passes
from graphscope.compiler.pipeline import Pipeline
from graphscope.ir.graph import Graph
from graphscope.ir.steps import Step
from graphscope.rewrite.passes import GraphPass
from graphscope.trace.model import Header, Trace


def record_pipeline(graph: Graph, pipeline: Pipeline) -> Trace:
    recorder = Recorder()
    with contextlib.suppress(CompileError):
        run_passes(graph, pipeline, [recorder])
    return recorder.trace


def header_of(pipeline: Pipeline) -> Header:
    return Header(
        pipeline.options.summary(),
        {backend.name: backend.runs_on for backend in pipeline.backends},
        {rule.name: rule.doc for rule in pipeline.rules},
    )


class Recorder(Observer):
    trace: Trace
    _began: float

    def start(self, graph: Graph, pipeline: Pipeline) -> None:
        self.trace = Trace(graph, header_of(pipeline))

    def begin_pass(self, graph_pass: GraphPass) -> None:
        self.trace._begin(graph_pass.name, graph_pass.stage, graph_pass.doc, graph_pass.source)
        self._began = time.perf_counter()

    def step(self, step: Step) -> None:
        self.trace._add(step)

    def end_pass(self, graph: Graph) -> None:
        self.trace.passes[-1].seconds = time.perf_counter() - self._began

    def done(self, error: str | None) -> None:
        self.trace._finish(error)
