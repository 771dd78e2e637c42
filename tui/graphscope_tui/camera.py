"""Which part of a drawing is on screen."""

from __future__ import annotations

from collections.abc import Sequence

from graphscope.draw.layout.layout import Rect


class Camera:
    """The rectangle of a drawing that the graph pane shows.

    `x` and `y` are the drawing's cell at the pane's top left, and may be negative. It moves as
    little as it can, so that the eye keeps its place.
    """

    def __init__(self) -> None:
        self.x = self.y = 0
        self.width = self.height = 0

    def sees(self, rect: Rect) -> bool:
        """Whether all of the rectangle is on screen."""
        across = self.x <= rect.x and rect.x + rect.width <= self.x + self.width
        return across and self.y <= rect.y and rect.y + rect.height <= self.y + self.height

    def track(self, was: Rect, now: Rect) -> None:
        """Move with a box that the layout has moved, so that it stays put on screen."""
        self.x += now.centre - was.centre
        self.y += now.y - was.y

    def reveal(
        self, rects: Sequence[Rect], *, recentre: bool = True, vertically: bool = True
    ) -> None:
        """Bring the first rectangle into view, and as many of the others as fit with it."""
        if not rects:
            return
        left, right = widest_fit([(r.x, r.x + r.width) for r in rects], self.width)
        top, bottom = widest_fit([(r.y, r.y + r.height) for r in rects], self.height)
        if right - left > self.width:
            self.x = (left + right - self.width) // 2
        else:
            self.x = min(max(self.x, right - self.width), left)
        if vertically and (top < self.y or bottom > self.y + self.height):
            # A compilation moves down the graph, so leave more room below than above.
            high = top - max(0, self.height - (bottom - top)) // 3
            self.y = high if recentre else min(max(self.y, bottom - self.height), top)

    def clamp(self, width: int, height: int, *, overscroll: bool) -> None:
        """Keep the camera within a drawing of this size.

        With `overscroll`, the drawing's left or right edge may come in to the middle of the pane.
        """
        slack = self.width // 2 if overscroll else 0
        self.x = max(-slack, min(self.x, width - self.width + slack))
        self.y = max(0, min(self.y, height - self.height))


def widest_fit(intervals: Sequence[tuple[int, int]], room: int) -> tuple[int, int]:
    """The first interval, widened to cover each later one that still fits in `room` cells."""
    start, end = intervals[0]
    for a, b in intervals[1:]:
        if max(end, b) - min(start, a) <= room:
            start, end = min(start, a), max(end, b)
    return start, end
