"""The islands view: a box for each island, and a wire for each value that it reads."""

from __future__ import annotations

from graphscope.base.wording import plural
from graphscope.draw.scene.collapse import collapse
from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.ops_scene import OpSubset, ops_scene
from graphscope.draw.scene.scene import Scene


def island_scene(frame: Frame, part: OpSubset | None = None) -> Scene:
    """Build the scene of the root body, or of a part of it, with each island as one box.

    An op with no backend yet keeps its own box.
    """
    scene = collapse(
        ops_scene(frame.without_diff(frame.step), part=part), frame.model.island_of.get
    )
    for box in scene.boxes.values():
        if box.role == "group":
            # The island's whole size, of which a window may hold only some.
            box.name = plural(box.island_size, "op") if box.island_size > 1 else box.kind
            box.kind = f"I{box.island}"
    return scene
