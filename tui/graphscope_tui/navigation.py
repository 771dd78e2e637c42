"""Moving the selection with the arrow keys."""

from __future__ import annotations

from graphscope.draw.terminal.lanes import Lanes
from graphscope.draw.terminal.picture import Picture


def neighbour(drawing: Picture | Lanes, key: int, dx: int, dy: int) -> int:
    """The box that an arrow key leads to from box `key`, or `key` itself if there is none.

    Up and down follow a wire to the nearest box; left and right stay in the row.
    """
    here = drawing.rect(key)
    if here is None:
        return key
    if isinstance(drawing, Lanes):
        return drawing.key_at(0, here.y + dy) or key
    if dy:
        edges = ((w.source, w.target)[::dy] for w in drawing.scene.wires)
        keys = [far for near, far in edges if near == key]
    else:
        keys = list(drawing.scene.boxes)
    rects = [(rect, other) for other in keys if (rect := drawing.rect(other))]
    if dx:
        rects = [(r, other) for r, other in rects if r.y == here.y and (r.x - here.x) * dx > 0]
    distances = [(abs(r.y - here.y), abs(r.centre - here.centre), other) for r, other in rects]
    return min(distances)[2] if distances else key
