"""What the views and the executor rely on, checked as a stranger's trace is read."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any

from graphscope.base.errors import InvariantError
from graphscope.base.limits import MAX_NESTING, MAX_OPS, too_many_ops
from graphscope.formats.dot.build import FAR_END
from graphscope.ir.decisions import MERGE, is_built_in, is_staging
from graphscope.ir.facts import Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.invariants import check_changes
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, ROOT, Change, Island, Op
from graphscope.ir.steps import Step
from graphscope.ir.tensor import Tensor
from graphscope.ops.dialects import dialect_of
from graphscope.trace.query import regroups

_LEVEL_GAP = 1 << 16  # room for the ops that later steps put in between


class Soundness:
    """Each check raises InvariantError, and costs about as much as the changes that it sees."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._tables: dict[int, str] = {}  # of every id there has been
        self._merged: set[int] = set()
        self._levels: dict[int, int] = {}  # each op's is higher than those of the ops that it reads

    def check_changes(self, changes: Sequence[Change]) -> None:
        graph = self._graph
        _require(len(graph.store.ops) <= MAX_OPS, too_many_ops())
        _require(
            all(ROOT in graph.store.tables[t] for t in ("model", "body")), "the graph has no root"
        )
        _require(len({c[:2] for c in changes}) == len(changes), "it sets a record twice")
        check_changes(graph, changes)
        for table, key, before, after in changes:
            if isinstance(key, int) and table != "model" and before is None and after is not None:
                _require(key not in self._tables, f"the id {key} is used twice")
                _require(key > 0 or (key, table) == (ROOT, "body"), f"{key} is not an id")
                self._tables[key] = table
        if regroups(changes):
            new = sum(isinstance(change.after, Island) for change in changes)
            _require(new == len(graph.store.islands), "it undoes only some of the merges")
            self._merged.clear()
        for change in changes:
            self._check(change)
        ops = [change.after for change in changes if isinstance(change.after, Op)]
        if ops and not (self._levels and self._raise_levels(ops)):
            self._levels = {op.id: n * _LEVEL_GAP for n, op in enumerate(graph.all_nodes())}

    def check_step(self, step: Step) -> None:
        self.check_changes(step.changes)
        _require(step.outcome == "applied" or not step.changes, "only an applied step changes")
        _require((step.outcome == "applied") == (step.reason is None), "its reason is amiss")
        if is_built_in(step, MERGE) and "via" in step.details:
            self._check_merge(step)
        elif is_staging(step):
            _require(self._tables.get(step.about[0]) == "op", "it is about no op")

    def _check(self, change: Change) -> None:
        graph, (table, key, before, after) = self._graph, change
        if isinstance(after, Op):
            self._check_op(after)
        if isinstance(before, Op):
            self._check_successor(before, after if isinstance(after, Op) else None)
        elif table == "island":
            _require(before is None or after is None, "it alters a merge")
            if isinstance(after, Island):
                self._check_island(after)
        elif table == "value":
            written = key in graph.store.links.producer
            _require(written == (after is not None), f"value {key} and its writer do not agree")
        elif table == "body" and key != ROOT:
            owned, used = key in graph.store.links.owner, bool(graph.store.links.members.get(key))  # type: ignore[arg-type]
            _require(
                owned if after else not (owned or used), f"body {key} has no owner, or is gone"
            )
        elif isinstance(key, tuple):
            op, placing = key[0], key[1] == Affinity.__name__
            _require(op in graph or after is None, "it has a fact of a missing op")
            loses = placing and after is None and op in graph
            _require(not loses or op not in self._merged, "an op of an island loses its backend")
            if placing and after is not None:
                _require(graph.op(op).computes and graph.op(op).body == ROOT, "a backend is amiss")

    def _check_op(self, op: Op) -> None:
        graph, owners, body = self._graph, self._graph.store.links.owner, op.body
        for _ in range(MAX_NESTING + 1):
            _require(body == ROOT or body in owners, f"{op.name} is in a body that has no owner")
            if body == ROOT:
                break
            body = graph.owner(body).body
        _require(body == ROOT, f"its bodies nest more than {MAX_NESTING} deep")
        inner = [key for _, key in op.bodies]
        sole = all(key != ROOT and owners[key] == op.id for key in inner)
        _require(sole and len(set(inner)) == len(inner), f"{op.name} shares a body")
        _require(len(op.captures) <= len(op.inputs), f"{op.name} captures more than it reads")
        _require(op.computes or _is_a_sound_end(graph, op), f"the {op.kind} {op.name} is malformed")
        labels = dialect_of(op).edge_labels(op)
        texts = isinstance(labels, tuple) and all(isinstance(label, str) for label in labels)
        _require(texts and len(labels) in (0, len(op.inputs)), f"{op.name} has stray labels")

    def _check_successor(self, old: Op, new: Op | None) -> None:
        graph = self._graph
        placed = (old.id, Affinity.__name__) in graph.store.facts
        if new is not None:
            _require(old.computes == new.computes, f"{old.name} changes its sort")
            if old.body != new.body:  # as when a branch takes the place of its If
                readers = (reader for value in new.outputs for reader in graph.readers(value))
                along = all(reader.body == new.body for reader in readers)
                _require(
                    along and (new.body == ROOT or not placed),
                    f"{old.name} moves without its readers",
                )
        else:
            _require(not placed, f"{old.name} is gone, but keeps its backend")
        for body in (body for _, body in old.bodies if body in graph.store.bodies):
            _require(body in graph.store.links.owner, f"body {body} has lost its owner")
            if new is None or set(old.captures) - set(new.captures):
                for member in graph.members(body):
                    self._check_op(member)

    def _check_island(self, island: Island) -> None:
        graph, facts = self._graph, self._graph.store.facts
        for part in island.parts:
            known = self._tables.get(part) == "op" or part in graph.store.islands
            fresh = known and part not in self._merged
            placed = part not in graph or (part, Affinity.__name__) in facts
            older = part < island.id or self._tables.get(part) == "op"
            _require(fresh and placed and older, f"{part} cannot be part of island {island.id}")
            self._merged.add(part)

    def _check_merge(self, step: Step) -> None:
        graph, details = self._graph, step.details
        counts = {"via": 3, "sizes": 2, "numbers": 2}
        sound = all(_are_ids(details.get(name), count) for name, count in counts.items())
        sound &= len(step.about) == 2 and isinstance(details.get("sweep", 0), int)
        _require(sound, "the details of its merge are malformed")
        value, *ends = details["via"]
        placed = all((op, Affinity.__name__) in graph.store.facts for op in ends)
        _require(placed and value in graph.op(ends[0]).outputs, "its merge names no wire")
        made = [c.after.parts for c in step.changes if isinstance(c.after, Island)]
        _require(bool(step.reason) or made == [step.about], "its merge makes no island")
        if step.reason and step.reason.code == "cycle":
            _require(_are_ids(step.reason.details.get("path")), "its cycle has no path")

    def _raise_levels(self, changed: Sequence[Op]) -> bool:
        """False once a full sort is no dearer. Only that can end it if there is a cycle."""
        graph, levels, pending = self._graph, self._levels, deque(changed)
        for _ in range(4 * len(graph.store.ops)):
            if not pending:
                return True
            op = pending.popleft()
            sources = (graph.producer(value).id for value in op.inputs if value is not None)
            least = max((levels.get(source, 0) + 1 for source in sources), default=0)
            if least > levels.get(op.id, -1):
                levels[op.id] = least
                readers = (reader for value in op.outputs for reader in graph.readers(value))
                pending += (reader for reader in readers if levels.get(reader.id, -1) <= least)
        return False


def _is_a_sound_end(graph: Graph, op: Op) -> bool:
    """An Input, an Output or a Constant."""
    ports, others = (op.inputs, op.outputs) if op.is_a(OUTPUT) else (op.outputs, op.inputs)
    if len(ports) != 1 or ports[0] is None or others or op.bodies:
        return False
    if op.is_a(INPUT) and "capture" in op.attrs:
        return op.body != ROOT and bool(graph.owner(op.body).captured.get(op.attrs["capture"]))
    data = op.attr("value") if op.is_a(CONSTANT) else op.attr("default")
    has_data = isinstance(data, Tensor) or not (op.is_a(CONSTANT) or "default" in op.attrs)
    return has_data and isinstance(op.attr(FAR_END, ""), str)


def _are_ids(data: Any, count: int | None = None) -> bool:
    whole = isinstance(data, tuple) and all(isinstance(item, int) for item in data)
    return whole and count in (None, len(data))


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise InvariantError(otherwise)
