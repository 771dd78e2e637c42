"""Pointing the camera at a change in a drawing."""

from __future__ import annotations

from collections.abc import Sequence

from graphscope.draw.layout.layout import Rect
from graphscope.draw.terminal.lanes import Lanes
from graphscope.draw.terminal.picture import Picture
from graphscope_tui.camera import Camera


def hold_steady(
    camera: Camera, old: Picture | Lanes, new: Picture | Lanes, focus: Sequence[int]
) -> bool:
    """Of the boxes in both drawings, keep the nearest one above the change on its cell. False
    if they have none in common."""
    middle = Rect(camera.x, camera.y + camera.height // 2, camera.width, 0)
    target = new.rect(focus[0]) if focus else None
    lasting = (key for key, box in old.scene.boxes.items() if not box.fixed and box.role != "stub")
    pairs = [(was, now) for key in lasting if (was := old.rect(key)) and (now := new.rect(key))]

    def distance(pair: tuple[Rect, Rect]) -> tuple[bool, bool, int, int]:
        was, now = pair
        box, goal = (now, target) if target else (was, middle)
        apart = (abs(box.y - goal.y), abs(box.centre - goal.centre))
        return (not camera.sees(was), box.y >= goal.y, *apart)

    if pairs:
        camera.hold(*min(pairs, key=distance))
    return bool(pairs)


def aim(
    camera: Camera, drawing: Picture | Lanes, keys: Sequence[int], *, afresh: bool, gently: bool
) -> None:
    """Scroll only if one of these boxes is off screen; `gently`, by no more than it takes."""
    rects = [rect for key in keys if (rect := drawing.rect(key))]
    x, y = camera.x, camera.y
    camera.reveal(rects, recentre=not gently)
    if not isinstance(drawing, Picture) or gently:
        return
    camera.keep_within(drawing.width, drawing.height, loose=True)
    if camera.y != y:
        _snap_to_a_row(camera, drawing, rects)
    if afresh or (camera.x, camera.y) != (x, y):
        _balance(camera, drawing, rects, always=afresh or abs(camera.y - y) >= camera.height)


def _snap_to_a_row(camera: Camera, picture: Picture, rects: Sequence[Rect]) -> None:
    """Start the view at the top of a box, unless that hides some of the focus."""
    seen, start = [rect for rect in rects if camera.sees(rect)], camera.y
    index = picture.layout.band_at(start)
    for y in (*(band.y for band in picture.layout.bands[index : index + 2]), start):
        camera.y = y
        if all(map(camera.sees, seen)):
            return


def _balance(camera: Camera, picture: Picture, rects: Sequence[Rect], always: bool) -> None:
    """Centre the rows on show, after a jump or if they are cut at a side."""
    left, right = picture.extent(camera.y, camera.y + camera.height)
    if right - left > camera.width and rects:  # its middle may be far from anything of interest
        left, right = rects[0].x, rects[0].x + rects[0].width
    if always or left < camera.x or right > camera.x + camera.width:
        camera.x = (left + right - camera.width) // 2
        camera.reveal(rects, vertically=False)
