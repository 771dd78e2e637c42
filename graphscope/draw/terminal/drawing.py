"""What the graph pane needs of a view in order to show it, scroll it and select in it."""

from __future__ import annotations

from typing import Protocol

from graphscope.draw.layout.layout import Rect
from graphscope.draw.scene.scene import Scene
from graphscope.text.spans import Line


class Drawing(Protocol):
    """A scene drawn on a grid of cells, in which each box that is shown has a rectangle."""

    scene: Scene
    width: int
    height: int

    def line(self, y: int) -> Line:
        """Line `y`, from 0 up to `height`."""

    def rect(self, key: int) -> Rect | None:
        """The cells to bring into view for a box; None if it is not shown."""

    def key_at(self, x: int, y: int) -> int | None:
        """The key of the box that a click on this cell selects, if any."""

    def neighbour(self, key: int, dx: int, dy: int) -> int:
        """The box that an arrow key leads to from box `key`, or `key` itself if there is none."""
