"""How two models differ: in their ops, weights, inputs, outputs and opsets."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graphscope.base.errors import WeightsError
from graphscope.base.wording import plural
from graphscope.compare.matching import Matching, match
from graphscope.compare.op_signatures import data_key, explicit_attributes
from graphscope.compare.patcher import GraphPatcher
from graphscope.compare.regions import whole_region
from graphscope.ir.graph import Graph
from graphscope.ir.islands import IslandModel
from graphscope.ir.records import INPUT, ROOT, Op
from graphscope.ir.tensor import Tensor
from graphscope.ops.dialects import is_drawing


class OpEdit(NamedTuple):
    """A change to one attribute, operand or other property of an op.

    For an operand, `before` and `after` are value ids.
    """

    op: Op
    what: str
    before: Any
    after: Any
    is_operand: bool = False


class WeightEdit(NamedTuple):
    """A change to a constant operand or a tensor attribute of an op."""

    op: Op
    what: str
    before: Tensor
    after: Tensor
    max_abs_diff: float | None  # None if the shapes differ, or it is not a finite number


@dataclass
class Comparison:
    """Every difference between two graphs."""

    matching: Matching
    removed: list[Op]
    added: list[Op]
    opsets: list[tuple[str, int, int]]
    edits: list[OpEdit] = field(default_factory=list)
    weights: list[WeightEdit] = field(default_factory=list)
    unread: int = 0  # weights whose data one side or both lack

    @property
    def same(self) -> bool:
        """Whether no difference was found. Weights that could not be read may still differ."""
        return not (self.removed or self.added or self.opsets or self.edits or self.weights)

    def overlay(self) -> Graph:
        """Build the second graph with the first one's ids, so that the two can be drawn as one."""
        patcher = GraphPatcher(
            self.matching, itertools.count(self.matching.old.store.first_free_id())
        )
        patcher.apply(whole_region(self.matching))
        return patcher.graph


def compare_graphs(old: Graph, new: Graph) -> Comparison:
    """Match two graphs, and list every difference between them."""
    matching = match(old, new)
    removed, added = (
        [op for op in ops if op.computes or op.body == ROOT]
        for ops in (matching.removed(), matching.added())
    )
    found = Comparison(matching, removed, added, changed_opsets(old, new), changed_io(matching))
    for op in (op for op in matching.after.ops.values() if op.id in matching.ops):
        _compare_op(found, matching.old_op(op), op)
        found.edits += _type_edits(matching, op) if not op.computes and op.body == ROOT else ()
    if is_drawing(old) and is_drawing(new):  # a model has no islands to set against a trace's
        found.edits += _island_edits(matching)
    return found


def _island_edits(matching: Matching) -> Iterator[OpEdit]:
    """Yield an edit for each op that shares its island with other ops than before."""
    old, new = IslandModel(matching.old).island_of, IslandModel(matching.new).island_of
    homes = [(now, old.get(was), new.get(now)) for now, was in matching.ops.items()]
    links = {(a, b) for _, a, b in homes}
    olds, news = Counter(a for a, _ in links), Counter(b for _, b in links)
    for key, a, b in homes:
        if (a or b) and not (a and b and a.tag == b.tag and olds[a] == news[b] == 1):
            was, now = (i and f"{i.tag or i.label}, {plural(len(i.ops), 'op')}" for i in (a, b))
            yield OpEdit(matching.new.op(key), "island", was, now)


def changed_opsets(old: Graph, new: Graph) -> list[tuple[str, int, int]]:
    """List each domain that both graphs use at different versions, with the two versions.

    One op can mean different things in two versions.
    """
    used = {op.domain for op in old.ops()} & {op.domain for op in new.ops()}
    versions = ((domain, old.opset(domain), new.opset(domain)) for domain in sorted(used))
    return [(domain, a, b) for domain, a, b in versions if a and b and a != b]


