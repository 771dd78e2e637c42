"""Checks that a trace file keeps the invariants on which the views and the executor rely."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any

from graphscope.base.errors import InvariantError
from graphscope.base.limits import MAX_NESTING, MAX_OPS, op_limit_message
from graphscope.formats.dot.build import FAR_END
from graphscope.ir.decisions import MERGE, is_built_in, is_device_staging
from graphscope.ir.facts import Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.invariants import check_changes
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, ROOT, Change, Island, Op
from graphscope.ir.steps import Step
from graphscope.ir.tensor import Tensor
from graphscope.ops.dialects import dialect_of
from graphscope.trace.query import resets_islands

_LEVEL_GAP = 1 << 16  # room for the ops that later steps put in between


class TraceValidator:
    """Checks each step of an untrusted trace, once its changes are in `graph`.

    Each check raises InvariantError, and costs about as much as the changes that it sees.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._table_of: dict[int, str] = {}  # of every id there has been
        self._merged: set[int] = set()
        self._levels: dict[int, int] = {}  # each op's is higher than those of the ops that it reads

    def check_changes(self, changes: Sequence[Change]) -> None:
        """Check that the changes leave the graph well-formed and acyclic."""
        graph = self._graph
        _require(len(graph.store.ops) <= MAX_OPS, op_limit_message())
        has_root = all(ROOT in graph.store.tables[table] for table in ("model", "body"))
        _require(has_root, "the graph has no root")
        _require(len({c[:2] for c in changes}) == len(changes), "it sets a record twice")
        check_changes(graph, changes)
        for table, key, before, after in changes:
            if isinstance(key, int) and table != "model" and before is None and after is not None:
                _require(key not in self._table_of, f"the id {key} is used twice")
                _require(key > 0 or (key, table) == (ROOT, "body"), f"{key} is not an id")
                self._table_of[key] = table
        if resets_islands(changes):
            new = sum(isinstance(change.after, Island) for change in changes)
            _require(new == len(graph.store.islands), "it undoes only some of the merges")
            self._merged.clear()
        for change in changes:
            self._check_change(change)
        ops = [change.after for change in changes if isinstance(change.after, Op)]
        if ops and not (self._levels and self._raise_levels(ops)):
            self._levels = {op.id: n * _LEVEL_GAP for n, op in enumerate(graph.all_nodes())}

    def check_step(self, step: Step) -> None:
        """Check a step's changes, and that its outcome and details agree with them."""
        self.check_changes(step.changes)
        applied = step.outcome == "applied"
        _require(applied or not step.changes, "it changes the graph, but was not applied")
        _require(applied == (step.reason is None), "its outcome and reason disagree")
        if is_built_in(step, MERGE) and "via" in step.details:
            self._check_merge(step)
        elif is_device_staging(step):
            _require(self._table_of.get(step.about[0]) == "op", "it is about no op")

    def _check_change(self, change: Change) -> None:
        """Check one changed record against the rest of the graph."""
        graph, links, (table, key, before, after) = self._graph, self._graph.store.links, change
        if isinstance(after, Op):
            self._check_op(after)
        if isinstance(before, Op):
            self._check_edit_or_removal(before, after if isinstance(after, Op) else None)
        elif table == "island":
            _require(before is None or after is None, "it alters a merge")
            if isinstance(after, Island):
                self._check_island(after)
        elif table == "value":
            written = key in links.producer
            _require(written == (after is not None), f"value {key} and its writer do not agree")
        elif table == "body" and key != ROOT:
            owned, used = key in links.owner, bool(links.members.get(key))  # type: ignore[arg-type]
            is_valid = owned if after else not (owned or used)
            _require(is_valid, f"body {key} has no owner, or is gone")
        elif isinstance(key, tuple):
            op, placing = key[0], key[1] == Affinity.__name__
            _require(op in graph or after is None, "it has a fact of a missing op")
            loses = placing and after is None and op in graph
            _require(not loses or op not in self._merged, "an op of an island loses its backend")
            if placing and after is not None:
                is_placeable = graph.op(op).computes and graph.op(op).body == ROOT
                _require(is_placeable, "only a top-level computing op can have a backend")

    def _check_op(self, op: Op) -> None:
        """Check an op's nesting, bodies, captures and edge labels."""
        graph, owners, body = self._graph, self._graph.store.links.owner, op.body
        for _ in range(MAX_NESTING + 1):
            _require(body == ROOT or body in owners, f"{op.name} is in a body that has no owner")
            if body == ROOT:
                break
            body = graph.owner(body).body
        _require(body == ROOT, f"its bodies nest more than {MAX_NESTING} deep")
        inner = [key for _, key in op.bodies]
        is_sole_owner = all(key != ROOT and owners[key] == op.id for key in inner)
        _require(is_sole_owner and len(set(inner)) == len(inner), f"{op.name} shares a body")
        _require(len(op.captures) <= len(op.inputs), f"{op.name} captures more than it reads")
        is_valid = op.computes or _is_valid_io_or_constant(graph, op)
        _require(is_valid, f"the {op.kind} {op.name} is malformed")
        labels = dialect_of(op).edge_labels(op)
        texts = isinstance(labels, tuple) and all(isinstance(label, str) for label in labels)
        _require(texts and len(labels) in (0, len(op.inputs)), f"{op.name} has stray labels")

    def _check_edit_or_removal(self, old: Op, new: Op | None) -> None:
        """Check that editing or removing an op leaves its readers, backend and bodies valid."""
        graph = self._graph
        placed = (old.id, Affinity.__name__) in graph.store.facts
        if new is not None:
            _require(old.computes == new.computes, f"{old.name} starts or stops computing")
            if old.body != new.body:  # as when a branch takes the place of its If
                readers_moved = all(reader.body == new.body for reader in graph.consumers(new))
                can_move = readers_moved and (new.body == ROOT or not placed)
                _require(can_move, f"{old.name} moves without its readers")
        else:
            _require(not placed, f"{old.name} is gone, but keeps its backend")
        for body in (body for _, body in old.bodies if body in graph.store.bodies):
            _require(body in graph.store.links.owner, f"body {body} has lost its owner")
            if new is None or set(old.captures) - set(new.captures):
                for member in graph.members(body):
                    self._check_op(member)

    def _check_island(self, island: Island) -> None:
        """Check that each part of a new island exists, has a backend, and was not merged before."""
        graph, facts = self._graph, self._graph.store.facts
        for part in island.parts:
            known = self._table_of.get(part) == "op" or part in graph.store.islands
            fresh = known and part not in self._merged
            placed = part not in graph or (part, Affinity.__name__) in facts
            older = part < island.id or self._table_of.get(part) == "op"
            _require(fresh and placed and older, f"{part} cannot be part of island {island.id}")
            self._merged.add(part)

    def _check_merge(self, step: Step) -> None:
        """Check that a merge attempt's details name a real edge, and agree with its changes."""
        graph, details = self._graph, step.details
        counts = {"via": 3, "sizes": 2, "numbers": 2}
        is_valid = all(_are_ids(details.get(name), count) for name, count in counts.items())
        is_valid &= len(step.about) == 2 and isinstance(details.get("sweep", 0), int)
        _require(is_valid, "the details of its merge are malformed")
        value, *ops = details["via"]
        placed = all((op, Affinity.__name__) in graph.store.facts for op in ops)
        _require(placed and value in graph.op(ops[0]).outputs, "its merge names no edge")
        made = [c.after.parts for c in step.changes if isinstance(c.after, Island)]
        _require(bool(step.reason) or made == [step.about], "its merge makes no island")
        if step.reason and step.reason.code == "cycle":
            _require(_are_ids(step.reason.details.get("path")), "its cycle has no path")

    def _raise_levels(self, changed: Sequence[Op]) -> bool:
        """Restore the topological levels below the changed ops, and return whether that worked.

        It gives up once a full sort would cost no more, which is also how a cycle ends it.
        """
        graph, levels, pending = self._graph, self._levels, deque(changed)
        for _ in range(4 * len(graph.store.ops)):
            if not pending:
                return True
            op = pending.popleft()
            least = max((levels.get(source.id, 0) + 1 for source in graph.producers(op)), default=0)
            if least > levels.get(op.id, -1):
                levels[op.id] = least
                pending += (r for r in graph.consumers(op) if levels.get(r.id, -1) <= least)
        return False


def _is_valid_io_or_constant(graph: Graph, op: Op) -> bool:
    """Whether an Input, an Output or a Constant has the ports and attributes that it must."""
    ports, others = (op.inputs, op.outputs) if op.is_a(OUTPUT) else (op.outputs, op.inputs)
    if len(ports) != 1 or ports[0] is None or others or op.bodies:
        return False
    if op.is_a(INPUT) and "capture" in op.attrs:
        return op.body != ROOT and bool(graph.owner(op.body).captured.get(op.attrs["capture"]))
    data = op.attr("value") if op.is_a(CONSTANT) else op.attr("default")
    has_data = isinstance(data, Tensor) or not (op.is_a(CONSTANT) or "default" in op.attrs)
    return has_data and isinstance(op.attr(FAR_END, ""), str)


def _are_ids(data: Any, count: int | None = None) -> bool:
    """Whether the data is a tuple of integers, and of this length if one is given."""
    all_ints = isinstance(data, tuple) and all(isinstance(item, int) for item in data)
    return all_ints and count in (None, len(data))


def _require(condition: bool, message: str) -> None:
    """Raise InvariantError with the message unless the condition holds."""
    if not condition:
        raise InvariantError(message)
