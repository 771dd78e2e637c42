"""The islands view: a box for each island, and a wire for each value that it reads."""

from __future__ import annotations

from collections import Counter

from graphscope.base.wording import plural
from graphscope.draw.scene.collapse import collapse
from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.ops_scene import ops_scene
from graphscope.draw.scene.scene import Scene
from graphscope.ir.islands import brief_reason, declined_reasons
from graphscope.ir.names import count_kinds
from graphscope.text.spans import Span


def island_scene(frame: Frame) -> Scene:
    """Build the scene of the root body, with each island as one box that says what it holds.

    An op with no backend yet keeps its own box.
    """
    scene = collapse(ops_scene(frame.without_diff(frame.step)), frame.model.island_of.get)
    for key, box in scene.boxes.items():
        if box.role == "group":
            ops = frame.model.island_of[key].ops
            kinds = Counter(op.kind for op in ops).most_common()
            box.kind, box.name = f"I{box.island}", count_kinds(kinds, 1 + (len(kinds) == 2))
            box.result = plural(len(ops), "op") * (len(ops) > 1)
            if cause := next(
                (why for op in ops for *_, why in declined_reasons(frame.graph, op)), ""
            ):
                box.note = Span(f"✗ {brief_reason(cause)}", "wire")
    return scene
