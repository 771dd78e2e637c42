"""Counts a frame's islands, and finds the layers that are cut alike."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphscope.draw.scene.frame import Frame
from graphscope.ir.binding import SizeBinding
from graphscope.ir.types import Array
from graphscope.modules.op_table import OUTSIDE, mix
from graphscope.modules.tree import Module


class Stretch(NamedTuple):
    """Adjacent islands: those that end in no layer, or in some layers that are cut alike."""

    bounds: list[int]  # the first island of each layer, and the one after the last
    layers: list[Module]  # empty if they are in none


class Stretches:
    """All the islands in stretches, each of which is made when it is asked for.

    `starts` has the first island of each layer, and `runs` the first layer of each stretch. Both
    end with their number.
    """

    def __init__(self, starts: Array, runs: Array, homes: Array, modules: Sequence[Module]) -> None:
        self._starts, self._runs, self._homes, self._modules = starts, runs, homes, modules
        self.firsts = starts[runs[:-1]]  # the first island of each stretch
        self.layer_sizes = starts[runs[:-1] + 1] - self.firsts  # in islands

    def __getitem__(self, index: int) -> Stretch:
        first, stop = self._runs[index : index + 2]
        layers = [self._modules[home] for home in self._homes[first:stop].tolist() if home >= 0]
        return Stretch(self._starts[first : stop + 1].tolist(), layers)

    def most_repeated(self) -> Stretch:
        """The stretch in which the most islands repeat others."""
        return self[int(((np.diff(self._runs) - 1) * self.layer_sizes).argmax())]


class IslandCensus:
    """The islands of a frame, numbered from 0 in the order of their last ops."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.table = frame, frame.table
        table, flow = self.table, self.table.flow
        placed = np.flatnonzero((table.backends >= 0) & (flow.homes != OUTSIDE))
        placed = placed[np.argsort(flow.rows[placed], kind="stable")]
        roots = table.islands[placed]
        latest = np.zeros(table.codes.slots, int)
        np.maximum.at(latest, roots, np.arange(len(placed)))
        self.last_ops = placed[latest[roots] == np.arange(len(placed))]
        numbers = np.zeros(table.codes.slots, int)
        numbers[table.islands[self.last_ops]] = np.arange(len(self.last_ops))
        self.island_of = np.full(len(flow.ids), -1)
        self.island_of[placed] = numbers[roots]
        self.backends = table.backends[self.last_ops]
        self.sizes = np.bincount(numbers[roots], minlength=len(self.last_ops))
        self._placed = placed

    def __len__(self) -> int:
        return len(self.last_ops)

    def ops_of(self, island: int) -> Array:
        """The table's indices of an island's ops, in order."""
        ops: Array = self._by_island[self._starts[island] : self._starts[island + 1]]
        return ops

    def by_backend(self) -> list[tuple[str, int, int]]:
        """Each backend in use with its numbers of islands and ops, in the order of asking them."""
        codes = {name: self.table.codes.backends.index(name) for name in self.frame.model.backends}
        masks = {name: self.backends == code for name, code in codes.items()}
        return [(name, int(on.sum()), int(self.sizes[on].sum())) for name, on in masks.items()]

    def copied(self, binding: SizeBinding) -> tuple[int, int]:
        """The bytes that are copied between backends, and how many more values have no known size.

        A value is copied once to each other backend that reads it.
        """
        table, edges = self.table, np.flatnonzero(self.table.crossings)
        copies = mix(table.flow.values[edges], table.backends[table.flow.targets[edges]])
        sizes = table.edge_bytes(binding)[edges[np.unique(copies, return_index=True)[1]]]
        return int(sizes[sizes >= 0].sum()), int((sizes < 0).sum())

    def causes(self) -> list[tuple[str, int, int]]:
        """Each reason that the first backend gave, with its number of ops and the first of them."""
        declined = self._placed[self.table.reasons[self._placed] >= 0]
        codes, firsts, counts = np.unique(self.table.reasons[declined], True, return_counts=True)
        return [
            (self.table.codes.reasons[codes[n]], int(counts[n]), int(declined[firsts[n]]))
            for n in np.lexsort((firsts, -counts)).tolist()
        ]

    @cached_property
    def cut_by(self) -> Array:
        """For each island, the kind of an op on another backend that reads from it; else -1."""
        flow, edges = self.table.flow, np.flatnonzero(self.table.crossings)[::-1]
        kinds = np.full(len(self), -1)
        kinds[self.island_of[flow.sources[edges]]] = flow.kinds[flow.targets[edges]]
        return kinds

    def stretches(self, apart: Sequence[int]) -> Stretches:
        """All the islands, in stretches. Layers are alike if the same kinds of op cut them.

        The layer of an island in `apart` is like no other.
        """
        flow, placed, tree = self.table.flow, self._placed, self.table.codes.tree
        hashes = np.zeros(len(self), np.uint64)
        declined = placed[self.table.reasons[placed] >= 0]
        np.add.at(hashes, self.island_of[declined], mix(flow.kinds[declined]))
        hashes = mix(hashes, self.backends)
        hashes[apart] = apart
        layers = tree.layers[flow.homes[self.last_ops]]
        layers[self.sizes > 2 * tree.sizes[layers]] = -1  # it only ends there
        starts = np.flatnonzero(np.diff(layers, prepend=-2))
        stacks = tree.parents[layers[starts]]
        alike = mix(np.add.reduceat(mix(hashes), starts), stacks)
        runs = np.flatnonzero(np.diff(alike, prepend=~alike[:1]) != 0)
        ends = np.append(starts, len(self)), np.append(runs, len(starts))
        return Stretches(*ends, layers[starts], tree.modules)

    @cached_property
    def _by_island(self) -> Array:
        ops: Array = self._placed[np.argsort(self.island_of[self._placed], kind="stable")]
        return ops

    @cached_property
    def _starts(self) -> Array:
        return np.append(0, self.sizes.cumsum())
