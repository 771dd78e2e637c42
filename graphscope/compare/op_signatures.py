"""A graph as the matcher sees it: one flat list of ops, bodies included. Constants and captures are
looked through, so a weight counts by its data, as a part of the op that reads it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from graphscope.base.errors import WeightsError
from graphscope.ir.graph import Graph
from graphscope.ir.records import CONSTANT, INPUT, NO_ATTRS, ROOT, Op
from graphscope.ir.tensor import Tensor, attribute_key
from graphscope.ops.schema import effective_attribute

Tokens = dict[int, int]  # by op id; equal, across the two graphs, for ops that are alike


def data_key(value: object) -> Hashable:
    """Weights that cannot be read are alike if their types are."""
    try:
        return attribute_key(value, True)
    except WeightsError:
        return attribute_key(value, False)


def settings_of(graph: Graph, op: Op) -> dict[str, Any]:
    """Its attributes, but for those that only spell out a default, as some tools do on saving."""
    if not op.computes:
        return {name: value for name, value in op.attrs.items() if name == "default"}
    bare, found = replace(op, attrs=NO_ATTRS), {}
    for name, value in sorted(op.attrs.items()):
        default = None if op.domain else effective_attribute(graph, bare, name)
        each = isinstance(value, tuple) and isinstance(default, int) and set(value) == {default}
        if not each and repr(value) != repr(default):
            found[name] = value
    return found


def origin(graph: Graph, value: int | None) -> int | None:
    """The value, or the outer one that it stands for."""
    while value is not None and (op := graph.producer(value)).is_a(INPUT) and "capture" in op.attrs:
        value = graph.owner(op.body).captured[op.attrs["capture"]]
    return value


class Outline:
    """`kinds`, `settings` and `natures` tell ops apart ever more finely: by kind, by attributes
    too, and by weights too. `pasts` and `futures` add all that is upstream or downstream."""

    def __init__(self, graph: Graph, numbers: dict[Hashable, int]) -> None:
        self.graph, self._numbers = graph, numbers
        nodes = (op for op in graph.all_nodes() if not op.is_a(CONSTANT))
        self.ops = {op.id: op for op in nodes if op.computes or "capture" not in op.attrs}
        self.operands: dict[int, list[int | None]] = {}
        self.wires: dict[int, list[tuple[int, int]]] = {}  # position and value, of no constants
        self.sources: dict[int, list[tuple[int, int]]] = {}  # position and op
        self.readers: dict[int, list[tuple[int, int]]] = {key: [] for key in self.ops}
        self.ends: dict[int, list[int]] = {}  # the inputs and outputs of an op's bodies
        self.kinds: Tokens = {}
        self.settings: Tokens = {}
        self.natures: Tokens = {}
        for op in self.ops.values():
            self._describe(op)
        self.pasts: Tokens = {}
        self.futures: Tokens = {}
        order = self._walk(list(self.ops))
        for key in order:
            feeders = (self.pasts[source] for source in self._feeders(key))
            self.pasts[key] = hash((self.natures[key], *feeders))
        for key in reversed(order):
            readers = sorted((n, self.futures[reader]) for n, reader in self.readers[key])
            self.futures[key] = hash((self.natures[key], *readers))
        outputs = [op.id for op in graph.outputs()]
        loose = sorted((key for key in order if not self.readers[key]), key=self.pasts.__getitem__)
        self.order = self._walk([*outputs, *loose])  # owes nothing to names or to the file's order

    def _describe(self, op: Op) -> None:
        graph, key = self.graph, op.id
        operands = self.operands[key] = [origin(graph, value) for value in op.operands]
        while operands and operands[-1] is None:
            operands.pop()
        weights = [(n, t) for n, value in enumerate(operands) if (t := graph.constant(value))]
        self.wires[key] = [(n, v) for n, v in enumerate(operands) if v and not graph.constant(v)]
        self.sources[key] = [(n, graph.producer(value).id) for n, value in self.wires[key]]
        for position, source in self.sources[key]:
            self.readers[source].append((position, key))
        bodies = [(label, graph.inputs(b), graph.outputs(b)) for label, b in op.bodies]
        ends = [(label, [e.id for e in i + o if e.id in self.ops]) for label, i, o in bodies]
        self.ends[key] = [end for _, keys in ends for end in keys]
        owner = None if op.body == ROOT else graph.owner(op.body)
        label = owner and next(label for label, body in owner.bodies if body == op.body)
        sizes = [(label, [self.ops[end].kind for end in keys]) for label, keys in ends]
        self.kinds[key] = self._number(op.qualified_kind, label, repr(sizes))
        attrs = settings_of(graph, op)
        results = tuple(n for n, value in enumerate(op.outputs) if value is not None)
        is_input = op.is_a(INPUT) and op.body == ROOT and not attrs
        shown = (name if isinstance(v, Tensor) else (name, repr(v)) for name, v in attrs.items())
        declared = graph.value(op.outputs[0]).type if is_input else None
        self.settings[key] = self._number(self.kinds[key], results, declared, *shown)
        held = [(name, value) for name, value in attrs.items() if isinstance(value, Tensor)]
        data = ((place, data_key(tensor)) for place, tensor in (*weights, *held))
        self.natures[key] = self._number(self.settings[key], "data", *data)

    def _number(self, *parts: Hashable) -> int:
        return self._numbers.setdefault(parts, len(self._numbers))

    def _feeders(self, key: int) -> list[int]:
        return [source for _, source in self.sources[key]] + self.ends[key]

    def _walk(self, starts: list[int]) -> list[int]:
        """Each op after what feeds it, depth first."""
        order, seen, stack = [], set(), [(ROOT, iter(starts))]
        while stack:
            key = next((key for key in stack[-1][1] if key not in seen), None)
            if key is None:
                order.append(stack.pop()[0])
            else:
                seen.add(key)
                stack.append((key, iter(self._feeders(key))))
        return order[:-1]
