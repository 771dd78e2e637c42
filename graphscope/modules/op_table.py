"""The root body's ops at one step, as arrays that can be summed by module or by island."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from graphscope.ir.binding import SizeBinding
from graphscope.ir.types import Array, Type
from graphscope.modules.tree import Module

OUTSIDE = -1  # the home of a graph's inputs and outputs
WEIGHTS, SIZES, DATA = range(3)  # what an op computes
_ODD_NUMBER = np.uint64(0x9E3779B97F4A7C15)


class NumberedModules:
    """A tree's modules, numbered depth first so that each is followed by all inside it."""

    def __init__(self, root: Module) -> None:
        self.modules = modules = list(root.walk())
        self.homes = homes = {module: n for n, module in enumerate(modules)}
        self.ends: dict[Module, int] = {}  # the number after those of all inside a module
        for module in reversed(modules):
            inner = module.children
            self.ends[module] = self.ends[inner[-1]] if inner else homes[module] + 1
        parents = [homes[module.parent] if module.parent else -1 for module in modules]
        layers = [-1] * len(modules)
        for n, parent in list(enumerate(parents))[1:]:
            layers[n] = n if modules[parent].kind == "stack" else layers[parent]
        self.layers = np.array(layers)  # for each, the innermost layer that holds it, or -1
        self.sizes = np.array([module.size for module in modules])  # in the source model's ops
        self.parents = np.array([*parents, -1])
        self.bounds = cache(self._bounds)

    def place(self, module: Module) -> int:
        """A module's index among its parent's children."""
        return int(self.bounds(module.parent or module).searchsorted(self.homes[module]))

    def _bounds(self, module: Module) -> Array:
        """The numbers of a module's children, and then the one after all inside it."""
        return np.array([*map(self.homes.__getitem__, module.children), self.ends[module]])


class Codes(NamedTuple):
    """What the integers in an OpTable stand for."""

    slots: int  # how many ops, values and islands have been numbered
    kinds: Sequence[str]
    backends: Sequence[str]
    reasons: Sequence[str]
    types: Sequence[Type]
    tree: NumberedModules


class OpEdges:
    """The ops, sorted by home and then in the model's order, and the edges between them.

    An op is known by its index in these arrays. Only ops that depend on an input have edges.
    """

    def __init__(self, slots: int, ops: Array, reads: Array, writes: Array) -> None:
        ops = ops[:, np.argsort((ops[2] << 32) + ops[3], kind="stable")]
        self.slots, self.ids, self.homes, self.rows, self.kinds, self.likeness, self.roles = ops
        index_of = _lookup(slots, self.slots, np.arange(len(self.slots)))
        writer = _lookup(slots, writes[1], np.arange(writes.shape[1]))[reads[1]]
        reads, writer = reads[:, writer >= 0], writer[writer >= 0]
        self.sources, self.targets = index_of[writes[0][writer]], index_of[reads[0]]
        self.value_slots, self.ports, self.values = reads[1], reads[2], writes[2][writer]


class OpTable:
    """The ops and edges, with each op's backend and island, and each edge's type."""

    def __init__(
        self, flow: OpEdges, codes: Codes, types: Array, places: Array, merges: Array
    ) -> None:
        self.flow, self.codes, self._types, self._merges = flow, codes, types, merges
        # Both are -1 where there is none.
        self.backends = _lookup(codes.slots, places[0], places[1])[flow.slots]
        self.reasons = _lookup(codes.slots, places[0], places[2])[flow.slots]

    @cached_property
    def islands(self) -> Array:
        """For each op, a number that the ops of one island share."""
        roots = np.arange(self.codes.slots)
        roots[self._merges[0]] = self._merges[1]
        merges = self._merges[1][np.diff(self._merges[1], prepend=-1) != 0]  # each one once
        for _ in range(len(merges).bit_length()):  # each round halves the way to the root
            roots[merges] = roots[roots[merges]]
        found: Array = roots[roots[self.flow.slots]]
        return found

    @cached_property
    def crossings(self) -> Array:
        """For each edge, whether it runs from one backend to another."""
        source, target = self.backends[self.flow.sources], self.backends[self.flow.targets]
        crosses: Array = (source != target) & (source >= 0) & (target >= 0)
        return crosses

    def edge_bytes(self, binding: SizeBinding) -> Array:
        """The size of each edge's value, or -1 where that is unknown."""
        sizes = [binding.bytes_of(type_) for type_ in self.codes.types]
        by_type = np.array([-1 if size is None else size for size in sizes] + [-1], float)
        types = _lookup(self.codes.slots, self._types[0], self._types[1])
        found: Array = by_type[types[self.flow.value_slots]]
        return found

    def span(self, module: Module, *, own: bool = False) -> slice:
        """The ops of a module and of all inside it, or only its `own`."""
        first = self.codes.tree.homes[module]
        bounds = self.flow.homes.searchsorted(
            [first, first + 1 if own else self.codes.tree.ends[module]]
        )
        return slice(*bounds.tolist())

    def count(self, module: Module) -> int:
        """How many ops a module and all inside it have."""
        span = self.span(module)
        return int(span.stop - span.start)

    def in_order(self, span: slice) -> Array:
        """The indices of a span's ops, in the model's order."""
        order: Array = span.start + np.argsort(self.flow.rows[span], kind="stable")
        return order

    def island_count(self, span: slice) -> int:
        """How many islands have an op in a span."""
        if not (placed := self.backends[span] >= 0).any():
            return 0
        seen = np.zeros(self.codes.slots, bool)
        seen[self.islands[span][placed]] = True
        return int(np.count_nonzero(seen))

    def commonest_kinds(self, ops: Array | slice) -> list[tuple[str, int]]:
        """The kinds of some ops with their counts, the commonest first."""
        kinds, firsts, counts = np.unique(self.flow.kinds[ops], True, return_counts=True)
        ranked = np.lexsort((firsts, -counts))
        return [(self.codes.kinds[kinds[n]], int(counts[n])) for n in ranked.tolist()]

    def layer_signatures(self, stack: Module) -> Array:
        """For each layer of a stack, a hash of its ops' kinds, attributes, backends and wiring.

        Ops that only prepare weights are left out: an exporter shares equal ones between layers.
        """
        flow = self.flow
        bounds = flow.homes.searchsorted(self.codes.tree.bounds(stack))
        layers = np.repeat(
            np.arange(-1, len(bounds)), np.diff(bounds, prepend=0, append=len(flow.ids))
        )
        hashes = mix(flow.likeness, self.backends) * (flow.roles != WEIGHTS)
        inner = layers[flow.sources] == layers[flow.targets]
        sources, targets = flow.sources[inner], flow.targets[inner]
        joined = self.islands[sources] == self.islands[targets]
        np.add.at(hashes, targets, mix(hashes[sources], hashes[targets], flow.ports[inner], joined))
        sums: Array = np.diff(np.concatenate([np.zeros(1, np.uint64), hashes.cumsum()])[bounds])
        return sums


def mix(*columns: Array) -> Array:
    """Hash the rows that some columns of integers make."""
    hashes = np.ones(len(columns[0]), np.uint64)
    for column in columns:
        hashes = (hashes + column.astype(np.uint64)) * _ODD_NUMBER
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _lookup(size: int, keys: Array, values: Array) -> Array:
    """An array that has these values at these indices, and -1 elsewhere."""
    found = np.full(size, -1)
    found[keys] = values
    return found
