"""Editing a copy of one graph, region by region, until it equals another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from types import MappingProxyType

from graphscope.base.errors import InvariantError, WeightsError
from graphscope.compare.matching import Matching
from graphscope.compare.op_signatures import data_key
from graphscope.compare.regions import Region
from graphscope.ir.facts import Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.invariants import check_acyclic
from graphscope.ir.islands import IslandModel
from graphscope.ir.records import CONSTANT, INPUT, OWN_DOMAIN, ROOT, Change, Key, Op, Record
from graphscope.ir.tensor import Tensor

# Each region may sort the graph or rewrite a very wide op, which would be quadratic.
_MAX_REVISITED = 1_000_000  # ops and operands, over one pass


def with_loaded_weights(op: Op) -> Op:
    """A copy of an op with its tensors in memory, so that a trace stores them itself."""

    def copy(tensor: Tensor) -> Tensor:
        try:
            loaded = Tensor.of(tensor.array())  # a lazy one would keep its whole snapshot alive
        except WeightsError:
            return tensor
        loaded.source_metadata = tensor.source_metadata
        return loaded

    attrs = {name: copy(v) if isinstance(v, Tensor) else v for name, v in op.attrs.items()}
    return replace(op, attrs=MappingProxyType(attrs))


class GraphPatcher:
    """Edits a copy of a matching's old graph until it equals the new one, a region at a time.

    `ops`, `values` and `bodies` map the new graph's ids to those in `graph`, the copy. `ids` gives
    the ids of whatever is added.
    """

    def __init__(self, matching: Matching, ids: Iterator[int]) -> None:
        self.matching, self.new, self.ids = matching, matching.new, ids
        self.graph = matching.old.copy()
        self.ops, self.values = dict(matching.ops), dict(matching.values)
        self.bodies = dict(matching.bodies)
        self._changes: dict[tuple[str, Key], Change] = {}
        self._places = {key: n for n, key in enumerate(matching.before.order)}
        self._new_places = {key: n for n, key in enumerate(matching.after.order)}
        self._names = {op.name for op in self.graph.ops()}
        self._successors: dict[int, int] = {}  # of results whose readers have yet to move
        self._revisited = 0
        self._is_in_order = True  # every edge still runs forwards in `_places`
        self._fact_kinds = sorted({kind for _, kind in self.new.store.facts})
        self._old_fact_kinds = sorted({kind for _, kind in self.graph.store.facts})

    def take_changes(self) -> tuple[Change, ...]:
        """Return the net changes since the last call, and forget them."""
        changes, self._changes = self._changes.values(), {}
        return tuple(change for change in changes if change.before != change.after)

    def apply(self, region: Region) -> tuple[int, ...]:
        """Apply one region's edits, and return the ids of the old ops that it concerns.

        Raises InvariantError if it cannot be applied alone.
        """
        if self._revisited > _MAX_REVISITED:
            raise InvariantError("the regions are too entangled to take one by one")
        graph, new = self.graph, self.new
        olds = [graph.op(op.id) for op in region.removed]
        olds += [graph.op(self.ops[op.id]) for op in region.changed]
        rank = min((op.rank for op in olds), default=0)
        opsets = dict(graph.model.opsets) | dict(new.model.opsets)
        self._write("model", ROOT, replace(new.model, opsets=tuple(sorted(opsets.items()))))
        self._names -= {op.name for op in region.removed if op.computes}
        for op in region.added:
            if op.computes:
                self._add_op(replace(op, name=self._unused_name(op.name)), rank)
            else:
                self._add_op(op, None)
        self._move_readers()
        reads = [value for op in olds for value in graph.op(op.id).inputs]
        for op in region.changed:
            self._update_op(op)
        for op in (*region.added, *region.changed):
            self._set_operands(op)
        for op in region.removed:
            self._drop_op(op.id)
        self._drop_unused(reads)
        self._check_acyclic([*region.added, *region.changed])
        return tuple(op.id for op in [op for op in olds if op.computes] or olds)

    def apply_remainder(self) -> None:
        """Copy what belongs to no region: names, types, input and output order, and islands."""
        graph, new = self.graph, self.new
        self._write("model", ROOT, new.model)
        for key, present in ((k, v) for k, v in self.values.items() if not new.constant(k)):
            value = new.value(key) if new.value(key).dtype else graph.value(present)
            self._write("value", present, replace(value, id=present, name=new.value(key).name))
        for ports in (new.inputs(), new.outputs()):
            ranks = sorted(graph.op(self.ops[op.id]).rank for op in ports)
            for op, rank in zip(ports, ranks, strict=True):
                port = graph.op(self.ops[op.id])
                attrs = port.attrs if op.is_a(INPUT) else op.attrs
                self._write("op", port.id, replace(port, name=op.name, rank=rank, attrs=attrs))
        if self.has_new_islands():
            self._replace_islands()

    def has_new_islands(self) -> bool:
        """Whether the new graph's islands differ from those of `graph`."""

        def islands(graph: Graph, ids: dict[int, int]) -> set[object]:
            found = IslandModel(graph).islands.values()
            return {
                (i.backend, i.tag, frozenset(ids.get(o.id, o.id) for o in i.ops)) for i in found
            }

        return islands(self.graph, {}) != islands(self.new, self.ops)

    def _replace_islands(self) -> None:
        """Drop every island and backend assignment, and copy the new graph's."""
        for key in list(self.graph.store.islands):
            self._write("island", key, None)
        for now, present in ((k, v) for k, v in self.ops.items() if v in self.graph):
            fact = self.new.store.facts.get((now, Affinity.__name__))
            self._write("fact", (present, Affinity.__name__), fact)
        for island in IslandModel(self.new).islands.values():
            if record := self.new.store.islands.get(island.id):
                key, parts = next(self.ids), tuple(self.ops[op.id] for op in island.ops)
                self._write("island", key, replace(record, id=key, parts=parts))

    def _unused_name(self, wanted: str) -> str:
        """Reserve `wanted` as an op's name, with a number added if it is taken.

        An op that stays keeps its first name, and ONNX Runtime refuses two of one name.
        """
        name, count = wanted, 1
        while name in self._names:
            name = f"{wanted}_{(count := count + 1)}"
        self._names.add(name)
        return name

    def _add_op(self, op: Op, rank: int | None) -> None:
        """Copy an op of the new graph into `graph`, as yet without operands."""
        key = self.ops[op.id] = next(self.ids)
        for _, body in op.bodies:
            inner = self.bodies[body] = next(self.ids)
            self._write("body", inner, replace(self.new.store.bodies[body], id=inner))
        bodies = tuple((label, self.bodies[body]) for label, body in op.bodies)
        outputs = tuple(value and self._add_value(value) for value in op.outputs)
        rank = op.rank if op.body != ROOT else key if rank is None else rank
        attrs, body = with_loaded_weights(op).attrs, self.bodies[op.body]
        made = Op(key, op.name, op.kind, op.domain, (), outputs, attrs, body, rank, bodies)
        self._write("op", key, replace(made, source_metadata=op.source_metadata))
        self._copy_facts(op)

    def _update_op(self, op: Op) -> None:
        """Give a matched op the attributes, outputs and facts that it has in the new graph."""
        old = self.graph.op(self.ops[op.id])
        outputs = tuple(v and (self.values.get(v) or self._add_value(v)) for v in op.outputs)
        self._write(
            "op", old.id, replace(old, attrs=with_loaded_weights(op).attrs, outputs=outputs)
        )
        for value in (value for value in old.outputs if value and value not in outputs):
            self._write("value", value, None)
        for value in (value for value in op.outputs if value and self.new.value(value).dtype):
            key = self.values[value]
            self._write("value", key, replace(self.new.value(value), id=key))
        self._copy_facts(op)

    def _copy_facts(self, op: Op) -> None:
        """Copy a new op's facts to its counterpart in `graph`, except for its backend."""
        for kind in (kind for kind in self._fact_kinds if kind != Affinity.__name__):
            self._write("fact", (self.ops[op.id], kind), self.new.store.facts.get((op.id, kind)))

    def _add_value(self, value: int) -> int:
        """Copy a value of the new graph under a fresh id, even if it replaces an old value."""
        old, key = self.values.get(value), next(self.ids)
        self.values[value] = key
        self._write("value", key, replace(self.new.value(value), id=key))
        if old is not None:
            self._successors[old] = key
        return key

    def _move_readers(self) -> None:
        """Make the consumers of every replaced value read its replacement.

        All at once, since one op may read thousands of them.
        """
        successors, self._successors = self._successors, {}
        readers = {op.id: op for old in successors for op in self.graph.readers(old)}
        for reader in readers.values():
            self._revisited += len(reader.inputs)
            inputs = tuple(value and successors.get(value, value) for value in reader.inputs)
            self._write("op", reader.id, replace(reader, inputs=inputs))

    def _set_operands(self, op: Op) -> None:
        """Give an op the operands that it has in the new graph, adding constants as needed."""
        graph, old, key = self.graph, self.matching.old, self.ops[op.id]
        had, operands = dict(enumerate(graph.op(key).operands)), []
        for n, value in enumerate(self.new.outer_value(value) for value in op.operands):
            tensor = self.new.constant(value)
            was = old.constant(had[n]) if had.get(n) in old.store.values else None
            if value is None or (tensor and was and data_key(tensor) == data_key(was)):
                operands.append(value and had[n])
                continue
            if tensor and self.values.get(value) not in graph.store.values:
                self.values.pop(value, None)
                self._add_op(self.new.producer(value), graph.op(key).rank)
            operands.append(self._capture_into(self.values[value], graph.op(key).body))
        now = graph.op(key)
        self._write("op", key, replace(now, inputs=(*operands, *now.captured.values())))

    def _capture_into(self, value: int, body: int) -> int:
        """Return the value as `body` sees it, adding captures on the way in as needed."""
        graph = self.graph
        if graph.producer(value).body == body:
            return value
        outer = self._capture_into(value, graph.owner(body).body)
        owner = graph.owner(body)
        key = next((key for key, each in owner.captured.items() if each == outer), None)
        if key is None:
            key = next(self.ids)
            inputs, captures = (*owner.inputs, outer), (*owner.captures, key)
            self._write("op", owner.id, replace(owner, inputs=inputs, captures=captures))
        for op in graph.inputs(body):
            if op.attr("capture") == key:
                return op.outputs[0] or 0
        inner, made, record = next(self.ids), next(self.ids), graph.value(outer)
        self._write("value", inner, replace(record, id=inner))
        attrs = MappingProxyType({"capture": key})
        self._write("op", made, Op(made, record.name, INPUT, OWN_DOMAIN, (), (inner,), attrs, body))
        return inner

    def _drop_unused(self, values: list[int | None]) -> None:
        """Drop the constants and captures among these values that nothing reads any more."""
        graph = self.graph
        for value in values:
            if value not in graph.store.links.producer or graph.is_used(value):
                continue
            op = graph.producer(value)
            key = op.attr("capture") if op.is_a(INPUT) else None
            if op.is_a(CONSTANT) or key is not None:
                self._drop_op(op.id)
            if key is not None:
                owner = graph.owner(op.body)
                if all(i.attr("capture") != key for _, b in owner.bodies for i in graph.inputs(b)):
                    kept = owner.captured
                    values.append(kept.pop(key))
                    inputs = (*owner.operands, *kept.values())
                    self._write("op", owner.id, replace(owner, inputs=inputs, captures=(*kept,)))

    def _drop_op(self, key: int) -> None:
        """Remove an op with its bodies, outputs and facts, unless it is gone already."""
        if key not in self.graph:
            return
        op = self.graph.op(key)
        for _, body in op.bodies:
            for inner in self.graph.members(body):
                self._drop_op(inner.id)
            self._write("body", body, None)
        self._write("op", key, None)
        for kind in self._old_fact_kinds:
            self._write("fact", (key, kind), None)
        for value in (value for value in op.outputs if value is not None):
            self._write("value", value, None)

    def _check_acyclic(self, ops: Iterable[Op]) -> None:
        """Raise InvariantError if adding or changing these ops has made a cycle.

        Sorting the graph at every step would be quadratic. There is no cycle while each op depends
        only on what the old graph made before it, or before what it replaces.
        """
        matching, latest = self.matching, dict[int, int]()
        places = self._places
        for op in sorted(ops, key=lambda op: self._new_places[op.id]):
            place = -1
            for _, value in matching.after.edges[op.id]:
                was = matching.values.get(value)
                producer = self.new.producer(value).id
                known = places[matching.old.producer(was).id] if was else latest.get(producer, -1)
                place = max(place, known)
            latest[op.id] = place
            replaced = [matching.values[v] for v in op.outputs if v in matching.values]
            if any(places[matching.old.producer(v).id] <= place for v in replaced):
                self._is_in_order = False
        if not self._is_in_order:
            self._revisited += len(self.graph.store.ops)
            check_acyclic(self.graph)

    def _write(self, table: str, key: Key, record: Record | None) -> None:
        """Set or delete a record of `graph`, and keep the change for `take_changes`."""
        if self.graph.store.tables[table].get(key) != record:
            change = self.graph.store.write(table, key, record)
            earlier = self._changes.get((table, key), change)
            self._changes[table, key] = Change(table, key, earlier.before, record)
