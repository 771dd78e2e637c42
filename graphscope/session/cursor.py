"""A place in a trace and a way of looking at it. It knows nothing of terminals."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal

from graphscope.draw.graphviz.dot import scenes_to_dot
from graphscope.draw.graphviz.dot_diff import DotLine, diff_dot
from graphscope.draw.render import frame_to_dot
from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.ops_scene import ops_scene
from graphscope.draw.scene.scene import Scene
from graphscope.draw.terminal.picture import Side
from graphscope.ir.decisions import cycle_path
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Step
from graphscope.session.breakpoints import Breakpoints, beyond
from graphscope.session.viewpoint import WHOLE, Viewpoint
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.lineage.descent import follow, span_of
from graphscope.trace.sections import PassRun

View = Literal["ops", "islands", "lanes", "DOT"]
VIEWS: tuple[View, ...] = ("ops", "islands", "lanes", "DOT")
SIDES: tuple[Side, ...] = ("before", "diff", "after")


class Cursor:
    """`position` is the number of the step on show, or 0 for the graph as it was loaded.

    A selection lasts from step to step, but the attention is on the step until `inspecting`."""

    def __init__(self, index: TraceIndex, position: int = 0) -> None:
        self.index, self.trace = index, index.trace
        self.view: View = "ops"
        self.side: Side = "diff"
        self.inspecting = False
        self.horizon: int | None = None  # a lesson hides the steps beyond this
        self.breakpoints = Breakpoints(index)
        self._chosen: int | None = None  # as it was when it was selected
        self._body: int | None = None
        self._glance: int | None = None
        self._viewpoint = Viewpoint(index)
        self._frame_at = lru_cache(maxsize=4)(lambda n: Frame.at(index, n))
        self._dot_at = lru_cache(maxsize=4)(self._whole_dot)
        self._scene: tuple[object, Scene] | None = None
        self._show(position)

    @property
    def last(self) -> int:
        return self.index.length if self.horizon is None else self.horizon

    @property
    def step(self) -> Step | None:
        return self.trace.steps[self.position - 1] if self.position else None

    @property
    def frame(self) -> Frame:
        return self._frame_at(self.position)

    @property
    def current_pass(self) -> PassRun | None:
        return self.trace.pass_of(self.position) if self.position else None

    @property
    def body(self) -> int:
        """The one that was entered, or else the one in which the step took place."""
        return self.frame.body if self._body is None else self._body

    @property
    def selected(self) -> int | None:
        """The chosen op, or whatever stands for it at this step. One that the step removes is
        still on show."""
        if self._chosen is None or self._chosen in self.frame.graph:
            return self._chosen
        removed_now = span_of(self.index, self._chosen)[1] == self.position
        if removed_now and self.inspecting:
            return self._chosen
        now = follow(self.index, self._chosen, self.position)
        return now or follow(self.index, self._chosen, max(0, self.position - 1))

    @property
    def selection(self) -> tuple[Graph, Op] | None:
        """The selected op, with the side of the step on which it exists."""
        key = self.selected
        for graph in (self.frame.graph, self.frame.before) if key is not None else ():
            if graph is not None and key is not None and key in graph:
                return graph, graph.op(key)
        return None

    @property
    def subject(self) -> tuple[Graph, Op] | None:
        """The op that a question is about: the one being inspected, or else the step's."""
        frame = self.frame
        if self.inspecting or not frame.focus:
            return self.selection
        alive = [op for op in frame.focus if op in frame.graph]
        made = [op for op in frame.diff.added if op.computes][-1:]
        op = (made or alive or frame.focus)[0]
        return (frame.graph if alive else frame.diff.before), op

    @property
    def scene(self) -> Scene:
        wanted = self._wanted()
        state = (self.position, self.view, self.body, wanted)
        if self._scene is None or self._scene[0] != state:
            view = "ops" if self.view == "DOT" else self.view
            scene = self._viewpoint.scene(self.frame, self.position, self.body, view, wanted)
            self._scene = state, scene
        return self._scene[1]

    @property
    def focus(self) -> list[int]:
        """The boxes to bring into view, the most important first."""
        keys = (self.box_of(op.id) for op in self.frame.focus[:200])
        return [key for key in dict.fromkeys(keys) if key is not None]

    def box_of(self, op: int | None) -> int | None:
        """In the islands view, an op is drawn as part of its island."""
        scene, graph = self.scene, self.frame.graph
        if self.view == "islands" and op is not None and op in graph:
            op = graph.outermost(graph.op(op)).id
            op = scene.homes.get(op, op)
        return op if op in scene.boxes else None

    def dot_diff(self) -> list[DotLine]:
        """Against the step before, but without the marks of any cycle there."""
        before, step = max(0, self.position - 1), self.step if cycle_path(self.step) else None
        if self.index.size(self.position) <= WHOLE["DOT"]:
            return diff_dot(self._dot_at(before, False), self._dot_at(self.position, bool(step)))
        sides = []
        for position, shown in ((before, None), (self.position, step)):
            frame = self._frame_at(position).without_diff(shown)
            body = self.body if self.body in frame.graph.store.bodies else ROOT
            wanted = self._wanted()
            wanted = wanted and follow(self.index, wanted, position)
            part = self._viewpoint.part(frame, position, body, "ops", wanted)
            sides.append(scenes_to_dot([(ops_scene(frame, body, part), None)]))
        return diff_dot(*sides)

    def go(self, position: int | None) -> bool:
        """False, and nothing happens, if there is no such place or we are there already."""
        if position is None or position == self.position or not 0 <= position <= self.last:
            return False
        self._show(position)
        return True

    def next_pass(self, direction: int) -> int | None:
        """The first step of the next pass that has one. Backwards, this pass's own comes first."""
        starts = [0, *(run.offset + 1 for run in self.trace.passes if run.steps)]
        return beyond(starts, self.position, direction)

    def next_refusal(self, direction: int) -> int | None:
        return beyond(self.index.refusals, self.position, direction)

    def next_breakpoint(self, direction: int) -> int | None:
        return beyond(self.breakpoints.stops, self.position, direction)

    def cycle_view(self) -> None:
        self.view = VIEWS[(VIEWS.index(self.view) + 1) % len(VIEWS)]

    def cycle_side(self) -> bool:
        if self.view != "ops" or not self.frame.diff.rewrites:
            return False
        self.side = SIDES[SIDES.index(self.side) - 1]
        return True

    def select(self, key: int | None) -> None:
        """An op or a box. A stub stands for the op that it leads to."""
        box = self._scene[1].boxes.get(key or 0) if self._scene else None
        self._chosen, self.inspecting, self._glance = (box and box.far) or key, True, None
        if selection := self.selection:
            body = selection[1].body
            self._body = body if body in self.frame.graph.store.bodies else self._body
        else:
            self._chosen, self.inspecting = None, False

    def reveal(self, op: int) -> None:
        """Select an op of any time: what stands for it now, or else at the nearest step."""
        if follow(self.index, op, self.position) is None:
            made, removed = span_of(self.index, op)
            self.go(made if self.position < made or removed is None else removed - 1)
        self.view = "ops" if self.view in ("islands", "DOT") else self.view
        self.select(op)

    def glance(self, key: int | None) -> None:
        """Scrolling has come to this box, so the part that is drawn should follow."""
        self._glance = key

    def enter(self) -> bool:
        """Open the selected island or op. With nothing selected in a body, open its sibling."""
        selection, graph = self.selection, self.frame.graph
        if self.view == "islands":
            if selection is None:
                return False
            self.view, self._from_islands = "ops", True
            self.select(selection[1].id)
        elif selection and selection[1].bodies and selection[0] is graph:
            self._body, self._chosen, self.inspecting = selection[1].bodies[0][1], None, False
        elif selection and not self.inspecting:
            self.select(selection[1].id)
        elif self.body != ROOT:
            siblings = [body for _, body in graph.owner(self.body).bodies]
            self._body = siblings[(siblings.index(self.body) + 1) % len(siblings)]
            self._chosen, self.inspecting = None, False
        else:
            return False
        return True

    def leave(self) -> None:
        if self.body != ROOT and self.view != "islands":
            self.select(self.frame.graph.owner(self.body).id)
        elif self._from_islands and self.view == "ops":
            self.view, self._from_islands = "islands", False
        else:
            self._chosen, self.inspecting = None, False

    def _wanted(self) -> int | None:
        if self._glance is not None:
            return self._glance
        key = self.selected if self.inspecting else next((op.id for op in self.frame.focus), None)
        graph = self.frame.graph
        if self.view == "islands" and key is not None and key in graph:
            return graph.outermost(graph.op(key)).id
        return key

    def _whole_dot(self, position: int, with_cycle: bool) -> str:
        frame = self._frame_at(position)
        return frame_to_dot(frame.without_diff(frame.step if with_cycle else None))

    def _show(self, position: int) -> None:
        """Cheap, so that a held key can run through steps that are never drawn."""
        self.position, self.side, self.inspecting = position, "diff", False
        self._body = self._glance = None
        self._from_islands = False
