"""A rough depth and row for each op, so that a view can find those near one without a sort."""

from __future__ import annotations

from collections.abc import Iterable

from graphscope.ir.graph import Graph
from graphscope.ir.order import topological_sort
from graphscope.ir.records import INPUT, Op, created_ops, removed_ops
from graphscope.ir.steps import Step


class OpLocations:
    """The approximate depth and lane-view row of every op that a trace has had.

    An op that a step makes takes the place of those that the step removed.
    """

    def __init__(self, first: Graph) -> None:
        self.depths: dict[int, int] = {}  # by longest path; ops that only prepare weights have none
        self.deepest = 0
        self.rows: dict[int, int] = {}  # in the order of the lane view
        self.by_row: list[list[int]] = []
        self._writers: dict[int | None, int] = {}
        for op in first.all_nodes():
            self._place(op, len(self.by_row), 0)

    def add(self, step: Step) -> None:
        """Give a depth and a row to each op that a step created."""
        new = {op.id: op for op in created_ops(step.changes)}
        removed = [op.id for op in removed_ops(step.changes)]
        self._writers |= {value: op.id for op in new.values() for value in op.outputs if value}
        edges = {key: [s for s in self._producers(op) if s in new] for key, op in new.items()}
        depth = min((self.depths[key] for key in removed if key in self.depths), default=0)
        for op in (new[key] for key in topological_sort(edges, int)) if new else ():
            near = [*removed, *self._producers(op)] or step.about
            self._place(op, max((self.rows.get(key, 0) for key in near), default=0), depth)

    def _producers(self, op: Op) -> Iterable[int]:
        """The ids of the ops that produce an op's operands."""
        return (self._writers[value] for value in op.inputs if value in self._writers)

    def _place(self, op: Op, row: int, least_depth: int) -> None:
        """Put an op in a row, and at a depth below its producers and at least `least_depth`."""
        above = [self.depths[key] + 1 for key in self._producers(op) if key in self.depths]
        if above or op.bodies or (op.is_a(INPUT) and "default" not in op.attrs):
            self.depths[op.id] = max([least_depth, *above])
            self.deepest = max(self.deepest, self.depths[op.id])
        if row == len(self.by_row):
            self.by_row.append([])
        self.rows[op.id] = row
        self.by_row[row].append(op.id)
        for value in op.outputs:
            if value is not None:
                self._writers[value] = op.id
