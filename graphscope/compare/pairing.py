"""Ways to guess which op of one graph is which of another. A bad guess only makes a diff longer."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence

from graphscope.compare.alignment import aligned
from graphscope.compare.op_signatures import Outline
from graphscope.ir.records import ROOT, Op

Key = Callable[[Outline, int], Hashable]


def _nature(side: Outline, key: int) -> int:
    return side.natures[key]


def _setting(side: Outline, key: int) -> int:
    return side.settings[key]


def _kind(side: Outline, key: int) -> int:
    return side.kinds[key]


def _context(side: Outline, key: int) -> Hashable:
    return side.pasts[key], side.futures[key]


def _future(side: Outline, key: int) -> Hashable:
    return side.futures[key]


def _weighted(side: Outline, key: int) -> Hashable:
    return side.natures[key] if len(side.wires[key]) < len(side.operands[key]) else None


def _name(side: Outline, key: int) -> Hashable:
    return side.kinds[key], side.ops[key].name


def _result_name(side: Outline, key: int) -> Hashable:
    results = side.ops[key].outputs
    return next(((side.kinds[key], side.graph.value(v).name) for v in results if v), None)


class Pairing:
    """`ops` and `values` lead from the ids of `new` to those of `old`."""

    def __init__(self, old: Outline, new: Outline) -> None:
        self.old, self.new = old, new
        self.ops: dict[int, int] = {}
        self.values: dict[int, int] = {}
        self._taken: set[int] = set()
        for ends in (_fed, lambda side: side.graph.outputs()):
            olds, news = ([op.id for op in ends(side)] for side in (old, new))
            self._pair_unique(_name, olds, news)
            olds, news = self._spare(olds, news)
            for was, now in zip(olds, news, strict=True) if len(olds) == len(news) else ():
                self._pair(was, now)

    def by_names(self) -> None:
        self._pair_unique(_result_name, self.old.ops, self.new.ops)
        self._forwards(_nature)
        self._pair_unique(_name, self.old.ops, self.new.ops)
        self.by_weights()

    def by_weights(self) -> None:
        for key in (_context, _weighted):
            self._pair_unique(key, self.old.ops, self.new.ops)
        self._forwards(_nature)
        self._spread(_nature, in_place=False)  # so that swapped operands are seen as that
        self.by_order()

    def by_order(self) -> None:
        for token in (_nature, _setting, _kind):
            self._forwards(token)
            self._spread(token)
            self._spread(_future)
            self._align(token)
            self._spread(_nature)
        self._pair_unique(_context, self.old.ops, self.new.ops)

    def _spare(self, olds: Iterable[int], news: Iterable[int]) -> tuple[list[int], list[int]]:
        return [k for k in olds if k not in self._taken], [k for k in news if k not in self.ops]

    def _pair(self, was: int, now: int) -> list[int]:
        """The new ops that this pairs. The ends of a body go only with their owner."""
        op = self.new.ops[now]
        if was in self._taken or now in self.ops or not (op.computes or op.body == ROOT):
            return []
        if self.old.kinds[was] != self.new.kinds[now]:
            return []
        news = [now, *self.new.ends[now]]
        for a, b in zip([was, *self.old.ends[was]], news, strict=True):
            self.ops[b] = a
            self._taken.add(a)
            results = zip(self.new.ops[b].outputs, self.old.ops[a].outputs, strict=False)
            self.values.update((mine, theirs) for mine, theirs in results if mine and theirs)
        return news

    def _pair_unique(self, key: Key, olds: Iterable[int], news: Iterable[int]) -> None:
        olds, news = self._spare(olds, news)
        self._pair_alone(
            [(key(self.old, k), k) for k in olds], [(key(self.new, k), k) for k in news]
        )

    def _pair_alone(
        self, olds: Sequence[tuple[Hashable, int]], news: Sequence[tuple[Hashable, int]]
    ) -> list[int]:
        """Those whose key is theirs alone. Twins wait for evidence from another direction."""
        theirs, paired = _groups(olds), []
        for key, mine in _groups(news).items():
            if key is not None and len(mine) == 1 == len(theirs.get(key, ())):
                paired += self._pair(theirs[key][0], mine[0])
        return paired

    def _forwards(self, token: Key) -> None:
        """The same op on the same operands."""
        old, new = self.old, self.new
        olds, news = self._spare(old.order, new.order)
        theirs = _groups([((token(old, k), *old.wires[k]), k) for k in olds])
        twins = _groups([((token(new, k), *new.wires[k]), k) for k in news])
        for key in news:
            wires = ((n, self.values.get(value)) for n, value in new.wires[key])
            found = theirs.get((token(new, key), *wires), ())
            if len(found) == 1 == len(twins[token(new, key), *new.wires[key]]):
                self._pair(found[0], key)

    def _spread(self, token: Key, *, in_place: bool = True) -> None:
        """What feeds the same op, or reads it."""
        old, new = self.old, self.new
        queue = [key for key in reversed(new.order) if key in self.ops]
        for key in queue if len(self.ops) < len(new.ops) else ():
            for theirs, mine in ((old.sources, new.sources), (old.readers, new.readers)):
                news = [(n, k) for n, k in mine[key] if k not in self.ops]
                if news:
                    olds = [(n, k) for n, k in theirs[self.ops[key]] if k not in self._taken]
                    queue += self._pair_alone(
                        [((n * in_place, token(old, k)), k) for n, k in olds],
                        [((n * in_place, token(new, k)), k) for n, k in news],
                    )

    def _align(self, token: Callable[[Outline, int], int]) -> None:
        """What lies between two edits has no paired neighbour, so line up the two orders. Each
        stretch of unpaired ops goes with the one that follows the same op."""
        theirs = _stretches(self.old.order, {key: key for key in self._taken})
        for after, news in _stretches(self.new.order, self.ops).items():
            olds = theirs.get(after, [])
            a, b = [token(self.old, k) for k in olds], [token(self.new, k) for k in news]
            for i, j in aligned(a, b):
                self._pair(olds[i], news[j])


def _fed(side: Outline) -> list[Op]:
    return [op for op in side.graph.inputs() if "default" not in op.attrs]


def _groups(items: Sequence[tuple[Hashable, int]]) -> dict[Hashable, list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for key, item in dict.fromkeys(items):
        groups.setdefault(key, []).append(item)
    return groups


def _stretches(order: Sequence[int], paired: dict[int, int]) -> dict[int, list[int]]:
    stretches: dict[int, list[int]] = {}
    after = ROOT
    for key in order:
        if key in paired:
            after = paired[key]
        else:
            stretches.setdefault(after, []).append(key)
    return stretches
