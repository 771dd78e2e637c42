"""The background that shows an island: behind its ops and its inner wires."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from itertools import count, pairwise

from graphscope.draw.layout.layout import Layout
from graphscope.draw.layout.ordering import Item, Leg
from graphscope.draw.scene.scene import Scene
from graphscope.text.palette import TINTS_PER_HUE

Stretch = tuple[int, int, int | None]  # first and last column, and the island there if any


class Tints:
    def __init__(self, scene: Scene, layout: Layout) -> None:
        self._scene, self._layout = scene, layout
        self._islands = {k: b.island for k, b in scene.boxes.items() if b.island_size > 1}
        self._reach = cache(lambda net: net.reach(self._of_wire))
        self.names = self._choose() if self._islands else {}

    def of_row(self, band: int) -> list[Stretch]:
        items = self._layout.bands[band].items
        return _joined((i.x - i.half - 1, i.x + i.half + 1, self._of_item(i)) for i in items)

    def of_gap(self, band: int) -> list[Stretch]:
        stretches: list[Stretch] = []
        for route in self._layout.bands[band].routes:
            for leg in route.legs:
                if (island := self._of_leg(leg)) is not None:
                    left, right = sorted((leg.top, leg.bottom))
                    stretches.append((left - 1, right + 1, island))
        # A gap takes the shape of the wider of the rows that it joins, so edges stay square.
        rows = [*self.of_row(band), *self.of_row(band + 1)] if stretches else []
        touching = [
            row
            for row in rows
            if any(row[2] == island and row[0] <= b and a <= row[1] for a, b, island in stretches)
        ]
        return _joined(sorted([*stretches, *touching]))

    def _of_item(self, item: Item) -> int | None:
        return self._of_leg(item.ups[0]) if item.key is None else self._islands.get(item.key)

    def _of_leg(self, leg: Leg) -> int | None:
        if leg.wire is not None:
            return self._of_wire(leg.wire)
        ends = self._reach(leg.net).items()
        return next((i for i, last in ends if i is not None and last > leg.lower.rank), None)

    def _of_wire(self, index: int) -> int | None:
        wire = self._scene.wires[index]
        island = self._islands.get(wire.source)
        return island if island == self._islands.get(wire.target) else None

    def _choose(self) -> dict[int | None, str]:
        """Islands that touch get different tints. Low numbers choose first, and those are the
        islands that fusion has finished with, so a tint rarely changes."""
        hues = {b.island: b.hue for b in self._scene.boxes.values() if b.island_size > 1}
        near: dict[int | None, set[int | None]] = {island: set() for island in hues}
        rows = [
            {self._islands.get(item.key or 0) for item in band.items} - {None}
            for band in self._layout.bands
        ]
        for upper, lower in pairwise([*rows, set()]):
            for island in upper | lower:
                near[island] |= upper | lower
        names: dict[int | None, str] = {}
        for island in sorted(hues, key=lambda number: number or 0):
            taken = {names.get(other) for other in near[island]}
            shade = next(n for n in count() if f"{hues[island]}{n}" not in taken)
            shade = shade if shade < TINTS_PER_HUE else len(names) % TINTS_PER_HUE
            names[island] = f"{hues[island]}{shade}"
        return names


def _joined(stretches: Iterable[Stretch]) -> list[Stretch]:
    """Neighbours of one island become one stretch, and those of none are dropped."""
    joined: list[Stretch] = []
    for left, right, island in stretches:
        if joined and joined[-1][2] == island:
            joined[-1] = (joined[-1][0], max(right, joined[-1][1]), island)
        else:
            joined.append((left, right, island))
    return [stretch for stretch in joined if stretch[2] is not None]
