"""What the graph pane needs of a view in order to show it, scroll it and select in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

from graphscope.draw.layout.layout import Rect
from graphscope.text.spans import Line

K = TypeVar("K")


class Drawing(Protocol):
    """Something drawn on a grid of cells, in which each thing that can be selected has a key.

    A key is an op's id, which may stand for its island, or a module.
    """

    width: int
    height: int

    @property
    def is_whole(self) -> bool:
        """False for a window on a large graph."""

    def line(self, y: int) -> Line:
        """Line `y`, from 0 up to `height`."""

    def keys(self) -> Sequence[Any]:
        """The keys of what a camera can hold on to, from the top."""

    def key_for(self, subject: Any) -> Any:
        """The key of what shows an op or a module; None if nothing does."""

    def rect(self, key: Any) -> Rect | None:
        """The cells to bring into view for a key; None if it is not shown."""

    def key_at(self, x: int, y: int) -> Any:
        """The key that a click on this cell selects, if any."""

    def neighbour(self, key: Any, dx: int, dy: int) -> Any:
        """The key that an arrow key leads to from `key`, or `key` itself if there is none."""


def nearest_in_direction(rects: Mapping[K, Rect], key: K, dx: int, dy: int) -> K:
    """The key of the nearest rectangle above or below, or else beside, that of `key`."""
    here = rects[key]
    ahead = [
        other
        for other, rect in rects.items()
        if (
            (rect.y - here.y) * dy > 0
            if dy
            else (rect.x - here.x) * dx > 0 and abs(rect.y - here.y) <= 1
        )
    ]
    return min(
        ahead, key=lambda k: 10 * abs(rects[k].y - here.y) + abs(rects[k].x - here.x), default=key
    )
