"""The only writer of a graph. Every write belongs to a step, and is kept as a change."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from graphscope.base.errors import InvariantError
from graphscope.ir.facts import fact_fields, plain
from graphscope.ir.graph import Graph
from graphscope.ir.invariants import check_changes, check_rewiring, check_same_type, checked_type
from graphscope.ir.islands import IslandModel
from graphscope.ir.names import Namer
from graphscope.ir.records import CONSTANT, INPUT, NO_ATTRS, Change, Island, Key, Op, Record, Value
from graphscope.ir.steps import CodePlace, Outcome, Refusal, Step
from graphscope.ir.types import Shape
from graphscope.ops.inference.whole_graph import Inferred
from graphscope.ops.schema import schema_of
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.failures import FAILURES, failure_reason
from graphscope.rewrite.placement import Placement
from graphscope.rewrite.provenance import Provenance, subjects_of, with_inherited_metadata
from graphscope.rewrite.vetoes import Vetoes, veto_id


@dataclass
class _OpenStep:
    first_id: int  # ids from here on were made in this step
    source: CodePlace | None
    details: Mapping[str, Any]
    changes: dict[tuple[str, Key], Change] = field(default_factory=dict)
    refusal: Refusal | None = None
    cancelled: bool = False
    veto: str | None = None
    confined: bool = False  # to one island
    asked_for: bool = False  # by an option, so it is no decision to veto
    near: dict[int, Op] = field(default_factory=dict)  # whose place each new op takes


class Editor:
    """Given to each pass. Read through `graph`; write inside `with editor.step(...)`."""

    def __init__(self, graph: Graph, emit: Callable[[Step], None]) -> None:
        self.graph = graph
        self._emit = emit
        self._open: _OpenStep | None = None
        self._steps = 0
        self._last: Step | None = None  # of those applied
        self._inferred: Inferred | None = None  # of the graph as it stands
        self._source: CodePlace | None = None  # of the running pass
        self._missed: set[tuple[str, int]] = set()  # near misses on record, by name and op
        self._placement = Placement(self)
        self._failure: BaseException | None = None
        tables = graph._tables
        self._next_id = 1 + max(
            max(tables[t], default=0) for t in ("op", "value", "body", "island")
        )
        self._provenance, self._vetoes = Provenance(tables["op"].values()), Vetoes()
        self._names = Namer(self._provenance.model_names)
        self._fact_kinds = dict.fromkeys(kind for _, kind in sorted(tables["fact"]))

    def ops(self) -> Iterator[Op]:
        """The ops in order, each as it is when its turn comes. A backend is given only its own."""
        for op in self.graph.ops():
            if op in self.graph and self._placement.may_edit(op):
                yield self.graph.op(op.id)

    @contextmanager
    def step(self, name: str, /, *about: Op | int, **details: Any) -> Iterator[None]:
        """One decision about some ops. If the block raises, its writes are undone."""
        if self._open is not None:
            raise InvariantError(f"step {name!r} was opened inside another step")
        ids = tuple([subject.id if isinstance(subject, Op) else subject for subject in about])
        if not isinstance(name, str) or {*map(type, ids)} - {int}:
            raise InvariantError('a step takes a name and then ops, as in ed.step("drop", op)')
        step = self._open = _OpenStep(
            self._next_id, self._source, plain(details) if details else NO_ATTRS
        )
        try:
            yield
            if step.refusal is None and not step.cancelled:
                self._close(name, ids, step)
        except BaseException as error:
            self._undo(step)
            self._open = None
            self._placement.forget_islands()
            if isinstance(error, FAILURES):
                self._fail(name, ids, error, step.source)
            raise
        self._open = None
        if step.refusal is not None or step.cancelled:
            self._undo(step)
        if not step.cancelled:
            changes = tuple([c for c in step.changes.values() if c.before is not c.after])
            outcome: Outcome = "applied" if step.refusal is None else "refused"
            head = self._steps + 1, name, outcome, ids
            self._publish(Step(*head, changes, step.refusal, step.details, step.source, step.veto))

    def refuse(self, reason: Refusal) -> None:
        """Make the open step a refused one. Whatever it wrote is undone when it closes."""
        if not isinstance(reason, Refusal):
            raise TypeError(f"refuse takes a Refusal, not {type(reason).__name__}")
        self._step.refusal = reason

    def builder(self, near: Op) -> Builder:
        """Makes ops in the same body as `near`, in its place in the order."""
        return Builder(self, near)

    def replace(self, old: int | Value | None, new: int | Value | None) -> None:
        """Make the readers of `old` read `new`, except for ops that this step made."""
        check_same_type(self.graph, self.graph.value(old), self.graph.value(new))
        self._replace(old, new)

    def remove(self, op: Op) -> None:
        """Remove an op with its bodies, and any constant or capture that only it read."""
        self._remove(op)

    def merge(self, a: Op, b: Op) -> None:
        """Put two ops' islands together. The step is refused if their backends differ, and fails
        if the islands would form a cycle."""
        model = IslandModel(self.graph)
        if a.id not in model.of_op or b.id not in model.of_op:
            raise InvariantError("only ops that have a backend, outside bodies, can be merged")
        large, small = sorted((model.of_op[a.id], model.of_op[b.id]), key=lambda i: -len(i.ops))
        if not large.is_like(small):
            text = f"{a.name} and {b.name} are on different backends, or in different user islands"
            self.refuse(Refusal("different-backends", text))
        elif large is small:
            self._cancel()
        else:
            self._merge((large.id, small.id), large.number)
            IslandModel(self.graph).in_execution_order()

    def set_type(self, value: int | Value, dtype: str | None, shape: Shape | None) -> None:
        """A dtype is numpy's name for it. A size is a number, a name, or None if unknown."""
        self._set_type(value, *checked_type(dtype, shape))

    def set_fact(self, op: Op, fact: Any) -> None:
        """Attach a frozen dataclass to an op; `graph.fact(op, type(fact))` reads it back."""
        self._set_fields(op, type(fact).__name__, fact_fields(fact))

    # The rest is for graphscope's own layers, and is not promised to anyone else.

    @property
    def _step(self) -> _OpenStep:
        if self._open is None:
            raise InvariantError("a pass may write only inside `with editor.step(...)`")
        return self._open

    def _replace(self, old: int | Value | None, new: int | Value | None) -> None:
        before, after = self.graph.value(old), self.graph.value(new)
        if before.id == after.id:
            return
        readers = [op for op in self.graph.readers(before) if op.id < self._step.first_id]
        check_rewiring(self.graph, before.id, after.id, readers)
        for reader in readers:
            inputs = [after.id if value == before.id else value for value in reader.inputs]
            self._update(reader, inputs=tuple(inputs))
        if after.id >= self._step.first_id and not self.graph.is_used(before):
            # It is the same tensor made another way, so it keeps its name and what we knew.
            shape = after.shape if before.shape is None else _sharper(before.shape, after.shape)
            self._put(replace(before, id=after.id, dtype=after.dtype or before.dtype, shape=shape))

    def _set_type(self, value: int | Value, dtype: str | None, shape: Shape | None) -> None:
        old = self.graph.value(value)
        if old.type != (dtype, shape):
            self._put(old.with_type(dtype, shape))

    def _set_fields(self, op: Op, kind: str, fields: Mapping[str, Any]) -> None:
        self._fact_kinds[kind] = None
        self._write("fact", (op.id, kind), fields)

    def _close(self, name: str, about: tuple[int, ...], step: _OpenStep) -> None:
        """A rewrite stands unless it is vetoed, which is put on record only once."""
        edits = [change for change in step.changes.values() if change.table == "op"]
        if not edits:
            return
        check_changes(self.graph, edits)
        was = {change.key: change.before for change in edits}
        named = (was.get(key) or self.graph._tables["op"].get(key) for key in about)
        subjects = subjects_of((op for op in named if isinstance(op, Op)), edits)
        if subjects and not step.asked_for:
            step.veto = veto_id(name, subjects, self._provenance)
        if step.veto is not None and step.veto in self._vetoes.ids:
            step.cancelled = step.veto in self._vetoes.used
            step.refusal = self._vetoes.refusal(step.veto)
        else:
            self._provenance.note(subjects, edits)
            self._placement.settle(step.changes, step.near, step.confined)
            for heir in with_inherited_metadata(edits, step.near):
                self._put(heir)

    def _cancel(self) -> None:
        """Undo the open step when it closes, and leave no record: there was no decision."""
        self._step.cancelled = True

    def _sweep(self, op: Op) -> None:
        """Remove an op if nothing reads it, and so on upstream. Unknown ops may have effects."""
        pending = [op]
        while pending:
            op = pending.pop()
            if op not in self.graph or any(map(self.graph.is_used, op.outputs)):
                continue
            if op.is_a(CONSTANT) or (op.computes and schema_of(self.graph, op)):
                pending += self._remove(op)

    def _remove(self, op: Op) -> list[Op]:
        """Returns the computing ops that have lost a last reader."""
        graph = self.graph
        doomed = [graph.op(op.id)]
        for each in doomed:
            for _, body in each.bodies:
                doomed += graph._members(body)
                self._write("body", body, None)
        for each in doomed:
            self._write("op", each.id, None)
            for value in each.outputs:
                if value is not None:
                    self._write("value", value, None)
            for kind in self._fact_kinds:
                self._write("fact", (each.id, kind), None)
        return self._let_go(doomed[0].inputs)

    def _let_go(self, values: Iterable[int | None]) -> list[Op]:
        graph, orphans = self.graph, []
        for value in dict.fromkeys(values):
            if value not in graph._links.producer or graph.is_used(value):
                continue
            source = graph.producer(value)
            if source.computes:
                orphans.append(source)
            elif source.is_a(CONSTANT):
                self._remove(source)
            elif "capture" in source.attrs:
                self._remove(source)
                orphans += self._release(graph._owner(source.body), source.attrs["capture"])
        return orphans

    def _release(self, owner: Op, capture: int) -> list[Op]:
        """Stop passing an outer value in, unless another of the owner's bodies still reads it."""
        members = (op for _, body in owner.bodies for op in self.graph._members(body))
        if any(op.is_a(INPUT) and op.attr("capture") == capture for op in members):
            return []
        kept = owner.captured
        released = kept.pop(capture)
        self._update(owner, inputs=(*owner.operands, *kept.values()), captures=tuple(kept))
        return self._let_go([released])

    def _merge(self, parts: Iterable[int], number: int) -> int:
        island = Island(self._new_id(), number, tuple(parts))
        self._write("island", island.id, island)
        self._placement.forget_islands()
        return island.id

    def _update(self, op: Op, **fields: Any) -> None:
        self._put(replace(self.graph.op(op.id), **fields))

    def _put(self, record: Op | Value) -> None:
        self._write("op" if isinstance(record, Op) else "value", record.id, record)

    def _new_id(self) -> int:
        self._next_id += 1
        return self._next_id - 1

    def _write(self, table: str, key: Key, record: Record | None) -> None:
        changes = self._step.changes
        change = self.graph._write(table, key, record)
        if earlier := changes.get((table, key)):
            change = Change(table, key, earlier.before, record)
        changes[table, key] = change

    def _undo(self, step: _OpenStep) -> None:
        for change in reversed(step.changes.values()):
            self.graph._write(change.table, change.key, change.before)
        step.changes.clear()

    def _fail(
        self, name: str, about: tuple[int, ...], error: BaseException, source: CodePlace | None
    ) -> None:
        """Record an exception as a failed step, once however many frames see it."""
        if error is not self._failure:
            self._failure = error
            reason = failure_reason(error)
            self._publish(Step(self._steps + 1, name, "failed", about, (), reason, source=source))

    def _publish(self, step: Step) -> None:
        self._steps = step.number
        if step.outcome == "applied":
            self._last, self._inferred = step, None
            if step.veto and self._vetoes.ids:
                self._vetoes.seen.append(step.veto)
        self._emit(step)


def _sharper(known: Shape, inferred: Shape | None) -> Shape:
    if inferred is None:
        return known
    if len(known) != len(inferred):
        return inferred
    return tuple(
        new if isinstance(new, int) or old is None else old
        for old, new in zip(known, inferred, strict=True)
    )
