"""Building a trace from snapshots, and from any decisions that an external compiler reports."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from graphscope.base.errors import InvariantError
from graphscope.compare.comparison import changed_io, changed_opsets
from graphscope.compare.matching import match
from graphscope.compare.patcher import GraphPatcher
from graphscope.compare.regions import Region, regions_of, whole_region
from graphscope.compiler.partial import FinishedPass
from graphscope.external.decision_steps import DecisionApplier
from graphscope.external.events import DecisionEvent
from graphscope.ir.graph import Graph
from graphscope.ir.islands import IslandModel
from graphscope.ir.names import Namer
from graphscope.ir.records import Change
from graphscope.ir.steps import Refusal, Step
from graphscope.ops.inference.whole_graph import infer_graph
from graphscope.trace.model import Trace
from graphscope.trace.sections import TraceHeader

NO_MATCH = "no-match"  # the code of a step in which a pass tried some ops and left them
_Rewrite = tuple[tuple[int, ...], tuple[Change, ...]]  # a step's `about` and `changes`


class TraceBuilder:
    """Builds `trace` a pass at a time. Ids are the first graph's, and then new ones.

    `next_id` is the first of those, for a graph that our own passes have typed and will edit.
    """

    def __init__(self, first: Graph, header: TraceHeader | None = None, next_id: int = 0) -> None:
        self._graph = first.copy() if next_id else with_types(first)
        self.trace = Trace(self._graph, header or TraceHeader({}, {}, {}))
        self._ids = itertools.count(next_id or first.store.first_free_id())
        self._pass_names = Namer()
        self._applier: DecisionApplier | None = None  # of the graph since the last snapshot

    def add_snapshot(
        self,
        name: str,
        snapshot: Graph | None,
        doc: str = "",
        misses: Sequence[tuple[str, str]] = (),
        *,
        keep: bool = False,
    ) -> bool:
        """Add a pass with a step for each region where `snapshot` differs from the graph so far.

        Each of `misses` is an op's name and a reason, and becomes a refused step. Returns whether
        any region differs. A pass with no step is recorded only with `keep`.
        """
        rewrites = self._rewrite_to(with_types(snapshot)) if snapshot else []
        if rewrites or misses or keep:
            self._begin_pass(name, doc)
        for about, changes in rewrites:
            self.trace.add_step(Step(len(self.trace.steps) + 1, name, "applied", about, changes))
        ops = self._graph.ops() if misses else []
        named = {self._graph.value(op.outputs[0]).name: op for op in ops if op.outputs[0]}
        named |= {op.name: op for op in ops}
        for op_name, text in misses:
            about = (named[op_name].id,) if op_name in named else ()
            refusal = Refusal(NO_MATCH, text)
            self.trace.add_step(
                Step(len(self.trace.steps) + 1, name, "refused", about, (), refusal)
            )
        return bool(rewrites)

    def add_finished(self, finished: FinishedPass) -> None:
        """Add a pass of our own, which has run on a copy of the graph so far."""
        self._begin_pass(finished.graph_pass.name, finished.graph_pass.doc, inferred=False)
        for step in finished.steps:
            for change in step.changes:
                self._graph.store.write(change.table, change.key, change.after)
            self.trace.add_step(replace(step, number=len(self.trace.steps) + 1))

    def add_decisions(self, name: str, events: Iterable[DecisionEvent]) -> None:
        """Add a pass with a step for each decision; raise InvariantError if one does not fit."""
        self._begin_pass(name, "", "partition", inferred=False)
        applier = self._applier = self._applier or DecisionApplier(self._graph, self._ids)
        for event in events:
            if step := applier.apply(event, len(self.trace.steps) + 1):
                self.trace.add_step(step)
        IslandModel(self._graph).in_execution_order()  # once, as at each merge it is quadratic

    def fail(self, name: str, text: str) -> None:
        """End the trace with a pass of one failed step."""
        self._begin_pass(name, "")
        number = len(self.trace.steps) + 1
        self.trace.add_step(Step(number, name, "failed", reason=Refusal("error", text)))
        self.trace.finish(f"{self._graph.source.name}: {name} failed: {text}.")

    def finish(self) -> Trace:
        """Mark the trace as complete, unless it has failed, and return it."""
        if self.trace.status == "unfinished":
            self.trace.finish(None)
        return self.trace

    def _begin_pass(
        self, name: str, doc: str, stage: str = "simplify", inferred: bool = True
    ) -> None:
        """Begin a pass. One that runs again is NAME_2, so that a STEP can name it."""
        self.trace.begin_pass(self._pass_names.unique(name), stage, doc, None, inferred)

    def _rewrite_to(self, new: Graph) -> list[_Rewrite]:
        """Edit the graph until it equals `new`: a region at a time, or failing that all at once."""
        matching = match(self._graph, new)
        matching.unpair_fused_ops()
        regions, whole = regions_of(matching), [whole_region(matching)]
        patcher = GraphPatcher(matching, self._ids)
        is_new_opset = bool(changed_opsets(self._graph, new))  # every op must move to it at once
        if not (regions or is_new_opset or changed_io(matching) or patcher.has_new_islands()):
            return []
        try:
            return self._patch(patcher, regions if regions and not is_new_opset else whole)
        except InvariantError:  # as when one region alone makes a cycle
            return self._patch(GraphPatcher(matching, self._ids), whole)

    def _patch(self, patcher: GraphPatcher, regions: Sequence[Region]) -> list[_Rewrite]:
        """Apply each region as one rewrite, and make the result the graph so far."""
        rewrites = []
        for region in regions:
            about = patcher.apply(region)
            if region is regions[-1]:
                patcher.apply_remainder()
            rewrites.append((about, patcher.take_changes()))
        self._graph, self._applier = patcher.graph, None
        return rewrites


def with_types(graph: Graph) -> Graph:
    """A copy of the graph with its values' types inferred, which snapshots seldom state."""
    typed = graph.copy()
    if graph.opset():
        for key, type_ in infer_graph(graph).types.items():
            if type_.dtype is not None:
                typed.store.write("value", key, graph.value(key).with_type(*type_))
    return typed


def trace_differences(a: Graph, b: Graph, name: str) -> Trace:
    """Make a trace with one pass, named after `b`, whose steps turn `a` into it."""
    builder = TraceBuilder(a)
    builder.add_snapshot(name, b, f"Each step is one place where {name} differs.", keep=True)
    return builder.finish()
