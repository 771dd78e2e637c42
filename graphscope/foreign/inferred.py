"""A trace from snapshots: each pass is the difference between two, with a step for each region."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from graphscope.foreign.matching import Matching, tensor_key
from graphscope.foreign.regions import Region, regions_of, whole_region
from graphscope.ir.errors import InvariantError
from graphscope.ir.graph import Graph
from graphscope.ir.invariants import check_acyclic
from graphscope.ir.names import Namer
from graphscope.ir.records import CONSTANT, ROOT, Body, Change, Key, Op, Record, Value
from graphscope.ir.steps import Refusal, Step
from graphscope.ops.propagate import infer_graph
from graphscope.trace.model import Header, Trace


class InferredTrace:
    """Grows `trace` by a pass for each snapshot. Ids are the first graph's, and then new ones."""

    def __init__(self, first: Graph, header: Header) -> None:
        self._graph = with_types(first)
        self.trace = Trace(self._graph, header)
        tables = self._graph._tables
        self._ids = itertools.count(1 + max(max(tables[t], default=0) for t in _NUMBERED))
        self._names = Namer()

    def add(self, name: str, snapshot: Graph | None, doc: str = "", *, keep: bool = False) -> bool:
        """True if it changed anything. If not, the pass is recorded only with `keep`."""
        steps = self._steps_to(with_types(snapshot)) if snapshot else []
        if steps or keep:
            self._begin(name, doc)
        for about, changes in steps:
            self.trace._add(Step(len(self.trace.steps) + 1, name, "applied", about, changes))
        return bool(steps)

    def fail(self, name: str, text: str) -> None:
        self._begin(name, "")
        number = len(self.trace.steps) + 1
        self.trace._add(Step(number, name, "failed", reason=Refusal("error", text)))
        self.trace._finish(f"{self._graph._source.name}: {name} failed: {text}.")

    def finish(self) -> Trace:
        if self.trace.status == "unfinished":
            self.trace._finish(None)
        return self.trace

    def _begin(self, name: str, doc: str) -> None:
        """A pass that runs again is NAME_2, so that a STEP can name it."""
        self.trace._begin(self._names.unique(name), "simplify", doc, None, inferred=True)

    def _steps_to(self, new: Graph) -> list[tuple[tuple[int, ...], tuple[Change, ...]]]:
        matching = Matching(self._graph, new)
        regions = regions_of(matching)
        try:
            replay = _Replay(matching, self._ids)
            steps = replay.run(regions)
        except InvariantError:  # one region alone makes a cycle, so they are not separate
            replay = _Replay(matching, self._ids)
            steps = replay.run([whole_region(matching)])
        self._graph = replay.graph if steps else self._graph
        return steps


_NUMBERED = ("op", "value", "body", "island")


def with_types(graph: Graph) -> Graph:
    """Snapshots seldom state the types of their values."""
    typed = graph._copy()
    if graph.opset():
        for key, type_ in infer_graph(graph).types.items():
            if type_.dtype is not None:
                typed._write("value", key, Value(key, graph.value(key).name, *type_))
    return typed


