"""The first half of the layout: boxes and trunks in rows, ordered to cross little."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeVar

from graphscope.draw.scene.scene import Mark, Scene

T = TypeVar("T")


@dataclass(eq=False, slots=True)
class Net:
    """One value, and the wires that carry it: (the target's rank, the index in the scene)."""

    wires: list[tuple[int, int]] = field(default_factory=list)

    def reach(self, sort_of: Callable[[int], T]) -> dict[T, int]:
        """For each sort of wire, the last rank at which one ends."""
        return {sort_of(wire): rank for rank, wire in sorted(self.wires)}


@dataclass(eq=False, slots=True)
class Item:
    """A box, or (with no key) a trunk passing through a row."""

    key: int | None
    rank: int
    preference: tuple[int, int]
    half: int = 0  # cells on either side of its centre
    position: int = 0
    x: int = 0
    ups: list[Leg] = field(default_factory=list)
    downs: list[Leg] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Leg:
    """A net's way from one row to the next: to a wire's port, or (with no wire) to its trunk."""

    upper: Item
    lower: Item
    net: Net
    wire: int | None
    removed: bool
    straight: bool = False
    top: int = 0  # the columns of its two ends
    bottom: int = 0


def build_layers(scene: Scene, widths: Mapping[int, int]) -> list[list[Item]]:
    ranks = scene.ranks()
    top = min(ranks.values(), default=0)
    items = {
        key: Item(key, ranks[key] - top, (box.mark != Mark.REMOVED, box.order), widths[key] // 2)
        for key, box in scene.boxes.items()
    }
    nets: dict[tuple[int, int], Net] = {}
    for index, wire in enumerate(scene.wires):
        net = nets.setdefault((wire.source, wire.value), Net())
        net.wires.append((items[wire.target].rank, index))
    for (source, _), net in nets.items():
        # One trunk for each value, however many read it further down.
        trunk = [items[source]]
        living = (rank for rank, wire in net.wires if scene.wires[wire].mark != Mark.REMOVED)
        last_living = max(living, default=0)
        for rank in range(trunk[0].rank + 1, max(net.wires)[0]):
            trunk.append(Item(None, rank, (2, 0)))
            _connect(Leg(trunk[-2], trunk[-1], net, None, removed=rank >= last_living))
        for rank, index in net.wires:
            wire, upper = scene.wires[index], trunk[rank - 1 - trunk[0].rank]
            _connect(Leg(upper, items[wire.target], net, index, wire.mark == Mark.REMOVED))
    layers = _depth_first(list(items.values()))
    _untangle(layers)
    return layers


def _connect(leg: Leg) -> None:
    leg.upper.downs.append(leg)
    leg.lower.ups.append(leg)


def _depth_first(boxes: list[Item]) -> list[list[Item]]:
    """This order depends only on the ops' own, so it holds steady from step to step."""
    layers: list[list[Item]] = [[] for _ in range(1 + max((b.rank for b in boxes), default=-1))]
    # Side work, such as making a weight, has one reader and takes nothing from the main flow.
    side_work: set[Item] = set()
    for item in boxes:
        readers = {leg.lower for leg in item.downs}
        if len(readers) == 1 and None not in (reader.key for reader in readers):
            if all(leg.upper in side_work for leg in item.ups):
                side_work.add(item)
    starts = [b for b in boxes if b not in side_work and all(u.upper in side_work for u in b.ups)]
    stack = sorted(starts, key=lambda item: item.rank)[::-1]
    seen: set[Item] = set()
    while stack:
        item = stack.pop()
        if item in seen:
            continue
        seen.add(item)
        item.position = len(layers[item.rank])
        layers[item.rank].append(item)
        # Side work goes in before we move on, which keeps it next to its reader.
        feeders = sorted(
            (u.upper for u in item.ups if u.upper in side_work), key=lambda i: i.preference[::-1]
        )
        readers_first = sorted((leg.lower for leg in item.downs), key=lambda i: i.preference)
        stack += [*feeders, *readers_first][::-1]
    return layers


def _untangle(layers: list[list[Item]]) -> None:
    """Barycentre sweeps, only in stretches where wires cross. A row of one item ends a stretch,
    so a change in one block of a network cannot reorder another."""
    for wide, group in groupby(layers, key=lambda layer: len(layer) > 1):
        stretch = list(group)
        if not wide or not (fewest := _crossings(stretch)):
            continue
        best = [list(layer) for layer in stretch]
        for sweep in range(8):
            upwards = sweep % 2 == 0
            for layer in stretch[-2::-1] if upwards else stretch[1:]:
                _sort_by_neighbours(layer, upwards)
            if (count := _crossings(stretch)) < fewest:
                fewest, best = count, [list(layer) for layer in stretch]
            if not count:
                break
        for layer, order in zip(stretch, best, strict=True):
            _arrange(layer, order)


def _sort_by_neighbours(layer: list[Item], upwards: bool) -> None:
    centres = {}
    for item in layer:
        near = [leg.lower for leg in item.downs] if upwards else [leg.upper for leg in item.ups]
        if near:
            centres[item] = sum(other.position for other in near) / len(near)
    moving = iter(sorted(centres, key=centres.__getitem__))
    _arrange(layer, [next(moving) if item in centres else item for item in layer])


def _arrange(layer: list[Item], order: list[Item]) -> None:
    layer[:] = order
    for position, item in enumerate(layer):
        item.position = position


def _crossings(layers: list[list[Item]]) -> int:
    count = 0
    for layer in layers:
        ends: list[int] = []
        for item in layer:
            mine = [leg.lower.position for leg in item.downs]
            count += sum(len(ends) - bisect.bisect_right(ends, end) for end in mine)
            for end in mine:
                bisect.insort(ends, end)
    return count
