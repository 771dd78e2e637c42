"""Heuristics that guess which op of one graph is which of another.

A bad guess only makes a diff longer.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence

from graphscope.compare.alignment import align
from graphscope.compare.op_signatures import OpSignatures
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT

# What an op is known by, given its graph's signatures and its id. None matches nothing.
OpKey = Callable[[OpSignatures, int], Hashable]


def _weights_key(side: OpSignatures, key: int) -> int:
    """Identify an op by its kind, attributes and weights."""
    return side.with_weights[key]


def _attrs_key(side: OpSignatures, key: int) -> int:
    """Identify an op by its kind and attributes."""
    return side.with_attrs[key]


def _kind_key(side: OpSignatures, key: int) -> int:
    """Identify an op by its kind alone."""
    return side.by_kind[key]


def _context_key(side: OpSignatures, key: int) -> Hashable:
    """Identify an op by everything upstream and downstream of it."""
    return side.upstream[key], side.downstream[key]


def _downstream_key(side: OpSignatures, key: int) -> Hashable:
    """Identify an op by everything downstream of it."""
    return side.downstream[key]


def _key_if_weighted(side: OpSignatures, key: int) -> Hashable:
    """Identify an op by its weights, or give None if it has no constant operand."""
    return side.with_weights[key] if len(side.edges[key]) < len(side.operands[key]) else None


def _name_key(side: OpSignatures, key: int) -> Hashable:
    """Identify an op by its kind and name."""
    return side.by_kind[key], side.ops[key].name


def _output_name_key(side: OpSignatures, key: int) -> Hashable:
    """Identify an op by its kind and the name of its first output."""
    results = side.ops[key].outputs
    return next(((side.by_kind[key], side.graph.value(v).name) for v in results if v), None)


class Pairing:
    """A growing set of guesses that an op of the new graph is an op of the old one.

    `ops` and `values` map the ids of `new` to those of `old`. Inputs and outputs are paired at
    once.
    """

    def __init__(self, old: OpSignatures, new: OpSignatures) -> None:
        self.old, self.new = old, new
        self.ops: dict[int, int] = {}
        self.values: dict[int, int] = {}
        self._taken: set[int] = set()
        for ports in (Graph.required_inputs, Graph.outputs):
            olds, news = ([op.id for op in ports(side.graph)] for side in (old, new))
            self._pair_unique(_name_key, olds, news)
            olds, news = self._unpaired(olds, news)
            for was, now in zip(olds, news, strict=True) if len(olds) == len(news) else ():
                self._pair(was, now)

    def pair_by_names(self) -> None:
        """Pair ops by their names and their outputs' names, and the rest as `pair_by_weights`."""
        self._pair_unique(_output_name_key, self.old.ops, self.new.ops)
        self._pair_by_operands(_weights_key)
        self._pair_unique(_name_key, self.old.ops, self.new.ops)
        self.pair_by_weights()

    def pair_by_weights(self) -> None:
        """Pair ops that have a unique context or weights, and the rest as `pair_by_order`."""
        if self._is_complete():
            return
        for key in (_context_key, _key_if_weighted):
            self._pair_unique(key, self.old.ops, self.new.ops)
        self._pair_by_operands(_weights_key)
        self._pair_neighbours(_weights_key, same_position=False)  # to see swapped operands
        self.pair_by_order()

    def pair_by_order(self) -> None:
        """Pair ops by their place among those already paired, under ever coarser signatures."""
        for key_of in (_weights_key, _attrs_key, _kind_key):
            if self._is_complete():
                return
            self._pair_by_operands(key_of)
            self._pair_neighbours(key_of)
            self._pair_neighbours(_downstream_key)
            self._pair_by_alignment(key_of)
            self._pair_neighbours(_weights_key)
        self._pair_unique(_context_key, self.old.ops, self.new.ops)

    def _is_complete(self) -> bool:
        """Whether no kind of op has one left over on both sides."""
        olds, news = self._unpaired(self.old.ops, self.new.ops)
        return {self.old.by_kind[k] for k in olds}.isdisjoint(self.new.by_kind[k] for k in news)

    def _unpaired(self, olds: Iterable[int], news: Iterable[int]) -> tuple[list[int], list[int]]:
        """Filter old and new op ids down to those that have no partner yet."""
        return [k for k in olds if k not in self._taken], [k for k in news if k not in self.ops]

    def _pair(self, was: int, now: int) -> list[int]:
        """Pair two ops if both are free and of one kind, and return the new ops that this pairs.

        The inputs and outputs of a body are paired only along with their owner.
        """
        op = self.new.ops[now]
        if was in self._taken or now in self.ops or not (op.computes or op.body == ROOT):
            return []
        if self.old.by_kind[was] != self.new.by_kind[now]:
            return []
        news = [now, *self.new.body_io[now]]
        for a, b in zip([was, *self.old.body_io[was]], news, strict=True):
            self.ops[b] = a
            self._taken.add(a)
            results = zip(self.new.ops[b].outputs, self.old.ops[a].outputs, strict=False)
            self.values.update((new, old) for new, old in results if new and old)
        return news

    def _pair_unique(self, key: OpKey, olds: Iterable[int], news: Iterable[int]) -> None:
        """Pair the unpaired ops whose key occurs exactly once on each side."""
        olds, news = self._unpaired(olds, news)
        old_keys = [(key(self.old, k), k) for k in olds]
        self._pair_singletons(old_keys, [(key(self.new, k), k) for k in news])

    def _pair_singletons(
        self, olds: Sequence[tuple[Hashable, int]], news: Sequence[tuple[Hashable, int]]
    ) -> list[int]:
        """Pair the (key, op id) entries whose key is unique on each side; return the new ops.

        Ops that share a key wait for evidence from another direction.
        """
        old_groups, paired = _group_by_key(olds), []
        for key, group in _group_by_key(news).items():
            if key is not None and len(group) == 1 == len(old_groups.get(key, ())):
                paired += self._pair(old_groups[key][0], group[0])
        return paired

    def _pair_by_operands(self, key_of: OpKey) -> None:
        """Pair ops that have the same key and already paired operands, in topological order."""
        old, new = self.old, self.new
        olds, news = self._unpaired(old.order, new.order)
        old_groups = _group_by_key([((key_of(old, k), *old.edges[k]), k) for k in olds])
        twins = _group_by_key([((key_of(new, k), *new.edges[k]), k) for k in news])
        for key in news:
            edges = ((n, self.values.get(value)) for n, value in new.edges[key])
            found = old_groups.get((key_of(new, key), *edges), ())
            if len(found) == 1 == len(twins[key_of(new, key), *new.edges[key]]):
                self._pair(found[0], key)

    def _pair_neighbours(self, key_of: OpKey, *, same_position: bool = True) -> None:
        """Pair the producers and consumers of paired ops by their keys, spreading outwards."""
        old, new = self.old, self.new
        directions = (old.producers, new.producers), (old.readers, new.readers)
        queue = [key for key in reversed(new.order) if key in self.ops]
        for key in queue if len(self.ops) < len(new.ops) else ():
            for old_edges, new_edges in directions:
                news = [(n, k) for n, k in new_edges[key] if k not in self.ops]
                if news:
                    olds = [(n, k) for n, k in old_edges[self.ops[key]] if k not in self._taken]
                    queue += self._pair_singletons(
                        [((n * same_position, key_of(old, k)), k) for n, k in olds],
                        [((n * same_position, key_of(new, k)), k) for n, k in news],
                    )

    def _pair_by_alignment(self, key_of: Callable[[OpSignatures, int], int]) -> None:
        """Pair ops by aligning each run of unpaired ops with the run after the same old op.

        This finds what lies between two edits, which has no paired neighbour.
        """
        old_runs = _unpaired_runs(self.old.order, {key: key for key in self._taken})
        for after, news in _unpaired_runs(self.new.order, self.ops).items():
            olds = old_runs.get(after, [])
            a, b = [key_of(self.old, k) for k in olds], [key_of(self.new, k) for k in news]
            for i, j in align(a, b):
                self._pair(olds[i], news[j])


def _group_by_key(items: Sequence[tuple[Hashable, int]]) -> dict[Hashable, list[int]]:
    """Group (key, op id) entries by key, without repeats."""
    groups: dict[Hashable, list[int]] = {}
    for key, item in dict.fromkeys(items):
        groups.setdefault(key, []).append(item)
    return groups


def _unpaired_runs(order: Sequence[int], paired: dict[int, int]) -> dict[int, list[int]]:
    """Split an order into runs of unpaired ops, each under the old id of the op before it."""
    runs: dict[int, list[int]] = {}
    after = ROOT
    for key in order:
        if key in paired:
            after = paired[key]
        else:
            runs.setdefault(after, []).append(key)
    return runs
