"""The one driver. The debugger is an observer of it, and has no other way in."""

from __future__ import annotations

import difflib
import gc
import math
import warnings
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from graphscope.backends import BackendSpec
from graphscope.compiler.option_checks import check_options
from graphscope.compiler.options import ENDS, Options, PerInput, Shapes
from graphscope.compiler.pipeline import Pipeline, plan
from graphscope.compiler.plugin_files import PluginSpec
from graphscope.compiler.program import Program
from graphscope.compiler.watchdog import Watchdog, stall_limit
from graphscope.ir.errors import (
    CompileError,
    GraphscopeWarning,
    InvariantError,
    OptionError,
    ShapeError,
)
from graphscope.ir.facts import Affinity
from graphscope.ir.graph import Graph, require_graph
from graphscope.ir.invariants import check_acyclic
from graphscope.ir.islands import IslandModel
from graphscope.ir.records import ROOT
from graphscope.ir.steps import Step
from graphscope.ir.types import Shape
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.failures import FAILURES, describe_error, describe_plugin_error
from graphscope.rewrite.passes import GraphPass
from graphscope.rewrite.provenance import Provenance
from graphscope.rewrite.vetoes import Vetoes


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
    run = _Run(graph._copy(), observers)
    vetoes = run.editor._vetoes = Vetoes(pipeline.options.veto)
    if provenance is None:
        check_options(graph, pipeline.options)
    else:
        run.editor._provenance = provenance
    for observer in observers:
        observer.start(run.graph, pipeline)
    try:
        for each in pipeline.passes:
            if each.backend is None or run.has_ops_on(each.backend):
                run.run_pass(each)
    except (CompileError, OptionError) as error:
        for observer in observers:
            observer.done(str(error))
        raise
    for observer in observers:
        observer.done(None)
    for veto in (veto for veto in vetoes.ids if veto not in vetoes.used):
        near = difflib.get_close_matches(veto, vetoes.seen, n=1, cutoff=0.7)
        hint = f"; did you mean {near[0]}?" if near else ", as no such decision came up."
        text = f"{graph._source.name}: --veto {veto} forbade nothing{hint}"
        warnings.warn(text, GraphscopeWarning, stacklevel=5)
    return run.graph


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
        if step.name == "infer" and step.reason is not None:
            self.invalid.append(step)

    def end_pass(self, graph: Graph) -> None:
        for step in self.invalid:
            op = graph.op(step.about[0])
            if step.reason and op.body == ROOT and any(map(graph.is_used, op.outputs)):
                raise ShapeError(step.reason.text)
        self.invalid.clear()


class _ObserverFailure(BaseException):
    """Carries an observer's error (a full disk, say) through the pass, which is not at fault."""


class _Run:
    def __init__(self, graph: Graph, observers: Sequence[Observer]) -> None:
        self.graph, self.observers = graph, observers
        self.editor = Editor(graph, self.on_step)
        self.watchdog = Watchdog()
        self.steps, self.budget = 0, math.inf
        self.recent: deque[Step] = deque(maxlen=40)

    def has_ops_on(self, backend: str) -> bool:
        facts = (self.graph.fact(op, Affinity) for op in self.graph.ops(ROOT))
        return any(fact and fact.backend == backend for fact in facts)

    def on_step(self, step: Step) -> None:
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
                f"it was still going after {self.budget:,} steps: {self.culprits()}"
            )

    def culprits(self) -> str:
        places = {step.name: step.source for step in self.recent}
        names = [f"{name} ({place})" if place else name for name, place in sorted(places.items())]
        if len(names) == 1:
            return f"{names[0]} keeps firing"
        return f"{', '.join(names[:-1])} and {names[-1]} keep undoing each other"

    def run_pass(self, each: GraphPass) -> None:
        size = sum(1 + len(op.inputs) for op in self.graph._tables["op"].values())
        limit = stall_limit(size) if each.watched else 0
        for observer in self.observers:
            observer.begin_pass(each)
        self.steps, self.budget = 0, 1000 + 10 * size if each.budgeted else math.inf
        self.recent.clear()
        self.editor._source, self.editor._placement.backend = each.source, each.backend
        try:
            failure = self.attempt(each, limit)
        except _ObserverFailure as carrier:
            assert carrier.__cause__ is not None
            raise carrier.__cause__ from None
        for observer in self.observers:
            observer.end_pass(self.graph)
        if isinstance(failure, OptionError):
            raise OptionError(f"{self.graph._source.name}: {failure}") from None
        if failure is not None:
            step = self.recent[-1]
            within = (
                f" in {step.name}" if step.outcome == "failed" and step.name != each.name else ""
            )
            cause = (
                describe_plugin_error(failure, step.source)
                if each.watched
                else describe_error(failure)
            )
            where = f"{self.graph._source.name}: pass {each.name}"
            raise CompileError(f"{where} failed{within}: {cause}.") from failure

    def attempt(self, each: GraphPass, limit: float) -> BaseException | None:
        try:
            with self.watchdog.watching(limit) if limit > 0 else nullcontext():
                each.function(self.editor)
            if self.steps:
                check_acyclic(self.graph)
                if each.watched and self.graph._tables["island"]:
                    IslandModel(self.graph).in_execution_order()
        except FAILURES as error:
            self.editor._fail(each.name, (), error, each.source)
            return error
        return None
