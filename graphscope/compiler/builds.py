"""Building islands, and reusing a build when a reshape leaves its island as it was."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from graphscope.backends.hosts import serves_any_shape
from graphscope.ir.graph import Graph
from graphscope.ir.records import CONSTANT
from graphscope.ir.tensor import attribute_key
from graphscope.ops.interpret import Runner
from graphscope.plugin import Backend

_SPARE_SETS = 4  # how many programs' worth of builds are kept


@dataclass(frozen=True)
class Build:
    backend: Backend
    island: Graph
    runner: Runner

    def run(self, operands: list[Any]) -> list[Any]:
        """By position, since an island that reuses this has other names."""
        names = [op.name for op in self.island.inputs()]
        results: Mapping[str, Any] = self.runner(dict(zip(names, operands, strict=True)))
        return [results[op.name] for op in self.island.outputs()]


class Builds:
    """Shared by a program and its reshaped variants. Nothing is hashed until there is one."""

    def __init__(self, islands: int) -> None:
        self._capacity = _SPARE_SETS * max(1, islands)
        self._first: list[Build] = []
        self._known: OrderedDict[Hashable, Build] = OrderedDict()
        self._comparing = False

    def start_comparing(self) -> None:
        self._comparing = True
        while self._first:
            build = self._first.pop()
            self._known[_key(build.backend, build.island)] = build

    def get(self, backend: Backend, island: Graph) -> Build:
        if not self._comparing:
            self._first.append(Build(backend, island, backend.build(island)))
            return self._first[-1]
        key = _key(backend, island)
        if key not in self._known:
            self._known[key] = Build(backend, island, backend.build(island))
        self._known.move_to_end(key)
        if len(self._known) > self._capacity:
            self._known.popitem(last=False)
        return self._known[key]


def _key(backend: Backend, island: Graph) -> Hashable:
    """All that a backend could go by, but for names and ids."""
    sized = not serves_any_shape(backend) or any(op.bodies for op in island.ops())
    numbers: dict[int | None, Hashable] = {None: None}
    rows: list[Hashable] = [backend.name]
    for op in island._all_nodes():
        if op.is_a(CONSTANT):
            numbers[op.outputs[0]] = attribute_key(op.attrs["value"], True)
            continue
        results: list[Hashable] = []
        for value in (island.value(v) for v in op.outputs if v is not None):
            numbers[value.id] = len(rows), len(results)
            rank = None if value.shape is None else len(value.shape)
            results.append((value.dtype, value.shape if sized else rank))
        attrs = tuple((name, attribute_key(op.attrs[name], True)) for name in sorted(op.attrs))
        operands = tuple(numbers[value] for value in op.inputs)
        omitted = tuple(value is None for value in op.outputs)
        place = None if op.computes else op.rank
        rows.append(
            (op.qualified_kind, attrs, operands, tuple(results), omitted, op.captures, place)
        )
    return tuple(rows)
