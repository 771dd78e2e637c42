"""A scene laid out on the cell grid: rows of boxes, with routed gaps between them."""

from __future__ import annotations

import bisect
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from graphscope.draw.layout.ordering import RowItem, build_layers
from graphscope.draw.layout.placement import assign_columns
from graphscope.draw.layout.routing import Route, route_gap
from graphscope.draw.scene.scene import Mark, Scene

BOX_ROWS = 3


class Rect(NamedTuple):
    """A rectangle of terminal cells."""

    x: int
    y: int
    width: int
    height: int

    @property
    def centre(self) -> int:
        return self.x + self.width // 2


@dataclass(frozen=True)
class Band:
    """One row of boxes and the gap below it."""

    y: int
    items: list[RowItem]
    routes: list[Route]
    tracks: int  # the height of the gap


class Layout:
    """The positions of a scene's boxes and wires, given the width of each box."""

    def __init__(self, scene: Scene, widths: Mapping[int, int]) -> None:
        ranks = scene.ranks()
        top = min(ranks.values(), default=0)
        items = {
            key: RowItem(key, ranks[key] - top, (b.mark != Mark.REMOVED, b.order), widths[key] // 2)
            for key, b in scene.boxes.items()
        }
        layers = build_layers(scene, items)
        assign_columns(layers)
        self.geometry_key = geometry_key(scene, widths)
        self.bands: list[Band] = []
        self.boxes: dict[int, Rect] = {}
        self.width = self.height = 0
        for layer in layers:
            routes, tracks = route_gap(layer)
            self.bands.append(Band(self.height, layer, routes, tracks))
            for item in layer:
                if item.key is not None:
                    rect = Rect(item.x - item.half, self.height, 2 * item.half + 1, BOX_ROWS)
                    self.boxes[item.key] = rect
            edges = [item.x + item.half for item in layer]
            edges += [route.dog_leg[1] for route in routes if route.dog_leg]
            self.width = max([self.width, *(edge + 1 for edge in edges)])
            self.height += BOX_ROWS + tracks

    def band_at(self, y: int) -> int:
        """The index of the band that holds line `y`."""
        return bisect.bisect_right(self.bands, y, key=lambda band: band.y) - 1


def geometry_key(scene: Scene, widths: Mapping[int, int]) -> Hashable:
    """Return a key that is equal for scenes with the same layout.

    Merges do not change it, so all the steps of fusion share one layout.
    """
    removed = Mark.REMOVED
    boxes = [
        (k, widths[k], b.order, b.is_constant, b.mark == removed) for k, b in scene.boxes.items()
    ]
    wires = [(w.value, w.source, w.target, w.mark == removed) for w in scene.wires]
    return tuple(boxes), tuple(wires)
