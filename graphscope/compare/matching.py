"""Matching the ops and values of two graphs whose ids are unrelated.

Ops are paired by guesses, and each pair is then checked in full. So graphs with nothing removed,
added or changed are equal, however good the guesses were.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable

from graphscope.compare.op_signatures import OpSignatures
from graphscope.compare.pairing import Pairing
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op


def match(old: Graph, new: Graph) -> Matching:
    """Match two graphs by each pairing strategy, and return the result with the fewest edits.

    Names may have shifted and weights may have moved, so no one strategy is always best.
    """
    numbers: dict[Hashable, int] = {}
    before, after = OpSignatures(old, numbers), OpSignatures(new, numbers)
    found, fewest = [], max(1, _fewest_edits(before, after))
    for strategy in (Pairing.pair_by_names, Pairing.pair_by_weights, Pairing.pair_by_order):
        strategy(pairing := Pairing(before, after))
        matching = Matching(pairing)
        found.append((len(matching.removed() + matching.added() + matching.changed()), matching))
        if found[-1][0] <= fewest:
            break
    return min(found, key=lambda each: each[0])[1]


def _fewest_edits(before: OpSignatures, after: OpSignatures) -> int:
    """A count of edits that no matching can beat.

    Only ops of one kind can be paired, and a pair is an edit unless all else is equal too.
    """
    kinds = Counter(before.by_kind.values()) | Counter(after.by_kind.values())
    equal = Counter(before.with_weights.values()) & Counter(after.with_weights.values())
    return kinds.total() - equal.total()


class Matching:
    """Which ops, values and bodies of a new graph correspond to which of an old one.

    `ops`, `values` and `bodies` map the ids of `new` to those of `old`; `before` and `after` are
    the two graphs' signatures. Values may correspond though their ops do not: a fused op gives the
    result of the last op that it replaces.
    """

    def __init__(self, pairing: Pairing) -> None:
        self.before, self.after = pairing.old, pairing.new
        self.old, self.new = self.before.graph, self.after.graph
        self.ops, self.values = pairing.ops, pairing.values
        self.bodies = {ROOT: ROOT}
        for op in (op for op in self.after.ops.values() if op.id in self.ops):  # outermost first
            was = self.old_op(op)
            if self.bodies.get(op.body) != was.body or self._is_coincidence(was, op):
                self._unpair(op)
            else:
                pairs = zip(op.bodies, was.bodies, strict=True)
                self.bodies.update((new, old) for (_, new), (_, old) in pairs)
        inner = [(now, was) for now, was in self.values.items() if self._is_intermediate(now)]
        kept = sum(self.new.value(now).name == self.old.value(was).name for now, was in inner)
        self.names_are_stable = kept * 2 > len(inner)
        self._pair_orphan_values()

    def old_op(self, new: Op) -> Op:
        """The op of the old graph that is matched with this op of the new one."""
        return self.old.op(self.ops[new.id])

    def removed(self) -> list[Op]:
        """The old graph's ops that have no match."""
        taken = set(self.ops.values())
        return [op for op in self.before.ops.values() if op.id not in taken]

    def added(self) -> list[Op]:
        """The new graph's ops that have no match."""
        return [op for op in self.after.ops.values() if op.id not in self.ops]

    def changed(self) -> list[Op]:
        """The new graph's matched ops whose attributes, weights or operands differ."""
        return [op for op in self.after.ops.values() if op.id in self.ops and self._differs(op)]

    def unpair_fused_ops(self) -> None:
        """Count a changed op whose old consumers are all gone as a new op that fuses them."""
        taken = set(self.ops.values())
        excluded: set[int | None] = set()  # a compiler may give such an output's name to the new op
        for op in (op for op in self.changed() if op.computes and not op.bodies):
            was = self.old_op(op)
            readers = [key for _, key in self.before.readers[was.id]]
            if self.before.with_weights[was.id] != self.after.with_weights[op.id] and readers:
                if not taken.intersection(readers):
                    self._unpair(op)
                    excluded.update(was.outputs)
        self._pair_orphan_values(excluded)

    def _differs(self, op: Op) -> bool:
        """Whether a new op's attributes, weights or operands differ from its match's."""
        key, old, new = self.ops[op.id], self.before, self.after
        edges = [(n, self.values.get(value)) for n, value in new.edges[op.id]]
        return old.with_weights[key] != new.with_weights[op.id] or old.edges[key] != edges

    def _is_intermediate(self, value: int) -> bool:
        """Whether a value of the new graph is neither an input, a constant nor an output."""
        is_output = any(not reader.computes for reader in self.new.readers(value))
        return self.new.producer(value).computes and not is_output

    def _is_coincidence(self, was: Op, now: Op) -> bool:
        """Whether two paired ops share their kind, but no name, attributes or neighbour."""
        if not now.computes or was.name == now.name:
            return False
        before, after = self.before, self.after
        if before.with_attrs[was.id] == after.with_attrs[now.id]:
            if not after.edges[now.id] or len(after.edges[now.id]) < len(after.operands[now.id]):
                return False
        old_neighbours = {key for _, key in before.producers[was.id] + before.readers[was.id]}
        neighbours = after.producers[now.id] + after.readers[now.id]
        return not any(self.ops.get(key) in old_neighbours for _, key in neighbours)

    def _unpair(self, op: Op) -> None:
        """Drop a new op and its outputs from the matching."""
        del self.ops[op.id]
        for value in op.outputs:
            self.values.pop(value or 0, None)

    def _pair_orphan_values(self, excluded: Iterable[int | None] = ()) -> None:
        """Match outputs of removed and added ops that have one name, or feed the same operand."""
        olds = {value: op for op in self.removed() for value in op.outputs if value}
        news = {value: op for op in self.added() for value in op.outputs if value}
        for value in (*self.values.values(), *excluded):
            olds.pop(value or 0, None)
        named = {self.old.value(value).name: value for value in olds if self.names_are_stable}
        pairs = [(named.get(self.new.value(value).name), value) for value in news]
        for now, was in self.ops.items():
            old_edges = dict(self.before.edges[was])
            pairs += [(old_edges.get(n), value) for n, value in self.after.edges[now]]
        for old, new in pairs:
            if old in olds and new in news and new not in self.values:
                if self.bodies.get(news[new].body) == olds[old].body:
                    self.values[new] = old
                    del olds[old]
