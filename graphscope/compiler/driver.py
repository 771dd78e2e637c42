"""The one driver. The debugger is an observer of it, and has no other way in."""

from __future__ import annotations

import gc
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from graphscope.backends import BackendSpec
from graphscope.base.errors import (
    CompileError,
    GraphscopeWarning,
    OptionError,
    ShapeError,
)
from graphscope.compiler.observer import Observer
from graphscope.compiler.option_checks import check_options
from graphscope.compiler.options import ENDS, Options, PerInput, Shapes
from graphscope.compiler.pass_runner import PassRunner
from graphscope.compiler.pipeline import Pipeline, plan
from graphscope.compiler.plugin_files import PluginSpec
from graphscope.compiler.program import Program
from graphscope.ir.decisions import INFER, is_built_in
from graphscope.ir.graph import Graph, require_graph
from graphscope.ir.records import ROOT
from graphscope.ir.steps import Step
from graphscope.ir.types import Shape
from graphscope.rewrite.provenance import Provenance
from graphscope.rewrite.vetoes import Vetoes


def compile(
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
) -> Program:
    """Simplify `graph`, give each op a backend, and group the ops into islands.

    `backends` are names, profile files or Backends in priority order; onnxruntime and then numpy
    take what is left. `plugins` are Plugins or their files. The other keywords are the command
    line's options. `graph` itself is not changed.
    """
    require_graph(graph, "compile")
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
    return drive(graph, plan(options))


def drive(graph: Graph, pipeline: Pipeline, observers: Sequence[Observer] = ()) -> Program:
    compiled = run_passes(graph, pipeline, observers)
    program = Program(compiled, pipeline.backends, partial(_reshaped, graph, pipeline))
    program._for_bytes = partial(_for_bytes, graph, pipeline)
    program._takes_bytes = pipeline.byte_inputs(compiled)
    return program


def as_asked(graph: Graph, options: Options) -> Graph:
    """The model with its ends as the options change them, and nothing else done. If they change
    nothing, `graph` itself."""
    ends = options.of_the_ends()
    if not any(getattr(ends, name) for name in ENDS):
        return graph
    pipeline = plan(ends)
    preparing = tuple(each for each in pipeline.passes if each.stage == "prepare")
    return run_passes(graph, replace(pipeline, passes=preparing))


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Passes make many records that live on and form no cycles. At its usual pace the garbage
    collector would scan them again and again, which on a large graph takes half the time."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], 200_000))
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_rare_collections()
def run_passes(
    graph: Graph,
    pipeline: Pipeline,
    observers: Sequence[Observer] = (),
    provenance: Provenance | None = None,
) -> Graph:
    """With `provenance`, `graph` has been through earlier passes, which `pipeline` leaves out."""
    runner = PassRunner(graph.copy(), observers)
    vetoes = runner.editor.vetoes = Vetoes(pipeline.options.veto)
    if provenance is None:
        check_options(graph, pipeline.options)
    else:
        runner.editor.provenance = provenance
    for observer in observers:
        observer.start(runner.graph, pipeline)
    try:
        for each in pipeline.passes:
            if each.backend is None or runner.has_ops_on(each.backend):
                runner.run(each)
    except (CompileError, OptionError) as error:
        for observer in observers:
            observer.done(str(error))
        raise
    for observer in observers:
        observer.done(None)
    for complaint in vetoes.complaints():
        warnings.warn(f"{graph.source.name}: {complaint}", GraphscopeWarning, stacklevel=5)
    return runner.graph


def _reshaped(graph: Graph, pipeline: Pipeline, shapes: Mapping[str, Shape]) -> Program:
    """From the source again, since any rewrite may have relied on the old sizes."""
    with warnings.catch_warnings(action="ignore", category=GraphscopeWarning):  # said already
        return drive(graph, pipeline.with_shapes(shapes), [_ShapeCheck()])


def _for_bytes(graph: Graph, pipeline: Pipeline, names: Sequence[str]) -> Program:
    with warnings.catch_warnings(action="ignore", category=GraphscopeWarning):
        return drive(graph, pipeline.with_bytes(names))


class _ShapeCheck(Observer):
    """Objects to an op that inference finds invalid, unless it may never run."""

    def __init__(self) -> None:
        self.invalid: list[Step] = []

    def step(self, step: Step) -> None:
        if is_built_in(step, INFER) and step.reason is not None:
            self.invalid.append(step)

    def end_pass(self, graph: Graph) -> None:
        for step in self.invalid:
            op = graph.op(step.about[0])
            if step.reason and op.body == ROOT and any(map(graph.is_used, op.outputs)):
                raise ShapeError(step.reason.text)
        self.invalid.clear()