class _Replay:
    """Edits a copy of the old graph, region by region, until it is the new one."""

    def __init__(self, matching: Matching, ids: Iterable[int]) -> None:
        self.matching, self.new, self.ids = matching, matching.new, iter(ids)
        self.graph = matching.old._copy()
        self.values = dict(matching.values)  # from the new graph's ids to the present ones
        self.changes: dict[tuple[str, Key], Change] = {}
        self.places = {op.id: n for n, op in enumerate(self.graph._nodes(ROOT))}
        constants = (op for op in self.graph._nodes(ROOT) if op.is_a(CONSTANT))
        self.constants: dict[Hashable, Op] = {_identity(op): op for op in constants}

    def run(self, regions: Sequence[Region]) -> list[tuple[tuple[int, ...], tuple[Change, ...]]]:
        steps = []
        for region in (each for each in regions if each.removed or each.added or each.changed):
            self.changes = {}
            if self.graph._model != self.new._model:
                self.write("model", ROOT, self.new._model)
            about = self.apply(region)
            if region is regions[-1]:
                self.catch_up()
            steps.append((about, tuple(c for c in self.changes.values() if c.before != c.after)))
        return steps

    def apply(self, region: Region) -> tuple[int, ...]:
        graph, matching = self.graph, self.matching
        olds = [graph.op(op.id) for op in region.removed]
        olds += [graph.op(matching.ops[op.id]) for op in region.changed]
        rank, earliest = min((op.rank for op in olds), default=0), self.earliest_result(region)
        for op in region.added:
            for value in (value for value in op.outputs if value is not None):
                self.take_over(value, self.values.get(value))
        for op in region.added:
            self.put(op, next(self.ids), rank)
        for op in region.changed:
            old = graph.op(matching.ops[op.id])
            self.drop_bodies(old)
            self.put(replace(op, name=old.name), old.id, old.rank)
        for op in region.removed:
            self.drop(graph.op(op.id))
        for read in (read for op in olds for read in op.inputs):
            if read in graph._links.producer and graph.constant(read) and not graph.is_used(read):
                self.drop(graph.producer(read))
        reads = (
            matching.values.get(v or 0)
            for op in (*region.added, *region.changed)
            for v in op.inputs
        )
        if any(
            self.places[matching.old.producer(v).id] >= earliest for v in reads if v is not None
        ):
            check_acyclic(graph)
        about = [op for op in olds if op.computes and op.id not in graph] or olds
        return tuple(op.id for op in about)

    def earliest_result(self, region: Region) -> int:
        """Reading only what came before this in the old graph cannot make a cycle."""
        matching = self.matching
        lasting = (matching.values.get(v or 0) for op in region.added for v in op.outputs)
        keys = [matching.old.producer(value).id for value in lasting if value is not None]
        keys += [matching.ops[op.id] for op in region.changed]
        return min((self.places[key] for key in keys), default=len(self.places))

    def take_over(self, value: int, old: int | None) -> None:
        """A new op's result has a new id, even where it stands for an old one."""
        key = self.values[value] = next(self.ids)
        record = replace(self.new.value(value), id=key)
        if old is not None and record.dtype is None:
            record = Value(key, record.name, *self.graph.value(old).type)
        self.write("value", key, record)
        for reader in self.graph.readers(old):
            inputs = tuple(key if each == old else each for each in reader.inputs)
            self.write("op", reader.id, replace(reader, inputs=inputs))

    def put(self, op: Op, key: int, rank: int, body: int = ROOT) -> None:
        bodies = tuple((name, self.put_body(inner)) for name, inner in op.bodies)
        inputs = tuple(self.operand(value, rank) for value in op.inputs)
        outputs = tuple(value and self.values[value] for value in op.outputs)
        fields = {"inputs": inputs, "outputs": outputs, "bodies": bodies}
        self.write("op", key, replace(op, id=key, rank=rank, body=body, **fields))  # type: ignore[arg-type]

    def put_body(self, body: int) -> int:
        key = next(self.ids)
        self.write("body", key, Body(key, self.new._tables["body"][body].name))
        for op in self.new._nodes(body):
            for value in (value for value in op.outputs if value is not None):
                self.take_over(value, None)
            self.put(op, next(self.ids), op.rank, key)
        return key

    def operand(self, value: int | None, rank: int) -> int | None:
        if value is None or value in self.values:
            return value and self.values[value]
        source = self.new.producer(value)
        known = self.constants.get(_identity(source))
        if known is None or known not in self.graph:
            self.take_over(value, None)
            self.put(source, key := next(self.ids), rank)
            known = self.constants[_identity(source)] = self.graph.op(key)
            del self.values[value]
        return known.outputs[0]

    def drop(self, op: Op) -> None:
        self.drop_bodies(op)
        self.write("op", op.id, None)
        for value in (value for value in op.outputs if value is not None):
            self.write("value", value, None)

    def drop_bodies(self, op: Op) -> None:
        for _, body in op.bodies:
            for inner in self.graph._members(body):
                self.drop(inner)
            self.write("body", body, None)

    def catch_up(self) -> None:
        """A rewrite may change the types of values far from it."""
        for key, present in self.values.items():
            value = self.new.value(key)
            if value.dtype is not None and value.shape is not None:
                name = self.graph.value(present).name
                self.write("value", present, Value(present, name, *value.type))

    def write(self, table: str, key: Key, record: Record | None) -> None:
        change = self.graph._write(table, key, record)
        earlier = self.changes.get((table, key), change)
        self.changes[table, key] = Change(table, key, earlier.before, record)


def _identity(constant: Op) -> Hashable:
    return constant.name, tensor_key(constant.attrs["value"])
