"""Recording a compilation in memory."""

from __future__ import annotations

import contextlib
import time

from graphscope.base.errors import CompileError
from graphscope.compiler.driver import run_passes
from graphscope.compiler.observer import Observer
from graphscope.compiler.pipeline import Pipeline
from graphscope.ir.graph import Graph
from graphscope.ir.steps import Step
from graphscope.rewrite.passes import GraphPass
from graphscope.trace.model import Trace
from graphscope.trace.sections import TraceHeader


def record_pipeline(graph: Graph, pipeline: Pipeline) -> Trace:
    """Compile a graph and return its trace. A failure is recorded in it, and not raised."""
    recorder = Recorder()
    with contextlib.suppress(CompileError):
        run_passes(graph, pipeline, [recorder])
    return recorder.trace


class Recorder(Observer):
    """An observer that builds `trace` in memory as the compiler runs, and times each pass."""

    trace: Trace
    _began: float

    def start(self, graph: Graph, pipeline: Pipeline) -> None:
        self.trace = Trace(graph, TraceHeader.of(pipeline))

    def begin_pass(self, graph_pass: GraphPass) -> None:
        self.trace.begin_pass(graph_pass.name, graph_pass.stage, graph_pass.doc, graph_pass.source)
        self._began = time.perf_counter()

    def step(self, step: Step) -> None:
        self.trace.add_step(step)

    def end_pass(self, graph: Graph) -> None:
        self.trace.passes[-1].seconds = time.perf_counter() - self._began

    def done(self, error: str | None) -> None:
        self.trace.finish(error)
