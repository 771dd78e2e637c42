"""The Editor, through which a pass changes a graph in recorded steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from graphscope.base.errors import InvariantError
from graphscope.ir.facts import fact_fields, to_plain_data
from graphscope.ir.graph import Graph
from graphscope.ir.invariants import check_changes, check_same_type, validate_type
from graphscope.ir.islands import IslandModel
from graphscope.ir.records import NO_ATTRS, Op, Value
from graphscope.ir.steps import CodeLocation, Outcome, Refusal, Step
from graphscope.ir.types import Shape
from graphscope.ops.inference.whole_graph import InferredTypes
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.failures import FAILURES, failure_reason
from graphscope.rewrite.mutator import Mutator, OpenStep
from graphscope.rewrite.placement import Placement
from graphscope.rewrite.provenance import Provenance, subjects_of, with_inherited_metadata
from graphscope.rewrite.vetoes import Vetoes, veto_id


class Editor:
    """Edits a graph for a pass, and reports each step to the compiler.

    Read through `graph`; write inside `with editor.step(...)`.
    """

    def __init__(self, graph: Graph, emit: Callable[[Step], None]) -> None:
        self.graph = graph
        # These are for graphscope's own passes, and are not promised to plugins.
        self.mutator = Mutator(graph)
        self.placement = Placement(self.mutator)
        self.provenance = Provenance(graph.store.ops.values())
        self.vetoes = Vetoes()
        self.pass_source: CodeLocation | None = None
        self.last_applied: Step | None = None
        self.inferred: InferredTypes | None = None  # the types of the graph as it stands
        self.reported_misses: set[tuple[str, int]] = set()  # by the step's name and the op
        self._emit = emit
        self._steps = 0
        self._failure: BaseException | None = None

    def ops(self) -> Iterator[Op]:
        """Yield the ops in order, each in its current state, skipping those removed meanwhile.

        A backend's pass is given only that backend's ops.
        """
        for op in self.graph.ops():
            if op in self.graph and self.placement.may_edit(op):
                yield self.graph.op(op.id)

    @contextmanager
    def step(self, name: str, /, *about: Op | int, **details: Any) -> Iterator[None]:
        """Open a step: one recorded decision about some ops.

        If the block raises, its writes are undone.
        """
        if self.mutator.open_step is not None:
            raise InvariantError(f"step {name!r} was opened inside another step")
        ids = tuple([subject.id if isinstance(subject, Op) else subject for subject in about])
        if not isinstance(name, str) or {*map(type, ids)} - {int}:
            raise InvariantError('a step takes a name and then ops, as in ed.step("drop", op)')
        stored = to_plain_data(details) if details else NO_ATTRS
        step = self.mutator.open_step = OpenStep(self.mutator.next_id, self.pass_source, stored)
        try:
            yield
            if step.refusal is None and not step.cancelled:
                self._commit(name, ids, step)
        except BaseException as error:
            self.mutator.undo(step)
            self.mutator.open_step = None
            self.placement.forget_islands()
            if isinstance(error, FAILURES):
                self.record_failure(name, ids, error, step.source)
            raise
        self.mutator.open_step = None
        if step.refusal is not None or step.cancelled:
            self.mutator.undo(step)
        if not step.cancelled:
            changes = tuple([c for c in step.changes.values() if c.before is not c.after])
            outcome: Outcome = "applied" if step.refusal is None else "refused"
            notes = step.refusal, step.details, step.source, step.veto, tuple(step.replaced)
            self._publish(Step(self._steps + 1, name, outcome, ids, changes, *notes))

    def refuse(self, reason: Refusal) -> None:
        """Mark the open step as refused. Whatever it wrote is undone when it closes."""
        if not isinstance(reason, Refusal):
            raise TypeError(f"refuse takes a Refusal, not {type(reason).__name__}")
        self.mutator.step.refusal = reason

    def builder(self, near: Op) -> Builder:
        """Return a Builder that creates ops in the body and at the position of `near`."""
        return Builder(self.mutator, near)

    def replace(self, old: int | Value | None, new: int | Value | None) -> None:
        """Make the readers of `old` read `new`, except for ops that this step made."""
        check_same_type(self.graph, self.graph.value(old), self.graph.value(new))
        self.mutator.replace_uses(old, new)

    def remove(self, op: Op) -> None:
        """Remove an op with its bodies, and any constant or capture that only it read."""
        self.mutator.remove(op)

    def merge(self, a: Op, b: Op) -> None:
        """Merge the islands of two ops.

        The step is refused if their backends differ, and fails if the islands would form a cycle.
        """
        model = IslandModel(self.graph)
        if a.id not in model.island_of or b.id not in model.island_of:
            raise InvariantError("only ops that have a backend, outside bodies, can be merged")
        large, small = sorted(
            (model.island_of[a.id], model.island_of[b.id]), key=lambda i: -len(i.ops)
        )
        if not large.same_affinity(small):
            text = f"{a.name} and {b.name} are on different backends, or in different user islands"
            self.refuse(Refusal("different-backends", text))
        elif large is small:
            self.cancel_step()
        else:
            self.placement.merge((large.id, small.id), large.number)
            IslandModel(self.graph).in_execution_order()

    def set_type(self, value: int | Value, dtype: str | None, shape: Shape | None) -> None:
        """Set a value's dtype and shape.

        A dtype is numpy's name for it. A dimension is a number, a name, or None if unknown.
        """
        self.mutator.set_type(value, *validate_type(dtype, shape))

    def set_fact(self, op: Op, fact: Any) -> None:
        """Attach a frozen dataclass to an op; `graph.fact(op, type(fact))` reads it back."""
        self.mutator.set_fact_fields(op, type(fact).__name__, fact_fields(fact))

    # The rest is for graphscope's own packages. It is not promised.

    def record_refusal(self, name: str, reason: Refusal, /, *about: Op, **details: Any) -> None:
        """Record a refused step that attempts no edit."""
        with self.step(name, *about, **details):
            self.refuse(reason)

    def cancel_step(self) -> None:
        """Undo the open step when it closes, and leave no record: there was no decision."""
        self.mutator.step.cancelled = True

    def _commit(self, name: str, about: tuple[int, ...], step: OpenStep) -> None:
        """Check a step's op edits, then refuse it if vetoed, or else place the ops that it made.

        A veto that forbids several steps is recorded only the first time.
        """
        edits = [change for change in step.changes.values() if change.table == "op"]
        if not edits:
            return
        check_changes(self.graph, edits)
        old = {change.key: change.before for change in edits}
        named = (old.get(key) or self.graph.store.ops.get(key) for key in about)
        subjects = subjects_of((op for op in named if isinstance(op, Op)), edits)
        if subjects and step.can_be_vetoed:
            step.veto = veto_id(name, subjects, self.provenance)
        if step.veto is not None and step.veto in self.vetoes.ids:
            step.cancelled = step.veto in self.vetoes.used
            step.refusal = self.vetoes.refusal(step.veto)
        else:
            self.provenance.note(subjects, edits)
            self.placement.place_new_ops(step)
            for op in with_inherited_metadata(edits, step.near):
                self.mutator.put(op)

    def record_failure(
        self, name: str, about: tuple[int, ...], error: BaseException, source: CodeLocation | None
    ) -> None:
        """Record an exception as a failed step, unless it has been recorded already."""
        if error is not self._failure:
            self._failure = error
            reason = failure_reason(error)
            self._publish(Step(self._steps + 1, name, "failed", about, (), reason, source=source))

    def _publish(self, step: Step) -> None:
        """Hand a finished step to the compiler, and remember it if it was applied."""
        self._steps = step.number
        if step.outcome == "applied":
            self.last_applied, self.inferred = step, None
            if step.veto and self.vetoes.ids:
                self.vetoes.seen.append(step.veto)
        self._emit(step)
