"""Where the camera goes when the drawing changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphscope.draw.layout.layout import Rect
from graphscope.draw.terminal.drawing import Drawing
from graphscope.draw.terminal.picture import Picture
from graphscope_tui.camera import Camera, widest_fit


def hold_steady(camera: Camera, old: Drawing, new: Drawing, focus: Sequence[int]) -> bool:
    """Move the camera so that a box common to both drawings stays put on screen.

    It prefers a visible box just above the focus. Returns False if they share no box.
    """
    middle = Rect(camera.x, camera.y + camera.height // 2, camera.width, 0)
    target = new.rect(focus[0]) if focus else None
    pairs = [(was, now) for key in old.keys() if (was := old.rect(key)) and (now := new.rect(key))]

    def distance(pair: tuple[Rect, Rect]) -> tuple[bool, bool, int, int]:
        was, now = pair
        box, goal = (now, target) if target else (was, middle)
        apart = (abs(box.y - goal.y), abs(box.centre - goal.centre))
        return (not camera.sees(was), box.y >= goal.y, *apart)

    if pairs:
        camera.track(*min(pairs, key=distance))
    return bool(pairs)


def scroll_to_boxes(
    camera: Camera, drawing: Drawing, keys: Sequence[Any], *, jumped: bool, minimal: bool
) -> None:
    """Bring some boxes into view, the first before the others.

    With `minimal`, scroll no further than that takes. Otherwise also align and centre the view:
    if it had to move, or if `jumped` says that the drawing shares nothing with the last one.
    """
    rects = [rect for key in keys if (rect := drawing.rect(key))]
    x, y = camera.x, camera.y
    camera.reveal(rects, recentre=not minimal)
    if not isinstance(drawing, Picture) or minimal:
        return
    camera.clamp(drawing.width, drawing.height, overscroll=True)
    if camera.y != y:
        _snap_to_a_row(camera, drawing, rects)
    if jumped or (camera.x, camera.y) != (x, y):
        _centre(camera, drawing, rects, always=jumped or abs(camera.y - y) >= camera.height)


def _snap_to_a_row(camera: Camera, picture: Picture, rects: Sequence[Rect]) -> None:
    """Start the view at the top of a box, unless that hides some of the focus."""
    seen, start = [rect for rect in rects if camera.sees(rect)], camera.y
    index = picture.layout.band_at(start)
    for y in (*(band.y for band in picture.layout.bands[index : index + 2]), start):
        camera.y = y
        if all(map(camera.sees, seen)):
            return


def _centre(camera: Camera, picture: Picture, rects: Sequence[Rect], always: bool) -> None:
    """Centre the visible rows horizontally: `always`, or only if they are cut off at a side."""
    left, right = picture.extent(camera.y, camera.y + camera.height)
    if right - left > camera.width and rects:  # its middle may be far from anything of interest
        level = [r for r in rects if camera.y <= r.y < camera.y + camera.height] or rects
        left, right = widest_fit([(r.x, r.x + r.width) for r in level], camera.width)
        rects = level
    if always or left < camera.x or right > camera.x + camera.width:
        camera.x = (left + right - camera.width) // 2
        camera.reveal(rects, vertically=False)
