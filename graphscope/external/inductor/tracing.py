"""Builds the trace of one of a script's graphs from its events."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from graphscope.base.errors import GraphscopeWarning
from graphscope.external.inductor.events import (
    Decomposed,
    Emitted,
    Fusion,
    GraphBegan,
    GraphEnded,
    GraphEvent,
    Lowered,
    Node,
    PassBegan,
    Rewritten,
    Scheduled,
    Vetoed,
)
from graphscope.external.inductor.fx_editor import FxEditor
from graphscope.external.inductor.kernel_steps import KernelSteps
from graphscope.external.inductor.rewrite_steps import decomposition_steps, regions, rewrite_step
from graphscope.external.inductor.script import INDUCTOR, Script, ScriptRun
from graphscope.external.inductor.summary import ScriptSummary
from graphscope.ir.graph import Source
from graphscope.ir.names import Namer, short_kind
from graphscope.ir.records import CONSTANT, INPUT
from graphscope.ir.steps import CodeLocation, Refusal, Step
from graphscope.text.spans import join_first
from graphscope.trace.model import Trace
from graphscope.trace.sections import TraceHeader

_PASSES = {  # the stage and the description of those that are not Inductor's FX passes
    "decompose": ("trace", "Trace each of Dynamo's ops into ATen ops, applying decompositions."),
    "lower": ("schedule", "Inline each op into its readers, until its result has to be stored."),
    "fuse": ("schedule", "Merge loop nests that share data."),
    "codegen": ("schedule", "Write the loop nests between two library calls as one function."),
    "partition": ("joint", "Split the backward graph off, and choose what to save for it."),
    "other": ("", "Changes that Inductor makes outside any named pass."),
}


class GraphTracer:
    """Builds `trace`. `steps_of_event` gives the steps of each of the graph's events, by place."""

    def __init__(
        self, run: ScriptRun, graph: str | None = None, *, all_passes: bool = False
    ) -> None:
        name = graph or run.script.graph or next(iter(run.graphs))
        self._events, self._all_passes = run.graphs[name], all_passes
        self._editor = FxEditor(Source(Path(run.script.path).name))
        self._inputs = self._add_first_graph()
        stores = [
            store for each in self._events if isinstance(each, Lowered) for store in each.stores
        ]
        options = {
            "compiler": INDUCTOR,
            "compiler_version": run.torch_version,
            "veto": list(run.script.vetoes),
            "script": ScriptSummary.of_run(run, name).to_data(),
        }
        backends = dict.fromkeys(sorted({store.backend for store in stores}))
        self.trace = Trace(self._editor.graph, TraceHeader(options, backends, {}))
        self._names, self._pass = Namer(), PassBegan(name, "", "", None, None)
        self._is_open = False  # whether `_pass` has begun in the trace
        self._kernels: KernelSteps | None = None
        self.steps_of_event = [self._add(n, event) for n, event in enumerate(self._events)]
        if self.trace.status == "unfinished" and run.problem:
            self._fail(f"the script {run.problem}")

    def _add_first_graph(self) -> list[str]:
        """Add the first graph's nodes, and return the names of its inputs."""
        first, inputs = self._events[0], list[str]()
        nodes = first.nodes if isinstance(first, GraphBegan) else []
        traced = [
            node for each in self._events if isinstance(each, Decomposed) for node in each.nodes
        ]
        written = {node.operands[0][0] for node in traced if short_kind(node.kind) == "copy_"}
        changing = {node.traced_from for node in traced if node.name in written}
        for node in nodes:
            if node.kind in (INPUT, CONSTANT) and node.label:
                # A buffer that the graph writes is drawn with its wires.
                node = node._replace(kind=INPUT) if str(len(inputs)) in changing else node
                inputs.append(node.name)
            self._editor.put(node)
        self._editor.take_changes()
        return inputs

    def _add(self, place: int, event: GraphEvent) -> list[Step]:
        """Add an event's steps to the trace, and return them."""
        editor, kernels = self._editor, self._kernels
        match event:
            case Decomposed():
                return self._add_steps(
                    decomposition_steps(editor, event, self._inputs), "decompose"
                )
            case PassBegan():
                self._pass, self._is_open = event, False
                if self._all_passes:
                    self._open_pass(place)
            case Rewritten():
                self._open_pass(place)
                return self._add_steps(self._rewrite(event))
            case Vetoed():
                self._open_pass(place)
                refusal, name = (
                    Refusal("vetoed", f"--veto {event.veto} forbids it"),
                    event.veto.partition(":")[2],
                )
                return self._add_steps(
                    [
                        Step(
                            0,
                            name,
                            "refused",
                            editor.ids_of(event.nodes),
                            (),
                            refusal,
                            veto=event.veto,
                        )
                    ]
                )
            case Lowered():
                order = [
                    name
                    for each in self._events
                    if isinstance(each, Scheduled)
                    for name in each.stores
                ]
                self._kernels = KernelSteps(editor, event.stores, order)
                return self._add_steps(self._kernels.lower(), "lower")
            case Fusion() if kernels:
                return self._add_steps(filter(None, [kernels.fuse(event)]), "fuse")
            case Emitted() if kernels:
                return self._add_steps(filter(None, [kernels.emit(event)]), "codegen")
            case GraphEnded():
                self._fail(event.error) if event.error else self.trace.finish(None)
        return []

    def _rewrite(self, event: Rewritten) -> Iterable[Step]:
        """One step for a pattern, or one for each region that a pass changed."""
        began = self._pass
        parts: Sequence[tuple[Sequence[Node], Sequence[str]]] = [(event.nodes, event.removed)]
        if began.veto and not event.pattern:
            parts = regions(self._editor, event)
        veto = f"pattern:{event.pattern}" if event.pattern else began.veto
        code = event.code if event.pattern else began.code
        for nodes, removed in parts:
            step = rewrite_step(self._editor, event.pattern or began.name, nodes, removed)
            yield replace(step, veto=veto, source=code and CodeLocation(*code))

    def _open_pass(self, place: int) -> None:
        """Begin the current pass, if it has not begun. It is inferred unless patterns did it."""
        if not self._is_open:
            began, self._is_open = self._pass, True
            own = takewhile(
                lambda each: not isinstance(each, PassBegan),
                self._events[place + isinstance(self._events[place], PassBegan) :],
            )
            has_patterns = any(
                isinstance(each, Vetoed) or getattr(each, "pattern", "") for each in own
            )
            doc = (
                _PASSES[began.name][1]
                if began.veto is None
                else f"One of Inductor's {began.stage} passes."
            )
            code = began.code and CodeLocation(*began.code)
            self.trace.begin_pass(
                self._names.unique(began.name), began.stage, doc, code, not has_patterns
            )

    def _add_steps(self, steps: Iterable[Step], pass_name: str = "") -> list[Step]:
        """Number steps and add them: to the pass of this name, or else to the current one."""
        trace, first = self.trace, len(self.trace.steps)
        if pass_name and not (trace.passes and trace.passes[-1].name == pass_name):
            trace.begin_pass(self._names.unique(pass_name), *_PASSES[pass_name], None)
            self._is_open = False
        for step in steps:
            trace.add_step(replace(step, number=len(trace.steps) + 1))
        return trace.steps[first:]

    def _fail(self, text: str) -> None:
        """End the trace with a failed step."""
        trace = self.trace
        trace.begin_pass(self._names.unique(INDUCTOR), "", "", None)
        trace.add_step(
            Step(len(trace.steps) + 1, INDUCTOR, "failed", reason=Refusal("error", text))
        )
        trace.finish(f"{trace.source.name}: graph {self._pass.graph} was not compiled: {text}.")


def trace_script(script: Script, *, all_passes: bool = False) -> Trace:
    """Run a script, and return the trace of the graph that is asked for, or else of its first."""
    run = ScriptRun(script).run()
    first, *others = run.graphs
    if others and script.graph is None:
        text = f"this is graph {first}; --graph chooses {join_first(others, 8)}"
        warnings.warn(f"{script.path}: {text}.", GraphscopeWarning, stacklevel=1)
    return GraphTracer(run, all_passes=all_passes).trace
