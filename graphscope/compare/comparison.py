"""How two models differ: their ops, their weights, their ends and their opsets."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graphscope.base.errors import WeightsError
from graphscope.compare.matching import Matching, match
from graphscope.compare.op_signatures import data_key, settings_of
from graphscope.compare.patcher import Replay
from graphscope.compare.regions import whole_region
from graphscope.ir.graph import Graph
from graphscope.ir.islands import IslandModel
from graphscope.ir.records import INPUT, ROOT, Op
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import plural
from graphscope.ops.dialects import is_drawing


class Edit(NamedTuple):
    """Of an operand, `before` and `after` are value ids."""

    op: Op
    what: str
    before: Any
    after: Any
    is_operand: bool = False


class WeightEdit(NamedTuple):
    op: Op
    what: str
    before: Tensor
    after: Tensor
    max_abs_diff: float | None  # None if the shapes differ, or it is not a finite number


@dataclass
class Comparison:
    matching: Matching
    removed: list[Op]
    added: list[Op]
    opsets: list[tuple[str, int, int]]
    edits: list[Edit] = field(default_factory=list)
    weights: list[WeightEdit] = field(default_factory=list)
    unread: int = 0  # weights whose data one side or both lack

    @property
    def same(self) -> bool:
        return not (self.removed or self.added or self.opsets or self.edits or self.weights)

    def overlay(self) -> Graph:
        """The second graph with the ids of the first, so that the two can be drawn as one."""
        replay = Replay(self.matching, itertools.count(self.matching.old.store.first_free_id()))
        replay.apply(whole_region(self.matching))
        return replay.graph


def compare_graphs(old: Graph, new: Graph) -> Comparison:
    matching = match(old, new)
    removed, added = (
        [op for op in ops if op.computes or op.body == ROOT]
        for ops in (matching.removed(), matching.added())
    )
    found = Comparison(matching, removed, added, changed_opsets(old, new), changed_ends(matching))
    for op in (op for op in matching.after.ops.values() if op.id in matching.ops):
        _compare_op(found, matching.partner(op), op)
        found.edits += _retyped(matching, op) if not op.computes and op.body == ROOT else ()
    if is_drawing(old) and is_drawing(new):  # a model has no islands to set against a trace's
        found.edits += _regrouped(matching)
    return found


def _regrouped(matching: Matching) -> Iterator[Edit]:
    """Ops that share their island with other ops than before."""
    old, new = IslandModel(matching.old).of_op, IslandModel(matching.new).of_op
    homes = [(now, old.get(was), new.get(now)) for now, was in matching.ops.items()]
    links = {(a, b) for _, a, b in homes}
    olds, news = Counter(a for a, _ in links), Counter(b for _, b in links)
    for key, a, b in homes:
        if (a or b) and not (a and b and a.tag == b.tag and olds[a] == news[b] == 1):
            was, now = (i and f"{i.tag or i.label}, {plural(len(i.ops), 'op')}" for i in (a, b))
            yield Edit(matching.new.op(key), "island", was, now)


def changed_opsets(old: Graph, new: Graph) -> list[tuple[str, int, int]]:
    """Of the domains that both use. One op can mean different things in two versions."""
    used = {op.domain for op in old.ops()} & {op.domain for op in new.ops()}
    versions = ((domain, old.opset(domain), new.opset(domain)) for domain in sorted(used))
    return [(domain, a, b) for domain, a, b in versions if a and b and a != b]


def changed_ends(matching: Matching) -> list[Edit]:
    """Inputs and outputs that moved, or were renamed while other values were not."""
    fed = [op for op in matching.new.inputs() if "default" not in op.attrs]
    ends = [[op for op in ops if op.id in matching.ops] for ops in (fed, matching.new.outputs())]
    keeps_a_name = any(matching.partner(op).name == op.name for ops in ends for op in ops)
    edits = []
    for ops in ends:
        olds = sorted((matching.partner(op) for op in ops), key=lambda op: (op.rank, op.id))
        places = {op.id: n for n, op in enumerate(olds)}
        for n, op in enumerate(ops):
            was = matching.partner(op)
            if was.name != op.name and (keeps_a_name or matching.names_hold):
                edits.append(Edit(op, "name", was.name, op.name))
            if places[was.id] != n:
                edits.append(Edit(op, "position", places[was.id], n))
    return edits


def _retyped(matching: Matching, op: Op) -> Iterator[Edit]:
    def declared(graph: Graph, end: Op, what: str) -> Any:
        return end.attr(what, getattr(graph.value((end.outputs or end.inputs)[0]), what))

    for what in ("dtype", "shape"):
        a, b = declared(matching.old, matching.partner(op), what), declared(matching.new, op, what)
        if a != b and (op.is_a(INPUT) or _contradict(a, b)):
            yield Edit(op, what, a, b)


def _contradict(a: Any, b: Any) -> bool:
    """Tools know more or less about an output, and make up names for its free sizes."""
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        sized = (pair for pair in zip(a, b, strict=True) if int in map(type, pair))
        return any(x != y and None not in (x, y) for x, y in sized)
    return a is not None and b is not None


def _compare_op(found: Comparison, was: Op, op: Op) -> None:
    matching = found.matching
    old, new = matching.old, matching.new
    operands = matching.before.operands[was.id], matching.after.operands[op.id]
    for n, (a, b) in enumerate(itertools.zip_longest(*operands)):
        if (x := old.constant(a)) and (y := new.constant(b)):
            _compare_weights(found, op, f"input {n}", x, y)
        elif a != (b and matching.values.get(b, -1)):
            found.edits.append(Edit(op, f"input {n}", a, b, is_operand=True))
    theirs, mine = settings_of(old, was), settings_of(new, op)
    for name in sorted(theirs.keys() | mine.keys()):
        before, after = theirs.get(name), mine.get(name)
        if isinstance(before, Tensor) and isinstance(after, Tensor):
            _compare_weights(found, op, name, before, after)
        elif data_key(before) != data_key(after):
            found.edits.append(Edit(op, name, was.attr(name), op.attr(name)))
    results = [tuple(n for n, value in enumerate(each.outputs) if value) for each in (was, op)]
    if results[0] != results[1]:
        found.edits.append(Edit(op, "results", results[0], results[1]))


def _compare_weights(found: Comparison, op: Op, what: str, a: Tensor, b: Tensor) -> None:
    if a.type != b.type:
        found.weights.append(WeightEdit(op, what, a, b, None))
        return
    try:
        if a.digest() != b.digest():
            found.weights.append(WeightEdit(op, what, a, b, _distance(a, b)))
    except WeightsError:
        found.unread += 1


def _distance(a: Tensor, b: Tensor) -> float | None:
    if a.dtype == "string":
        return None
    wide = np.complex128 if "complex" in a.dtype else np.float64
    with np.errstate(all="ignore"):
        x, y = a.array().astype(wide), b.array().astype(wide)
        agree = (x == y) | (np.isnan(x) & np.isnan(y))
        largest = float(np.where(agree, 0, np.abs(x - y)).max(initial=0))
    return largest if np.isfinite(largest) else None
