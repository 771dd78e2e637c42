"""The family tree of every op in a trace, which grows by a step at a time.

The rule is the editor's, by which veto ids are named: the ops that a step creates *replace* those
of its subjects that it removed. If it removed none, they are only *inserted* beside its subjects,
which count as their ancestors in `Lineage.provenance`, but live on as themselves.

A replaced op lives on in the computing ops that replace it, and a removed duplicate in its twin.
Any other removed op has no successor.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from graphscope.ir.decisions import DUPLICATE, is_built_in
from graphscope.ir.records import Op, created_ops, removed_ops
from graphscope.ir.steps import Step
from graphscope.rewrite.provenance import Provenance, subjects_of


class Handover(NamedTuple):
    """The step that created or removed an op, and the ops that it replaced or was replaced by."""

    step: int
    ops: tuple[Op, ...]


class Lineage:
    """Each op's predecessors and successors, by op id. No query scans the trace.

    One thread may add steps while another asks about earlier ones, since entries are only added.
    """

    def __init__(self, first_ops: Iterable[Op]) -> None:
        self.ops = {op.id: op for op in first_ops}  # each op as it first appeared
        self.creations: dict[int, Handover] = {}
        self.removals: dict[int, Handover] = {}
        self.provenance = Provenance(self.ops.values())  # gives ancestors and source ops

    def add(self, step: Step) -> None:
        """Record the ops that the next step creates and removes."""
        if not (edits := [change for change in step.changes if change.table == "op"]):
            return
        created, removed = created_ops(edits), {op.id for op in removed_ops(edits)}
        # Only ops that stood before the step count, so that no trace file can hold a cycle of kin.
        live = (key for key in step.about if key in self.ops and key not in self.removals)
        subjects = subjects_of((self.ops[key] for key in live), edits)
        self.provenance.note(subjects, edits)

        replaced = {op.id: op for op in subjects if op.id in removed}
        creation = Handover(step.number, tuple(replaced.values()))
        for op in created:
            self.ops[op.id], self.creations[op.id] = op, creation
        successors = tuple(op for op in created if op.computes)
        if not successors and is_built_in(step, DUPLICATE):
            successors = tuple(op for op in subjects if op.id not in removed)
        for key in removed:
            self.removals[key] = Handover(step.number, successors if key in replaced else ())

    def lifetime(self, op: int) -> tuple[int, int | None]:
        """The numbers of the steps that created an op (or 0) and removed it (or None)."""
        creation, removal = self.creations.get(op), self.removals.get(op)
        return creation.step if creation else 0, removal.step if removal else None

    def follow(self, op: int, position: int) -> int | None:
        """The op that stands for this one after `position` steps, if any does.

        That is the op itself, what it has become by then, or what it will be made from.
        """
        line = self.main_line(op, forwards=position >= self.lifetime(op)[0])
        for _, key in chain([(0, op)], line):
            created, removed = self.lifetime(key)
            if created <= position and (removed is None or position < removed):
                return key
        return None

    def main_line(self, op: int, *, forwards: bool) -> Iterator[tuple[int, int]]:
        """Yield (step number, op id) for an op's closest successor or predecessor, and so on.

        Of several, the closest is its namesake, then one of its kind, then the last in the graph.
        """
        handovers = self.removals if forwards else self.creations
        while (handover := handovers.get(op)) and handover.ops:
            op = _most_similar(self.ops[op], handover.ops).id
            yield handover.step, op

    def heirs(self, op: int) -> dict[int, int]:
        """The ids of an op and of all that took its place, each with the step at which it did."""
        since, queue = {op: 0}, [op]
        for key in queue:
            step, successors = self.removals.get(key, (0, ()))
            fresh = {each.id: step for each in successors if each.id not in since}
            since |= fresh
            queue += fresh
        return since

    def replaced_sources(self, op: int) -> Iterator[Op]:
        """Yield the ops of the first graph that an op is or replaces, in the order of the subjects.

        An op inherits what the model says of these, such as their layers. An inserted op has none.
        """
        seen, stack = set(), [self.ops[op]]
        while stack:
            if (each := stack.pop()).id not in seen:
                seen.add(each.id)
                if each.id in self.creations:
                    stack += reversed(self.creations[each.id].ops)
                else:
                    yield each


def _most_similar(op: Op, candidates: Iterable[Op]) -> Op:
    return max(candidates, key=lambda c: (c.name == op.name, c.kind == op.kind, c.rank, c.id))
