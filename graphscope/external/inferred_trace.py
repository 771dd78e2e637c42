"""A trace from snapshots: each pass is the difference between two, with a step for each region."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from graphscope.base.errors import InvariantError
from graphscope.compare.comparison import changed_ends, changed_opsets
from graphscope.compare.matching import match
from graphscope.compare.patcher import Replay
from graphscope.compare.regions import Region, regions_of, whole_region
from graphscope.ir.graph import Graph
from graphscope.ir.names import Namer
from graphscope.ir.records import Change
from graphscope.ir.steps import Refusal, Step
from graphscope.ops.inference.whole_graph import infer_graph
from graphscope.trace.model import Trace
from graphscope.trace.sections import Header


class InferredTrace:
    """Grows `trace` by a pass for each snapshot. Ids are the first graph's, and then new ones."""

    def __init__(self, first: Graph, header: Header) -> None:
        self._graph = with_types(first)
        self.trace = Trace(self._graph, header)
        self._ids = itertools.count(first.store.first_free_id())
        self._names = Namer()

    def add(self, name: str, snapshot: Graph | None, doc: str = "", *, keep: bool = False) -> bool:
        """True if it changed anything. If not, the pass is recorded only with `keep`."""
        steps = self._steps_to(with_types(snapshot)) if snapshot else []
        if steps or keep:
            self._begin(name, doc)
        for about, changes in steps:
            self.trace.add_step(Step(len(self.trace.steps) + 1, name, "applied", about, changes))
        return bool(steps)

    def fail(self, name: str, text: str) -> None:
        self._begin(name, "")
        number = len(self.trace.steps) + 1
        self.trace.add_step(Step(number, name, "failed", reason=Refusal("error", text)))
        self.trace.finish(f"{self._graph.source.name}: {name} failed: {text}.")

    def finish(self) -> Trace:
        if self.trace.status == "unfinished":
            self.trace.finish(None)
        return self.trace

    def _begin(self, name: str, doc: str) -> None:
        """A pass that runs again is NAME_2, so that a STEP can name it."""
        self.trace.begin_pass(self._names.unique(name), "simplify", doc, None, inferred=True)

    def _steps_to(self, new: Graph) -> list[tuple[tuple[int, ...], tuple[Change, ...]]]:
        matching = match(self._graph, new)
        matching.join_fusions()
        regions, whole = regions_of(matching), [whole_region(matching)]
        replay = Replay(matching, self._ids)
        is_new_opset = bool(changed_opsets(self._graph, new))  # every op must move to it at once
        if not (regions or is_new_opset or changed_ends(matching) or replay.has_new_islands()):
            return []
        try:
            return self._play(replay, regions if regions and not is_new_opset else whole)
        except InvariantError:  # as when one region alone makes a cycle
            return self._play(Replay(matching, self._ids), whole)

    def _play(
        self, replay: Replay, regions: Sequence[Region]
    ) -> list[tuple[tuple[int, ...], tuple[Change, ...]]]:
        steps = []
        for region in regions:
            about = replay.apply(region)
            if region is regions[-1]:
                replay.catch_up()
            steps.append((about, replay.take_changes()))
        self._graph = replay.graph
        return steps


def with_types(graph: Graph) -> Graph:
    """Snapshots seldom state the types of their values."""
    typed = graph.copy()
    if graph.opset():
        for key, type_ in infer_graph(graph).types.items():
            if type_.dtype is not None:
                typed.store.write("value", key, graph.value(key).with_type(*type_))
    return typed
