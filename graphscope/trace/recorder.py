"""Recording a compilation in memory."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping, Sequence

from graphscope.backends import BackendSpec
from graphscope.compiler.driver import Observer, run_passes
from graphscope.compiler.options import Options, PerInput, Shapes
from graphscope.compiler.pipeline import Pipeline, plan
from graphscope.compiler.plugin_files import PluginSpec
from graphscope.ir.errors import CompileError
from graphscope.ir.graph import Graph, require_graph
from graphscope.ir.steps import Step
from graphscope.rewrite.passes import GraphPass
from graphscope.trace.model import Header, Trace


def record(
    graph: Graph,
    *,
    backends: Sequence[BackendSpec] = (),
    plugins: Sequence[PluginSpec] = (),
    disable: Sequence[str] = (),
    veto: Sequence[str] = (),
    support: Sequence[str] = (),
    outputs: Sequence[str] = (),
    place: Mapping[str, str] | None = None,
    islands: Mapping[str, str] | None = None,
    shapes: Shapes | None = None,
    mean: PerInput | None = None,
    scale: PerInput | None = None,
    fusion: str = "onepass",
    freeze: bool = False,
) -> Trace:
    """The same compilation as `compile`, observed. A pass that fails does not raise here: the
    trace ends at the failed step, with `status == "failed"`."""
    require_graph(graph, "record")
    options = Options(
        backends=backends,
        plugins=plugins,
        disable=disable,
        veto=veto,
        support=support,
        outputs=outputs,
        place=place,
        islands=islands,
        shapes=shapes,
        mean=mean,
        scale=scale,
        fusion=fusion,
        freeze=freeze,
    )
    return record_pipeline(graph, plan(options))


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
