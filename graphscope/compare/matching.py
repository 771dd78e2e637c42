"""Which ops and values of two graphs are the same, when their ids say nothing.

Ops are paired by guesses, and each pair is then checked in full. So graphs with nothing removed,
added or changed are equal, however good the guesses were.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from graphscope.compare.op_signatures import Outline
from graphscope.compare.pairing import Pairing
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op


def match(old: Graph, new: Graph) -> Matching:
    """Names may have shifted and weights may have moved, so the shortest reading wins."""
    numbers: dict[Hashable, int] = {}
    before, after = Outline(old, numbers), Outline(new, numbers)
    found = []
    for way in (Pairing.by_names, Pairing.by_weights, Pairing.by_order):
        way(pairing := Pairing(before, after))
        matching = Matching(pairing)
        found.append((len(matching.removed() + matching.added() + matching.changed()), matching))
        if found[-1][0] <= 1:
            break
    return min(found, key=lambda each: each[0])[1]


class Matching:
    """`ops` and `values` lead from the ids of `new` to those of `old`. Values may correspond
    though their ops do not: a fused op gives the result of the last op that it replaces."""

    def __init__(self, pairing: Pairing) -> None:
        self.before, self.after = pairing.old, pairing.new
        self.old, self.new = self.before.graph, self.after.graph
        self.ops, self.values = pairing.ops, pairing.values
        self.bodies = {ROOT: ROOT}
        for op in (op for op in self.after.ops.values() if op.id in self.ops):  # outermost first
            was = self.partner(op)
            if self.bodies.get(op.body) != was.body or self._is_coincidence(was, op):
                self._unpair(op)
            else:
                pairs = zip(op.bodies, was.bodies, strict=True)
                self.bodies.update((mine, theirs) for (_, mine), (_, theirs) in pairs)
        inner = [(now, was) for now, was in self.values.items() if self._is_inner(now)]
        kept = sum(self.new.value(now).name == self.old.value(was).name for now, was in inner)
        self.names_hold = kept * 2 > len(inner)
        self._bridge()

    def partner(self, new: Op) -> Op:
        return self.old.op(self.ops[new.id])

    def removed(self) -> list[Op]:
        taken = set(self.ops.values())
        return [op for op in self.before.ops.values() if op.id not in taken]

    def added(self) -> list[Op]:
        return [op for op in self.after.ops.values() if op.id not in self.ops]

    def changed(self) -> list[Op]:
        """As they are in the new graph."""
        return [op for op in self.after.ops.values() if op.id in self.ops and self._differs(op)]

    def join_fusions(self) -> None:
        """An op that took in its reader gives that reader's result, so it counts as a new op."""
        taken = set(self.ops.values())
        spent: set[int | None] = set()  # some tools hand such a result's name on to the new one
        for op in (op for op in self.changed() if op.computes and not op.bodies):
            was = self.partner(op)
            readers = [key for _, key in self.before.readers[was.id]]
            if self.before.natures[was.id] != self.after.natures[op.id] and readers:
                if not taken.intersection(readers):
                    self._unpair(op)
                    spent.update(was.outputs)
        self._bridge(spent)

    def _differs(self, op: Op) -> bool:
        key = self.ops[op.id]
        wires = [(n, self.values.get(value)) for n, value in self.after.wires[op.id]]
        return (self.before.natures[key], self.before.wires[key]) != (
            self.after.natures[op.id],
            wires,
        )

    def _is_inner(self, value: int) -> bool:
        is_output = any(not reader.computes for reader in self.new.readers(value))
        return self.new.producer(value).computes and not is_output

    def _is_coincidence(self, was: Op, now: Op) -> bool:
        """Of one kind, but with no name, weights or neighbour in common."""
        if not now.computes or was.name == now.name:
            return False
        before, after = self.before, self.after
        if before.settings[was.id] == after.settings[now.id]:
            if not after.wires[now.id] or len(after.wires[now.id]) < len(after.operands[now.id]):
                return False
        theirs = {key for _, key in before.sources[was.id] + before.readers[was.id]}
        mine = after.sources[now.id] + after.readers[now.id]
        return not any(self.ops.get(key) in theirs for _, key in mine)

    def _unpair(self, op: Op) -> None:
        del self.ops[op.id]
        for value in op.outputs:
            self.values.pop(value or 0, None)

    def _bridge(self, spent: Iterable[int | None] = ()) -> None:
        """Results of removed and added ops that have one name, or feed one place."""
        olds = {value: op for op in self.removed() for value in op.outputs if value}
        news = {value: op for op in self.added() for value in op.outputs if value}
        for value in (*self.values.values(), *spent):
            olds.pop(value or 0, None)
        named = {self.old.value(value).name: value for value in olds if self.names_hold}
        pairs = [(named.get(self.new.value(value).name), value) for value in news]
        for now, was in self.ops.items():
            theirs = dict(self.before.wires[was])
            pairs += [(theirs.get(n), value) for n, value in self.after.wires[now]]
        for old, new in pairs:
            if old in olds and new in news and new not in self.values:
                if self.bodies.get(news[new].body) == olds[old].body:
                    self.values[new] = old
                    del olds[old]
