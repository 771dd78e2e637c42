"""Choosing what to draw: all of a small graph, or a window around one op of a large one."""

from __future__ import annotations

from functools import lru_cache

from graphscope.draw.scene import window
from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.island_scene import island_scene
from graphscope.draw.scene.ops_scene import OpSubset, ops_scene
from graphscope.draw.scene.scene import Scene
from graphscope.draw.scene.stubs import cut_crowded_wires
from graphscope.ir.records import Op
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.lineage.descent import follow_op

# The most ops that each view draws whole. With more, a key press would lag noticeably.
MAX_WHOLE_OPS = {"ops": window.MAX_DRAWN_OPS, "lanes": 400, "DOT": 300}
LANE_REACH = 120  # how far the lanes view's window extends from its anchor


class Viewpoint:
    """Builds the scenes for a cursor, limiting those of a large graph to a window.

    The window stays around one op, the anchor, for as long as it can, so that the picture holds
    still.
    """

    def __init__(self, index: TraceIndex) -> None:
        self._index = index
        self._anchor: int | None = None
        self._window = lru_cache(maxsize=8)(self._grow_window)
        self._is_wide = lru_cache(maxsize=8)(
            lambda epoch, body: window.is_wide(index.graph_at(epoch), body, index.locations)
        )

    def _is_drawn_whole(self, position: int, body: int, view: str) -> bool:
        """Whether a body is small and narrow enough to draw whole in this view."""
        index = self._index
        if index.op_count(position, body) > MAX_WHOLE_OPS[view]:
            return False
        return view in ("lanes", "DOT") or not self._is_wide(index.versions.epoch(position), body)

    def scene(self, frame: Frame, position: int, body: int, view: str, wanted: int | None) -> Scene:
        """Build the scene of a body in a view. If it is a window, op `wanted` is well inside it."""
        if view == "islands":
            return cut_crowded_wires(island_scene(frame).hide_constant_ops([wanted or 0]))
        whole = self._is_drawn_whole(position, body, view)
        part = None if whole else self.part(frame, position, body, view, wanted)
        scene = ops_scene(frame, body, part)
        keep = [op.id for op in frame.focus] + [wanted or 0]
        scene = scene.hide_constant_ops(keep)
        return scene if view == "lanes" else cut_crowded_wires(scene)

    def part(
        self, frame: Frame, position: int, body: int, view: str, wanted: int | None
    ) -> OpSubset:
        """Choose the ops in the window, moving its anchor only if `wanted` is outside its core."""
        index, graph = self._index, frame.graph
        epoch = index.versions.epoch(position)

        def if_in_body(key: int | None) -> int | None:
            return key if key is not None and key in graph and graph.op(key).body == body else None

        anchor = if_in_body(self._anchor and follow_op(index, self._anchor, position))
        wanted = if_in_body(wanted) or if_in_body(_survivor_near(frame, wanted))
        if anchor is None or (wanted and wanted not in self._window(epoch, anchor, view).core):
            anchor = wanted or anchor or self._first_op(frame, body)
        self._anchor = anchor
        ops = window.ops_to_draw(frame, body, self._window(epoch, anchor, view), index.locations)
        return OpSubset(ops, index.locations.rows)

    def _grow_window(self, epoch: int, anchor: int, view: str) -> window.OpWindow:
        """Compute the window around an anchor op, in one version of the graph."""
        graph, places = self._index.graph_at(epoch), self._index.locations
        if view == "lanes":
            return window.lane_window(graph, graph.op(anchor), places, LANE_REACH)
        return window.window_around(graph, graph.op(anchor), places)

    def _first_op(self, frame: Frame, body: int) -> int:
        """The id of a body's topmost op, which is the default anchor."""
        places, graph = self._index.locations, frame.graph
        keys = (key for row in places.by_row for key in row if key in places.depths)
        first = next((key for key in keys if key in graph and graph.op(key).body == body), None)
        return first or graph.members(body)[0].id


def _survivor_near(frame: Frame, key: int | None) -> int | None:
    """For an op that the step removed, the id of a nearby op that is left; otherwise None."""
    if key is None or frame.before is None or key not in frame.before or key in frame.graph:
        return None
    ops: list[Op] = [frame.before.op(key), *frame.diff.removed[: window.MAX_EXTRAS]]
    for op in ops:
        near = frame.before.producers(op) + frame.before.consumers(op)
        if left := [each for each in near if each in frame.graph and each.computes]:
            return left[0].id
    return None