def changed_io(matching: Matching) -> list[OpEdit]:
    """List the inputs and outputs that moved, or were renamed while other values were not."""
    io = matching.new.required_inputs(), matching.new.outputs()
    ports = [[op for op in ops if op.id in matching.ops] for ops in io]
    keeps_a_name = any(matching.old_op(op).name == op.name for ops in ports for op in ops)
    edits = []
    for ops in ports:
        olds = sorted((matching.old_op(op) for op in ops), key=lambda op: (op.rank, op.id))
        places = {op.id: n for n, op in enumerate(olds)}
        for n, op in enumerate(ops):
            was = matching.old_op(op)
            if was.name != op.name and (keeps_a_name or matching.names_are_stable):
                edits.append(OpEdit(op, "name", was.name, op.name))
            if places[was.id] != n:
                edits.append(OpEdit(op, "position", places[was.id], n))
    return edits


def _type_edits(matching: Matching, op: Op) -> Iterator[OpEdit]:
    """Yield the changes to the dtype and shape of a graph input or output."""

    def declared(graph: Graph, port: Op, what: str) -> Any:
        return port.attr(what, getattr(graph.value((port.outputs or port.inputs)[0]), what))

    for what in ("dtype", "shape"):
        a, b = declared(matching.old, matching.old_op(op), what), declared(matching.new, op, what)
        if a != b and (op.is_a(INPUT) or _contradict(a, b)):
            yield OpEdit(op, what, a, b)


def _contradict(a: Any, b: Any) -> bool:
    """Whether two dtypes or shapes that are unequal cannot both be true of one output.

    Exporters know more or less about an output, and make up names for its dynamic dimensions.
    """
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        sized = (pair for pair in zip(a, b, strict=True) if int in map(type, pair))
        return any(x != y and None not in (x, y) for x, y in sized)
    return a is not None and b is not None


def _compare_op(found: Comparison, was: Op, op: Op) -> None:
    """Add to `found` the changes to a matched op's operands, attributes and outputs."""
    matching = found.matching
    old, new = matching.old, matching.new
    operands = matching.before.operands[was.id], matching.after.operands[op.id]
    for n, (a, b) in enumerate(itertools.zip_longest(*operands)):
        if (x := old.constant(a)) and (y := new.constant(b)):
            _compare_weights(found, op, f"input {n}", x, y)
        elif a != (b and matching.values.get(b, -1)):
            found.edits.append(OpEdit(op, f"input {n}", a, b, is_operand=True))
    old_attrs, new_attrs = explicit_attributes(old, was), explicit_attributes(new, op)
    for name in sorted(old_attrs.keys() | new_attrs.keys()):
        before, after = old_attrs.get(name), new_attrs.get(name)
        if isinstance(before, Tensor) and isinstance(after, Tensor):
            _compare_weights(found, op, name, before, after)
        elif data_key(before) != data_key(after):
            found.edits.append(OpEdit(op, name, was.attr(name), op.attr(name)))
    results = [tuple(n for n, value in enumerate(each.outputs) if value) for each in (was, op)]
    if results[0] != results[1]:
        found.edits.append(OpEdit(op, "results", results[0], results[1]))


def _compare_weights(found: Comparison, op: Op, what: str, a: Tensor, b: Tensor) -> None:
    """Add a WeightEdit to `found` if two tensors differ, or count them as unreadable."""
    if a.type != b.type:
        found.weights.append(WeightEdit(op, what, a, b, None))
        return
    try:
        if a.digest() != b.digest():
            found.weights.append(WeightEdit(op, what, a, b, _max_abs_diff(a, b)))
    except WeightsError:
        found.unread += 1


def _max_abs_diff(a: Tensor, b: Tensor) -> float | None:
    """The largest difference between two tensors of one type, or None if it is not finite."""
    if a.dtype == "string":
        return None
    wide = np.complex128 if "complex" in a.dtype else np.float64
    with np.errstate(all="ignore"):
        x, y = a.array().astype(wide), b.array().astype(wide)
        agree = (x == y) | (np.isnan(x) & np.isnan(y))
        largest = float(np.where(agree, 0, np.abs(x - y)).max(initial=0))
    return largest if np.isfinite(largest) else None
