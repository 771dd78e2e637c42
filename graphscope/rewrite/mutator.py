"""The Mutator: low-level graph edits, of which built-in passes and the Editor are made."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

from graphscope.base.errors import InvariantError
from graphscope.ir.graph import Graph
from graphscope.ir.invariants import check_rewiring
from graphscope.ir.names import Namer
from graphscope.ir.records import CONSTANT, INPUT, Change, Key, Op, Record, Value
from graphscope.ir.steps import CodeLocation, Refusal
from graphscope.ir.types import Shape
from graphscope.ops.schema import schema_of


@dataclass
class OpenStep:
    """A step that is under way. Its pass may still set any of these fields."""

    first_id: int  # ids from here on were made in this step
    source: CodeLocation | None
    details: Mapping[str, Any]
    changes: dict[tuple[str, Key], Change] = field(default_factory=dict)
    refusal: Refusal | None = None
    cancelled: bool = False  # it is undone and leaves no record, as there was no decision
    veto: str | None = None
    within_one_island: bool = False  # so the islands need no check for a cycle
    can_be_vetoed: bool = True  # not if an option asked for it
    near: dict[int, Op] = field(default_factory=dict)  # whose place each new op takes
    replaced: list[tuple[int, int]] = field(default_factory=list)  # see Step


class Mutator:
    """Writes to a graph, and keeps each write as a change of the open step."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.open_step: OpenStep | None = None
        self.next_id = graph.store.first_free_id()
        self.names = Namer(op.name for op in graph.store.ops.values() if op.computes)
        self._fact_kinds = dict.fromkeys(kind for _, kind in sorted(graph.store.facts))

    @property
    def step(self) -> OpenStep:
        """The open step. Raises if there is none."""
        if self.open_step is None:
            raise InvariantError("a pass may write only inside `with editor.step(...)`")
        return self.open_step

    def replace_uses(self, old: int | Value | None, new: int | Value | None) -> None:
        """Make the readers of `old` read `new`, except for ops that this step made."""
        before, after = self.graph.value(old), self.graph.value(new)
        if before.id == after.id:
            return
        readers = [op for op in self.graph.readers(before) if op.id < self.step.first_id]
        check_rewiring(self.graph, before.id, after.id, readers)
        for reader in readers:
            inputs = [after.id if value == before.id else value for value in reader.inputs]
            self.update(reader, inputs=tuple(inputs))
        if self.graph.is_used(before):
            return
        self.step.replaced.append((before.id, after.id))
        if after.id >= self.step.first_id:
            # It is the same tensor made another way, so it keeps its name and what we knew.
            shape = _merge_shapes(before.shape, after.shape)
            self.put(replace(before, id=after.id, dtype=after.dtype or before.dtype, shape=shape))

    def set_type(self, value: int | Value, dtype: str | None, shape: Shape | None) -> None:
        """Set a value's dtype and shape, without checking them."""
        old = self.graph.value(value)
        if old.type != (dtype, shape):
            self.put(old.with_type(dtype, shape))

    def set_fact_fields(self, op: Op, kind: str, fields: Mapping[str, Any]) -> None:
        """Attach a fact by its class's name. Many ops may share one `fields`."""
        self._fact_kinds[kind] = None
        self.write("fact", (op.id, kind), fields)

    def remove_if_unused(self, op: Op) -> None:
        """Remove an op if nothing reads it, and so on upstream. Unknown ops may have effects."""
        pending = [op]
        while pending:
            op = pending.pop()
            if op not in self.graph or any(map(self.graph.is_used, op.outputs)):
                continue
            if op.is_a(CONSTANT) or (op.computes and schema_of(self.graph, op)):
                pending += self.remove(op)

    def remove(self, op: Op) -> list[Op]:
        """Remove an op with its bodies, and return the computing ops that lost a last reader."""
        graph = self.graph
        doomed = [graph.op(op.id)]
        for each in doomed:
            for _, body in each.bodies:
                doomed += graph.members(body)
                self.write("body", body, None)
        for each in doomed:
            self.write("op", each.id, None)
            for value in each.outputs:
                if value is not None:
                    self.write("value", value, None)
            for kind in self._fact_kinds:
                self.write("fact", (each.id, kind), None)
        return self.release_operands(doomed[0].inputs)

    def release_operands(self, values: Iterable[int | None]) -> list[Op]:
        """Remove the constants and captures among these former operands that are now unused.

        Returns the computing ops among their producers that lost a last reader.
        """
        graph, orphans = self.graph, []
        for value in dict.fromkeys(values):
            if value not in graph.store.links.producer or graph.is_used(value):
                continue
            source = graph.producer(value)
            if source.computes:
                orphans.append(source)
            elif source.is_a(CONSTANT):
                self.remove(source)
            elif "capture" in source.attrs:
                self.remove(source)
                orphans += self._drop_capture(graph.owner(source.body), source.attrs["capture"])
        return orphans

    def _drop_capture(self, owner: Op, capture: int) -> list[Op]:
        """Stop passing an outer value into an op's bodies, unless one of them still reads it.

        Returns the computing ops that lost a last reader.
        """
        members = (op for _, body in owner.bodies for op in self.graph.members(body))
        if any(op.is_a(INPUT) and op.attr("capture") == capture for op in members):
            return []
        kept = owner.captured
        released = kept.pop(capture)
        self.update(owner, inputs=(*owner.operands, *kept.values()), captures=tuple(kept))
        return self.release_operands([released])

    def update(self, op: Op, **fields: Any) -> None:
        """Replace some fields of an op's current record."""
        self.put(replace(self.graph.op(op.id), **fields))

    def set_attrs(self, op: Op, attrs: Mapping[str, Any]) -> None:
        """Replace all of an op's attributes."""
        self.update(op, attrs=MappingProxyType(attrs))

    def put(self, record: Op | Value) -> None:
        """Add an op or value to the graph, or replace the one with its id."""
        self.write("op" if isinstance(record, Op) else "value", record.id, record)

    def new_id(self) -> int:
        """Allocate an id for a new op, value or island."""
        self.next_id += 1
        return self.next_id - 1

    def write(self, table: str, key: Key, record: Record | None) -> None:
        """Write a record, or delete it if None, and add the change to the open step."""
        changes = self.step.changes
        change = self.graph.store.write(table, key, record)
        if earlier := changes.get((table, key)):
            change = Change(table, key, earlier.before, record)
        changes[table, key] = change

    def undo(self, step: OpenStep) -> None:
        """Revert every write of a step."""
        for change in reversed(step.changes.values()):
            self.graph.store.write(change.table, change.key, change.before)
        step.changes.clear()


def _merge_shapes(known: Shape | None, inferred: Shape | None) -> Shape | None:
    """Combine two shapes of one value: a number beats a symbol, and a symbol beats unknown."""
    if known is None or inferred is None or len(known) != len(inferred):
        return known if inferred is None else inferred
    return tuple(
        new if isinstance(new, int) or old is None else old
        for old, new in zip(known, inferred, strict=True)
    )
