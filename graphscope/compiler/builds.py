"""Builds islands, and caches the builds so that a reshape can reuse those it leaves unchanged."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from graphscope.backends.hosts import serves_any_shape
from graphscope.base.errors import InvariantError
from graphscope.ir.graph import Graph
from graphscope.ir.records import CONSTANT, Value
from graphscope.ir.tensor import attribute_key
from graphscope.ir.types import Type, dtype_name, format_type, is_tensor
from graphscope.plugin import Backend

_PROGRAMS_KEPT = 4  # how many programs' worth of builds are kept


class IslandBuild:
    """An island as its backend has built it, ready to run."""

    def __init__(self, backend: Backend, island: Graph) -> None:
        self.backend, self.island = backend, island
        self._runner = backend.build(island)
        self._names = [op.name for op in island.inputs()]
        self._outputs = {op.name: island.value(op.inputs[0]) for op in island.outputs()}

    def run(self, operands: list[Any]) -> list[Any]:
        """Run the island on its inputs, and return its checked outputs.

        Both are by position, since another island that reuses this build has other names.
        """
        if not callable(self._runner):
            raise InvariantError("its build must return a function of the inputs")
        results = self._runner(dict(zip(self._names, operands, strict=True)))
        if not isinstance(results, Mapping) or any(name not in results for name in self._outputs):
            raise InvariantError("it must return a dict, by the names of the island's outputs()")
        if serves_any_shape(self.backend):
            return [results[name] for name in self._outputs]
        return [_check_output(value, results[name]) for name, value in self._outputs.items()]


def _check_output(value: Value, data: Any) -> Any:
    """Return a backend's output as an array, or raise if its dtype or rank is wrong.

    Otherwise the next island would get the blame. A tensor may be given as a numpy scalar.
    """
    if not is_tensor(value.dtype):
        return data
    array = np.asarray(data)
    given = Type(dtype_name(array), array.shape)
    if given.dtype != value.dtype or (value.shape is not None and len(value.shape) != array.ndim):
        wanted = format_type(value.type)
        raise InvariantError(f"it gave {format_type(given)} for {value.name}, not {wanted}")
    return array


class BuildCache:
    """An LRU cache of island builds, shared by a program and its reshaped variants.

    No island is hashed until the first reshape.
    """

    def __init__(self, islands: int) -> None:
        self._capacity = _PROGRAMS_KEPT * max(1, islands)
        self._unkeyed: list[IslandBuild] | None = []  # None once builds are looked up by key
        self._known: OrderedDict[Hashable, IslandBuild] = OrderedDict()

    def enable_reuse(self) -> None:
        """Start looking builds up by their island's structure, including those made so far."""
        for build in reversed(self._unkeyed or ()):
            self._known[_cache_key(build.backend, build.island)] = build
        self._unkeyed = None

    def get(self, backend: Backend, island: Graph) -> IslandBuild:
        """Return a backend's build of an island, reusing that of an equal island if possible."""
        if self._unkeyed is not None:
            self._unkeyed.append(IslandBuild(backend, island))
            return self._unkeyed[-1]
        key = _cache_key(backend, island)
        if key not in self._known:
            self._known[key] = IslandBuild(backend, island)
        self._known.move_to_end(key)
        if len(self._known) > self._capacity:
            self._known.popitem(last=False)
        return self._known[key]


def _cache_key(backend: Backend, island: Graph) -> Hashable:
    """Return a key of all that a backend's build may depend on, except names and ids."""
    sized = not serves_any_shape(backend) or any(op.bodies for op in island.ops())
    numbers: dict[int | None, Hashable] = {None: None}
    rows: list[Hashable] = [backend.name]
    facts: dict[int, list[str]] = {}
    for (key, kind), fields in island.store.facts.items():
        facts.setdefault(key, []).append(f"{kind}{dict(fields)}")
    for op in island.all_nodes():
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
        context = tuple(facts.get(op.id, ())) if op.computes else op.rank
        rows.append(
            (op.qualified_kind, attrs, operands, tuple(results), omitted, op.captures, context)
        )
    return tuple(rows)
