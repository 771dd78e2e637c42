"""The background tints that show each island, behind its ops and the wires between them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from itertools import count, pairwise

from graphscope.draw.layout.layout import Layout
from graphscope.draw.layout.ordering import Leg, RowItem
from graphscope.draw.scene.scene import Scene
from graphscope.text.palette import TINTS_PER_HUE

_Run = tuple[int, int, int | None]  # first and last column, and the island there if any


class IslandTints:
    """Finds the cells to tint for each island of two ops or more, and chooses its tint."""

    def __init__(self, scene: Scene, layout: Layout) -> None:
        self._scene, self._layout = scene, layout
        self._islands = {k: b.island for k, b in scene.boxes.items() if b.island_size > 1}
        self._last_ranks = cache(lambda net: net.last_ranks(self._island_of_wire))
        self.of_island = self._choose_tints() if self._islands else {}

    def row_runs(self, band: int) -> list[_Run]:
        """The runs of columns to tint in a band's row of boxes, each with its island."""
        items = self._layout.bands[band].items
        runs = ((i.x - i.half - 1, i.x + i.half + 1, self._island_of_item(i)) for i in items)
        return _join_runs(runs)

    def gap_runs(self, band: int) -> list[_Run]:
        """The runs of columns to tint in the gap below a band's boxes, each with its island."""
        runs: list[_Run] = []
        for route in self._layout.bands[band].routes:
            for leg in route.legs:
                if (island := self._island_of_leg(leg)) is not None:
                    left, right = sorted((leg.top, leg.bottom))
                    runs.append((left - 1, right + 1, island))
        # A gap takes the shape of the wider of the rows that it joins, so edges stay square.
        rows = [*self.row_runs(band), *self.row_runs(band + 1)] if runs else []
        touching = [row for row in rows if any(_overlap(row, run) for run in runs)]
        return _join_runs(sorted([*runs, *touching]))

    def _island_of_item(self, item: RowItem) -> int | None:
        return self._island_of_leg(item.ups[0]) if item.key is None else self._islands.get(item.key)

    def _island_of_leg(self, leg: Leg) -> int | None:
        """The island that holds both ends of a wire that this leg carries, if any."""
        if leg.wire is not None:
            return self._island_of_wire(leg.wire)
        ends = self._last_ranks(leg.net).items()
        return next((i for i, last in ends if i is not None and last > leg.lower.rank), None)

    def _island_of_wire(self, index: int) -> int | None:
        """The island that holds both ends of the scene's wire at this index, if any."""
        wire = self._scene.wires[index]
        island = self._islands.get(wire.source)
        return island if island == self._islands.get(wire.target) else None

    def _choose_tints(self) -> dict[int | None, str]:
        """Choose a tint for each island, so that islands that touch get different ones.

        Low numbers choose first. Fusion has finished with those, so a tint rarely changes.
        """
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


def _overlap(a: _Run, b: _Run) -> bool:
    """Whether two runs belong to one island and share a column."""
    return a[2] == b[2] and a[0] <= b[1] and b[0] <= a[1]


def _join_runs(runs: Iterable[_Run]) -> list[_Run]:
    """Join neighbouring runs of one island, and drop the runs of no island."""
    joined: list[_Run] = []
    for left, right, island in runs:
        if joined and joined[-1][2] == island:
            joined[-1] = (joined[-1][0], max(right, joined[-1][1]), island)
        else:
            joined.append((left, right, island))
    return [run for run in joined if run[2] is not None]
