"""What is to be shown: a graph, and what has just happened to it."""

from __future__ import annotations

from functools import cached_property

from graphscope.ir.decisions import as_merge, cycle_path
from graphscope.ir.graph import Graph
from graphscope.ir.island_paths import Hop, Link, hops_along
from graphscope.ir.islands import IslandModel, LiveIsland
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Step
from graphscope.ir.types import Type
from graphscope.modules.module_map import ModuleMap, module_map
from graphscope.modules.op_history import op_table
from graphscope.modules.op_table import OpTable
from graphscope.text.palette import backend_hue
from graphscope.trace.diff import GraphDiff
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.model import StepGraph, Trace
from graphscope.trace.sections import TraceHeader

_MAX_IN_FOCUS = 200


class Frame:
    """A graph at one point of a compilation, with the diff and the step that led to it.

    With `before`, the frame shows a diff. With `step`, it shows that one decision.
    """

    def __init__(self, graph: Graph, before: Graph | None = None, step: Step | None = None) -> None:
        self.graph, self.before, self.step = graph, before, step
        self.position = 0
        self._index: TraceIndex | None = None

    @classmethod
    def at(cls, index: TraceIndex, position: int) -> Frame:
        """Make the frame after `position` steps, at a cost that does not grow with the graph."""
        step = index.trace.steps[position - 1] if position else None
        graph, before = index.graph_at(position), index.graph_at(max(0, position - 1))
        frame = cls(graph, before, step)
        frame.diff = GraphDiff(before, graph, step.changes if step else ())
        frame.model = index.islands_at(position)
        return frame.placed_in(index, position)

    def placed_in(self, index: TraceIndex, position: int) -> Frame:
        """Say which position of which trace this is, so that its ops keep their modules."""
        self._index, self.position = index, position
        return self

    def without_diff(self, step: Step | None) -> Frame:
        """Make a frame of the same graph with no diff, which shows only this step's decision."""
        frame = Frame(self.graph, step=step)
        frame.model = self.model
        return frame.placed_in(self._index, self.position) if self._index else frame

    @classmethod
    def of_graph(cls, graph: Graph) -> Frame:
        """Make a frame of a graph as it stands, with no diff.

        A merge refused for a cycle changes nothing, so the cycle is all that there is to see at
        that step, and is shown too.
        """
        step = graph.step if isinstance(graph, StepGraph) else None
        return cls(graph, step=step if cycle_path(step) else None)

    @cached_property
    def diff(self) -> GraphDiff:
        """What changed from `before` to `graph`; empty without `before`."""
        return GraphDiff(self.before or self.graph, self.graph, None if self.before else ())

    @cached_property
    def model(self) -> IslandModel:
        """The graph's islands."""
        return IslandModel(self.graph)

    @property
    def index(self) -> TraceIndex:
        """The index of the trace that the graph is from; by default, of one with no steps."""
        self._index = self._index or TraceIndex(Trace(self.graph, TraceHeader({}, {}, {})))
        return self._index

    @property
    def modules(self) -> ModuleMap:
        """The module of each op."""
        return module_map(self.index.trace)

    @property
    def table(self) -> OpTable:
        """The root body's ops, as arrays."""
        return op_table(self.index, self.position)

    def type_of(self, value: int) -> Type:
        """A value's type; before shapes are inferred, the one that it is about to get."""
        if self._index and self.position < self._index.typed_from:
            typed = self._index.graph_at(self._index.typed_from)
            if value in typed.store.values:
                return typed.value(value).type
        return self.graph.value(value).type

    def hue(self, backend: str) -> str:
        """The name of the ink in which a backend is drawn."""
        return backend_hue(backend, self.model.backends.get(backend, 0))

    @cached_property
    def merge_link(self) -> Link | None:
        """The edge along which the step tried to merge two islands; None for any other step."""
        if (merge := as_merge(self.step)) is None:
            return None
        return Link(merge.value, self.graph.op(merge.producer), self.graph.op(merge.consumer))

    @cached_property
    def joined_ops(self) -> list[Op]:
        """After a merge, the ops of the smaller of the two islands."""
        if self.step is None or not self.step.changes or not (merge := as_merge(self.step)):
            return []
        return self.model.ops_under(self.step.about[merge.sizes[0] >= merge.sizes[1]])

    @cached_property
    def values_between_parts(self) -> list[int]:
        """After a merge, the values that used to run between the two islands."""
        if self.merge_link is None:
            return []
        graph, island_of, small = (
            self.graph,
            self.model.island_of,
            {op.id for op in self.joined_ops},
        )

        def is_other_part(op: Op) -> bool:
            return op.id not in small and island_of.get(op.id) is island_of[self.joined_ops[0].id]

        reads = (v for op in self.joined_ops for v in op.inputs if v is not None)
        writes = (v for op in self.joined_ops for v in op.outputs if v is not None)
        inner = [value for value in reads if is_other_part(graph.producer(value))]
        inner += [value for value in writes if any(map(is_other_part, graph.readers(value)))]
        return sorted(set(inner))

    def merged_islands(self) -> list[LiveIsland]:
        """The islands that the diff's merges made, without those that were merged again."""
        return [each for merge in self.diff.merges if (each := self.model.islands.get(merge.id))]

    @cached_property
    def hops(self) -> list[Hop]:
        """After a merge refused for a cycle, the hops from island to island round the cycle."""
        path, islands = cycle_path(self.step), self.model.islands if self.merge_link else {}
        known = all(key in islands for key in path)
        return hops_along(self.model, [islands[key] for key in path] if known else [])

    @cached_property
    def focus(self) -> list[Op]:
        """The ops to bring into view, the most important first. Some may have been removed."""
        if self.merge_link is not None:
            cycle = [op for hop in self.hops for op in (hop.link.target, hop.link.source)]
            return [
                self.merge_link.target,
                self.merge_link.source,
                *reversed(cycle),
                *self.joined_ops,
            ]
        if self.diff.changes_ops:
            ops = [*self.diff.added, *self.diff.removed, *(new for _, new in self.diff.changed)]
            return sorted(ops, key=lambda op: not op.computes)
        about = self.step.about[:_MAX_IN_FOCUS] if self.step else ()
        return [self.graph.op(key) for key in about if key in self.graph]

    @property
    def body(self) -> int:
        """The id of the body in which the step took place."""
        bodies = self.graph.store.bodies
        return next((op.body for op in self.focus if op.body in bodies), ROOT)
