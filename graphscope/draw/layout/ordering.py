"""The first half of a Sugiyama layout: puts boxes in rows, ordered so that few wires cross.

A *net* is all the wires of one value. It passes rows as one vertical line, its *trunk*, and is made
of *legs*, each from one row to the next. A *port* is where a wire meets a box.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeVar

from graphscope.draw.scene.scene import Mark, Scene

T = TypeVar("T")


@dataclass(eq=False, slots=True)
class ValueNet:
    """All the wires that carry one value, each as its target's rank and its index in the scene."""

    wires: list[tuple[int, int]] = field(default_factory=list)

    def last_ranks(self, classify: Callable[[int], T]) -> dict[T, int]:
        """Classify the wires by their index, and give the last rank that each class reaches."""
        return {classify(wire): rank for rank, wire in sorted(self.wires)}


@dataclass(eq=False, slots=True)
class RowItem:
    """A place in a row: a box or, with no key, a trunk that passes through."""

    key: int | None
    rank: int
    preference: tuple[int, int]  # among siblings, the lowest goes on the left
    half: int = 0  # cells on either side of its centre
    overhang: int = 0  # further cells on its right
    has_ports: bool = True  # or else all its wires meet it at its centre
    position: int = 0  # its index in its row
    x: int = 0  # the column of its centre
    ups: list[Leg] = field(default_factory=list)  # from the row above
    downs: list[Leg] = field(default_factory=list)  # to the row below


@dataclass(eq=False, slots=True)
class Leg:
    """The part of a net between two neighbouring rows."""

    upper: RowItem
    lower: RowItem
    net: ValueNet
    wire: int | None  # the index in the scene of the wire that ends here; None if it goes on
    removed: bool  # it carries only wires that the step removed
    straight: bool = False
    top: int = 0  # the columns of its two ends
    bottom: int = 0


def build_layers(
    scene: Scene, items: Mapping[int, RowItem], *, trunks_left: bool = False
) -> list[list[RowItem]]:
    """Put the items of a scene's boxes in ordered rows, with a trunk in each that a wire passes."""
    nets: dict[tuple[int, int], ValueNet] = {}
    for index, wire in enumerate(scene.wires):
        net = nets.setdefault((wire.source, wire.value), ValueNet())
        net.wires.append((items[wire.target].rank, index))
    for (source, _), net in nets.items():
        # One trunk for each value, however many read it further down.
        trunk = [items[source]]
        remaining = (rank for rank, wire in net.wires if scene.wires[wire].mark != Mark.REMOVED)
        last_remaining = max(remaining, default=0)
        for rank in range(trunk[0].rank + 1, max(net.wires)[0]):
            trunk.append(RowItem(None, rank, (-1 if trunks_left else 2, 0), has_ports=False))
            _connect(Leg(trunk[-2], trunk[-1], net, None, removed=rank >= last_remaining))
        for rank, index in net.wires:
            wire, upper = scene.wires[index], trunk[rank - 1 - trunk[0].rank]
            _connect(Leg(upper, items[wire.target], net, index, wire.mark == Mark.REMOVED))
    layers = _initial_order(list(items.values()))
    _reduce_crossings(layers)
    return layers


def _connect(leg: Leg) -> None:
    """Attach a leg to the items at its two ends."""
    leg.upper.downs.append(leg)
    leg.lower.ups.append(leg)


def _initial_order(boxes: list[RowItem]) -> list[list[RowItem]]:
    """Fill the rows in depth-first order.

    This depends only on the order of the ops, so it holds steady from step to step.
    """
    layers: list[list[RowItem]] = [[] for _ in range(1 + max((b.rank for b in boxes), default=-1))]
    # A side input, such as a weight, has one reader and takes nothing from the main flow.
    side_inputs: set[RowItem] = set()
    for item in boxes:
        readers = {leg.lower for leg in item.downs}
        if len(readers) == 1 and None not in (reader.key for reader in readers):
            if all(leg.upper in side_inputs for leg in item.ups):
                side_inputs.add(item)
    starts = [b for b in boxes if b not in side_inputs and side_inputs >= {u.upper for u in b.ups}]
    stack = sorted(starts, key=lambda item: item.rank)[::-1]
    seen: set[RowItem] = set()
    while stack:
        item = stack.pop()
        if item in seen:
            continue
        seen.add(item)
        item.position = len(layers[item.rank])
        layers[item.rank].append(item)
        # Side inputs go in first, which keeps them next to their reader.
        feeders = [leg.upper for leg in item.ups if leg.upper in side_inputs]
        feeders.sort(key=lambda feeder: feeder.preference[::-1])
        below = sorted((leg.lower for leg in item.downs), key=lambda reader: reader.preference)
        stack += [*feeders, *below][::-1]
    return layers


def _reduce_crossings(layers: list[list[RowItem]]) -> None:
    """Reorder the rows by barycentre sweeps, wherever wires cross.

    A row of one item ends a stretch, so a change in one block of a network cannot reorder another.
    """
    for wide, group in groupby(layers, key=lambda layer: len(layer) > 1):
        stretch = list(group)
        if not wide or not (fewest := _count_crossings(stretch)):
            continue
        best = [list(layer) for layer in stretch]
        for sweep in range(8):
            upwards = sweep % 2 == 0
            for layer in stretch[-2::-1] if upwards else stretch[1:]:
                _sort_by_neighbours(layer, upwards)
            if (count := _count_crossings(stretch)) < fewest:
                fewest, best = count, [list(layer) for layer in stretch]
            if not count:
                break
        for layer, order in zip(stretch, best, strict=True):
            _set_order(layer, order)


def _sort_by_neighbours(layer: list[RowItem], upwards: bool) -> None:
    """Sort a row by the mean position of each item's neighbours: those below, if `upwards`."""
    centres = {}
    for item in layer:
        near = [leg.lower for leg in item.downs] if upwards else [leg.upper for leg in item.ups]
        if near:
            centres[item] = sum(other.position for other in near) / len(near)
    moving = iter(sorted(centres, key=centres.__getitem__))
    _set_order(layer, [next(moving) if item in centres else item for item in layer])


def _set_order(layer: list[RowItem], order: list[RowItem]) -> None:
    """Put a row in this order, and renumber its items' positions."""
    layer[:] = order
    for position, item in enumerate(layer):
        item.position = position


def _count_crossings(layers: list[list[RowItem]]) -> int:
    """Count the pairs of legs that cross below these rows."""
    count = 0
    for layer in layers:
        ends: list[int] = []
        for item in layer:
            targets = [leg.lower.position for leg in item.downs]
            count += sum(len(ends) - bisect.bisect_right(ends, end) for end in targets)
            for end in targets:
                bisect.insort(ends, end)
    return count
