"""Which ops and values of two graphs are the same, when their ids say nothing.

Structure decides where it can, and names bridge what has changed. Constants are not matched: they
count by their data, as a part of the op that reads them. An op's bodies count as its attributes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache

from graphscope.ir.errors import WeightsError
from graphscope.ir.graph import Graph
from graphscope.ir.records import CONSTANT, INPUT, ROOT, Op
from graphscope.ir.tensor import Tensor, attribute_key


def tensor_key(tensor: Tensor) -> Hashable:
    """Weights that cannot be read are alike if their types are."""
    try:
        return attribute_key(tensor, True)
    except WeightsError:
        return attribute_key(tensor, False)


def nature(graph: Graph, op: Op) -> Hashable:
    """All of an op but its names and its operands."""
    attrs = op.attrs.items() if op.computes or op.body != ROOT else ()
    settings = sorted(
        (name, tensor_key(value) if isinstance(value, Tensor) else repr(value))
        for name, value in attrs
        if name != "capture"
    )
    bodies = tuple((name, _body_key(graph, op, body)) for name, body in op.bodies)
    return op.qualified_kind, tuple(settings), bodies, len(op.outputs)


def _body_key(graph: Graph, owner: Op, body: int) -> Hashable:
    keys: dict[int | None, Hashable] = {None: None}
    formals = [op.id for op in graph.inputs(body) if "capture" not in op.attrs]
    for op in graph._nodes(body):
        if op.is_a(INPUT):
            captured = "capture" in op.attrs
            place = owner.captures.index(op.attrs["capture"]) if captured else formals.index(op.id)
            key = hash((captured, place))
        else:
            key = hash((nature(graph, op), *(keys[value] for value in op.inputs)))
        keys |= {value: (key, n) for n, value in enumerate(op.outputs) if value is not None}
    return tuple(keys[op.inputs[0]] for op in graph.outputs(body))


class Matching:
    """`ops` and `values` lead from the ids of `new` to those of `old`. Values may correspond
    though their ops do not: a fused op gives the result of the last op that it replaces."""

    def __init__(self, old: Graph, new: Graph) -> None:
        self.old, self.new = old, new
        self.ops: dict[int, int] = {}
        self.values: dict[int, int] = {}
        self._taken_ops: set[int] = set()
        self._taken_values: set[int] = set()
        self._nature = cache(lambda graph, key: nature(graph, graph.op(key)))
        self._match_ends(old.inputs(), new.inputs())
        self._match_ends(old.outputs(), new.outputs())
        for bridge in (self._forwards, self._by_name, self._by_weights):
            bridge()
            self._forwards()
        self._backwards()
        self._forwards()

    def operand(self, graph: Graph, value: int | None) -> Hashable:
        """Equal, across the two graphs, for operands that are the same."""
        if (tensor := graph.constant(value)) is not None:
            return tensor_key(tensor)
        return value if value is None or graph is self.old else self.values.get(value, ("?", value))

    def is_changed(self, new: Op) -> bool:
        return self._signature(self.new, new) != self._signature(
            self.old, self.old.op(self.ops[new.id])
        )

    def removed(self) -> list[Op]:
        return [op for op in _ops(self.old) if op.id not in self._taken_ops]

    def added(self) -> list[Op]:
        return [op for op in _ops(self.new) if op.id not in self.ops]

    def changed(self) -> list[tuple[Op, Op]]:
        kept = (op for op in _ops(self.new) if op.id in self.ops and self.is_changed(op))
        return [(self.old.op(self.ops[op.id]), op) for op in kept]

    def _signature(self, graph: Graph, op: Op) -> Hashable:
        return self._nature(graph, op.id), *(self.operand(graph, value) for value in op.inputs)

    def _pair(self, old: Op, new: Op) -> bool:
        """Unless either is taken, or has a result that corresponds to some other value."""
        if old.id in self._taken_ops or new.id in self.ops:
            return False
        if old.qualified_kind != new.qualified_kind or len(old.outputs) != len(new.outputs):
            return False
        results = list(zip(old.outputs, new.outputs, strict=True))
        for was, now in results:
            if (was is None) != (now is None):
                return False
            if self.values.get(now or 0) != was and (
                now in self.values or was in self._taken_values
            ):
                return False
        self.ops[new.id] = old.id
        self._taken_ops.add(old.id)
        for was, now in results:
            self._correspond(was, now)
        return True

    def _correspond(self, old: int | None, new: int | None) -> bool:
        if old is None or new is None or new in self.values or old in self._taken_values:
            return False
        self.values[new] = old
        self._taken_values.add(old)
        return True

    def _match_ends(self, old: Sequence[Op], new: Sequence[Op]) -> None:
        self._pair_unique(old, new, lambda graph, op: op.name)
        rest = (
            [op for op in ops if op.id not in taken and "default" not in op.attrs]
            for ops, taken in ((old, self._taken_ops), (new, self.ops))
        )
        olds, news = rest
        for was, now in zip(olds, news, strict=True) if len(olds) == len(news) else ():
            self._pair(was, now)

    def _pair_unique(
        self, old: Iterable[Op], new: Iterable[Op], key: Callable[[Graph, Op], Hashable]
    ) -> None:
        olds = [(key(self.old, op), op) for op in old]
        news = [(key(self.new, op), op) for op in new]
        counts, by_key = Counter(k for k, _ in (*olds, *news)), dict(olds)
        for k, op in news:
            if k is not None and counts[k] == 2 and k in by_key:
                self._pair(by_key[k], op)

    def _forwards(self) -> None:
        """The same op on the same operands. Of several, the one with the same result's name."""
        alike: dict[Hashable, dict[Hashable, Op]] = {}
        for op in (op for op in self.removed() if op.computes):
            twins = alike.setdefault(self._signature(self.old, op), {})
            name = _result_name(self.old, op)
            twins[op.id if name in twins else name] = op
        names = {_result_name(self.new, op) for op in self.added()}
        for op in (op for op in self.added() if op.computes):
            if twins := alike.get(self._signature(self.new, op), {}):
                name = _result_name(self.new, op)
                spare = (key for key in twins if key not in names)
                key = name if name in twins else next(spare, next(iter(twins)))
                if self._pair(twins[key], op):
                    del twins[key]

    def _by_name(self) -> None:
        olds, news = _named(self.old), _named(self.new)
        # A name that a matched value has lost to another shows that the names have shifted.
        pairs = [
            (self.old.value(was).name, self.new.value(now).name) for now, was in self.values.items()
        ]
        if sum(a != b and b in olds for a, b in pairs) * 2 > len(pairs):
            return
        for name, value in news.items():
            if name in olds and self._correspond(olds[name], value):
                self._pair(self.old.producer(olds[name]), self.new.producer(value))

    def _by_weights(self) -> None:
        def key(graph: Graph, op: Op) -> Hashable:
            tensors = (graph.constant(value) for value in op.inputs)
            weights = tuple(tensor_key(t) for t in tensors if t and t.size > 4)
            return (self._nature(graph, op.id), weights) if weights else None

        self._pair_unique(self.removed(), self.added(), key)

    def _backwards(self) -> None:
        """What feeds the same place of the same op."""
        for op in reversed(_ops(self.new)):
            olds = self.old.op(self.ops[op.id]).inputs if op.id in self.ops else ()
            for was, now in zip(olds, op.inputs, strict=False):
                constant = self.old.constant(was) or self.new.constant(now)
                if not constant and self._correspond(was, now):
                    self._pair(self.old.producer(was), self.new.producer(now))


def _ops(graph: Graph) -> list[Op]:
    return [op for op in graph._nodes(ROOT) if not op.is_a(CONSTANT)]


def _result_name(graph: Graph, op: Op) -> str:
    return next((graph.value(value).name for value in op.outputs if value is not None), op.name)


def _named(graph: Graph) -> dict[str, int]:
    """The results whose names are theirs alone."""
    values = [graph.value(v) for op in graph.ops(ROOT) for v in op.outputs if v is not None]
    counts = Counter(value.name for value in values)
    return {value.name: value.id for value in values if counts[value.name] == 1}
