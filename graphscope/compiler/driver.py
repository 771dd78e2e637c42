"""`compile`, and the driver that runs a pipeline's passes and notifies observers."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from graphscope.backends import BackendSpec
from graphscope.base.errors import CompileError, GraphscopeWarning, OptionError, ShapeError
from graphscope.base.garbage import fewer_collections
from graphscope.base.progress import report_progress
from graphscope.compiler.builds import BuildCache
from graphscope.compiler.observer import Observer
from graphscope.compiler.option_checks import check_options
from graphscope.compiler.options import IO_OPTIONS, Options, PerInput, Shapes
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
    rewrites: Sequence[str] = (),
) -> Program:
    """Simplify `graph`, give each op a backend, and group the ops into islands.

    `backends` are names, profile files or Backends in priority order; onnxruntime and then numpy
    take what is left. `plugins` are Plugins or their files. The other keywords are the command
    line's options. `graph` itself is not changed.
    """
    keywords = dict(locals())  # the parameters, which are fields of Options
    require_graph(keywords.pop("graph"), "compile")
    return compile_pipeline(graph, plan(Options(**keywords)))


def compile_pipeline(
    graph: Graph,
    pipeline: Pipeline,
    observers: Sequence[Observer] = (),
    builds: BuildCache | None = None,
) -> Program:
    """Run a pipeline's passes on a copy of `graph`, and make a Program of the result.

    `builds` is given for a reshaped variant, which shares that cache and is not reshaped again.
    """
    compiled = run_passes(graph, pipeline, observers)
    return Program(
        compiled,
        pipeline.backends,
        reshape=None if builds else partial(_compile_reshaped, graph, pipeline),
        uint8_inputs=pipeline.uint8_inputs(compiled),
        compile_for_uint8=partial(_compile_for_uint8, graph, pipeline),
        builds=builds,
    )


def apply_io_options(graph: Graph, options: Options) -> Graph:
    """Apply only the options that change a model's inputs and outputs, and infer shapes.

    If none of those options is set, `graph` itself is returned.
    """
    if not any(getattr(options, name) for name in IO_OPTIONS):
        return graph
    pipeline = plan(options.io_options())
    preparing = tuple(each for each in pipeline.passes if each.stage == "prepare")
    return run_passes(graph, replace(pipeline, passes=preparing))


@fewer_collections()
def run_passes(
    graph: Graph,
    pipeline: Pipeline,
    observers: Sequence[Observer] = (),
    provenance: Provenance | None = None,
) -> Graph:
    """Run a pipeline's passes on a copy of `graph`, notifying the observers, and return the copy.

    With `provenance`, `graph` has been through earlier passes, which `pipeline` leaves out.
    """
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
                report_progress(each.name)
                runner.run(each)
    except (CompileError, OptionError) as error:
        for observer in observers:
            observer.done(str(error))
        raise
    for observer in observers:
        observer.done(None)
    for text in vetoes.unused_warnings():
        warnings.warn(f"{graph.source.name}: {text}", GraphscopeWarning, stacklevel=5)
    return runner.graph


def _compile_reshaped(
    graph: Graph, pipeline: Pipeline, shapes: Mapping[str, Shape], builds: BuildCache
) -> Program:
    """Compile the source model again for other input shapes.

    It starts from the source, since any rewrite may have relied on the old sizes.
    """
    with warnings.catch_warnings(action="ignore", category=GraphscopeWarning):  # shown once already
        return compile_pipeline(graph, pipeline.with_shapes(shapes), [_ShapeCheck()], builds)


def _compile_for_uint8(graph: Graph, pipeline: Pipeline, names: Sequence[str]) -> Program:
    """Compile the source model again, to take uint8 for the named inputs."""
    with warnings.catch_warnings(action="ignore", category=GraphscopeWarning):
        return compile_pipeline(graph, pipeline.with_uint8(names))


class _ShapeCheck(Observer):
    """Raises ShapeError if shape inference finds an op invalid, unless that op may never run."""

    def __init__(self) -> None:
        self.invalid: list[Step] = []

    def step(self, step: Step) -> None:
        """Remember a step in which shape inference refused an op."""
        if is_built_in(step, INFER) and step.reason is not None:
            self.invalid.append(step)

    def end_pass(self, graph: Graph) -> None:
        """Raise if a refused op is outside any body and has a result that is used."""
        for step in self.invalid:
            op = graph.op(step.about[0])
            if step.reason and op.body == ROOT and any(map(graph.is_used, op.outputs)):
                raise ShapeError(step.reason.text)
        self.invalid.clear()
