"""Which part of a picture is on screen. It moves little, so that the eye keeps its place."""

from __future__ import annotations

from collections.abc import Sequence

from graphscope.draw.layout.layout import Rect


class Camera:
    """`x` and `y` are the picture's cell at the pane's top left. They may be negative."""

    def __init__(self) -> None:
        self.x = self.y = 0
        self.width = self.height = 0

    def sees(self, rect: Rect) -> bool:
        across = self.x <= rect.x and rect.x + rect.width <= self.x + self.width
        return across and self.y <= rect.y and rect.y + rect.height <= self.y + self.height

    def hold(self, was: Rect, now: Rect) -> None:
        """Keep a box on its cell while the picture changes around it."""
        self.x += now.centre - was.centre
        self.y += now.y - was.y

    def reveal(
        self, rects: Sequence[Rect], *, recentre: bool = True, vertically: bool = True
    ) -> None:
        """Bring the first rectangle into view, and as many of the others as fit with it."""
        if not rects:
            return
        left, right = _span([(r.x, r.x + r.width) for r in rects], self.width)
        top, bottom = _span([(r.y, r.y + r.height) for r in rects], self.height)
        if right - left > self.width:
            self.x = (left + right - self.width) // 2
        else:
            self.x = min(max(self.x, right - self.width), left)
        if vertically and (top < self.y or bottom > self.y + self.height):
            # A compilation moves down the graph, so leave more room below than above.
            high = top - max(0, self.height - (bottom - top)) // 3
            self.y = high if recentre else min(max(self.y, bottom - self.height), top)

    def keep_within(self, width: int, height: int, *, loose: bool) -> None:
        """If `loose`, an edge of the picture may come as far in as the middle of the pane."""
        slack = self.width // 2 if loose else 0
        self.x = max(-slack, min(self.x, width - self.width + slack))
        self.y = max(0, min(self.y, height - self.height))


def _span(stretches: Sequence[tuple[int, int]], room: int) -> tuple[int, int]:
    start, end = stretches[0]
    for a, b in stretches[1:]:
        if max(end, b) - min(start, a) <= room:
            start, end = min(start, a), max(end, b)
    return start, end
