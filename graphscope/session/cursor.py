"""The cursor: a position in a trace, a view and a selection. It knows nothing of terminals."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal

from graphscope.draw.graphviz.dot import scenes_to_dot
from graphscope.draw.graphviz.dot_diff import DotLine, diff_dot
from graphscope.draw.render import frame_to_dot
from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.ops_scene import ops_scene
from graphscope.draw.scene.overlay import Overlay
from graphscope.draw.scene.scene import Scene
from graphscope.draw.terminal.picture import Side
from graphscope.ir.binding import SizeBinding
from graphscope.ir.decisions import cycle_path
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Step
from graphscope.session.breakpoints import Breakpoints, next_number
from graphscope.session.viewpoint import MAX_WHOLE_OPS, Viewpoint
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.lineage.descent import follow_op, op_lifetime
from graphscope.trace.sections import PassRun

View = Literal["ops", "islands", "lanes", "DOT"]
VIEWS: tuple[View, ...] = ("ops", "islands", "lanes", "DOT")
SIDES: tuple[Side, ...] = ("before", "diff", "after")


class Cursor:
    """The step that is shown, how it is viewed, and which op is selected.

    `position` is the step's number, or 0 for the graph as it was loaded. A selection lasts from
    step to step, but the step is what is described unless `inspecting` is set.
    """

    def __init__(self, index: TraceIndex, position: int = 0) -> None:
        self.index, self.trace = index, index.trace
        self.view: View = "ops"
        self.side: Side = "diff"
        self.inspecting = False
        self.step_limit: int | None = None  # a lesson hides the steps after this
        self.breakpoints = Breakpoints(index)
        self._selected_id: int | None = None  # at the step where it was selected
        self._body: int | None = None
        self.window_centre: int | None = None  # the box that scrolling has reached
        self.overlay: Overlay | None = None  # what colours the ops
        self.binding = SizeBinding.default(index.graph_at(0))  # what byte counts are shown for
        self._viewpoint = Viewpoint(index)
        self._frame_at = lru_cache(maxsize=4)(lambda n: Frame.at(index, n))
        self._dot_at = lru_cache(maxsize=4)(self._whole_dot)
        self._scene: tuple[object, Scene] | None = None
        self._move_to(position)

    @property
    def last(self) -> int:
        """The last position that the cursor may go to."""
        return self.index.length if self.step_limit is None else self.step_limit

    @property
    def step(self) -> Step | None:
        """The current step, or None at the start."""
        return self.trace.steps[self.position - 1] if self.position else None

    @property
    def frame(self) -> Frame:
        """The graph at this position, with what the step changed."""
        return self._frame_at(self.position)

    @property
    def current_pass(self) -> PassRun | None:
        """The pass that the current step belongs to, or None at the start."""
        return self.trace.pass_of(self.position) if self.position else None

    @property
    def body(self) -> int:
        """The id of the body that is shown: the one entered, or else the one the step changed."""
        return self.frame.body if self._body is None else self._body

    @property
    def selected(self) -> int | None:
        """The id of the selected op, or of the op that stands for it at this step.

        An inspected op that this step removes is still drawn, and stays selected.
        """
        if self._selected_id is None or self._selected_id in self.frame.graph:
            return self._selected_id
        removed_now = op_lifetime(self.index, self._selected_id)[1] == self.position
        if removed_now and self.inspecting:
            return self._selected_id
        now = follow_op(self.index, self._selected_id, self.position)
        return now or follow_op(self.index, self._selected_id, max(0, self.position - 1))

    @property
    def selection(self) -> tuple[Graph, Op] | None:
        """The selected op and its graph: the one after the step, or else the one before it."""
        key = self.selected
        if key is None:
            return None
        for graph in (self.frame.graph, self.frame.before):
            if graph is not None and key in graph:
                return graph, graph.op(key)
        return None

    @property
    def inspected(self) -> Op | None:
        """The selected op, if the user is looking at it and not at the step."""
        return selection[1] if self.inspecting and (selection := self.selection) else None

    @property
    def subject(self) -> tuple[Graph, Op] | None:
        """The op that a question is about, and its graph: the inspected op, or else the step's."""
        frame = self.frame
        if self.inspecting or not frame.focus:
            return self.selection
        alive = [op for op in frame.focus if op in frame.graph]
        made = [op for op in frame.diff.added if op.computes][-1:]
        op = (made or alive or frame.focus)[0]
        return (frame.graph if alive else frame.diff.before), op

    @property
    def scene(self) -> Scene:
        """The boxes and wires to draw for this step, view and selection."""
        wanted = self._op_to_keep_in_view()
        state = (self.position, self.view, self.body, wanted)
        if self._scene is None or self._scene[0] != state:
            view = "ops" if self.view == "DOT" else self.view
            scene = self._viewpoint.scene(self.frame, self.position, self.body, view, wanted)
            self._scene = state, scene
        return self._scene[1]

    @property
    def focus(self) -> list[int]:
        """The boxes that the step is about, the most important first."""
        keys = (self.box_of(op.id) for op in self.frame.focus[:200])
        return [key for key in dict.fromkeys(keys) if key is not None]

    def box_of(self, op: int | None) -> int | None:
        """The box that shows an op, or None if it is not drawn. It may be its island's box."""
        scene, graph = self.scene, self.frame.graph
        if self.view == "islands" and op is not None and op in graph:
            op = graph.outermost(graph.op(op)).id
            op = scene.box_of.get(op, op)
        return op if op in scene.boxes else None

    def dot_diff(self) -> list[DotLine]:
        """Diff this step's DOT text against the previous step's.

        A cycle that the previous step marked is left out. Of a large graph, only the window is
        compared.
        """
        before, step = max(0, self.position - 1), self.step if cycle_path(self.step) else None
        if self.index.op_count(self.position) <= MAX_WHOLE_OPS["DOT"]:
            return diff_dot(self._dot_at(before, False), self._dot_at(self.position, bool(step)))
        sides = []
        for position, shown in ((before, None), (self.position, step)):
            frame = self._frame_at(position).without_diff(shown)
            body = self.body if self.body in frame.graph.store.bodies else ROOT
            wanted = self._op_to_keep_in_view()
            wanted = wanted and follow_op(self.index, wanted, position)
            part = self._viewpoint.part(frame, position, body, "ops", wanted)
            sides.append(scenes_to_dot([(ops_scene(frame, body, part), None)]))
        return diff_dot(*sides)

    def go(self, position: int | None) -> bool:
        """Move to a position. Returns False if it is out of range or is the current one."""
        if position is None or position == self.position or not 0 <= position <= self.last:
            return False
        self._move_to(position)
        return True

    def next_pass(self, direction: int) -> int | None:
        """The nearest first step of a pass, forwards (1) or backwards (-1). The start counts."""
        starts = [0, *(run.offset + 1 for run in self.trace.passes if run.steps)]
        return next_number(starts, self.position, direction)

    def cycle_view(self) -> None:
        """Switch to the next of the ops, islands, lanes and DOT views."""
        self.view = VIEWS[(VIEWS.index(self.view) + 1) % len(VIEWS)]

    def cycle_side(self) -> bool:
        """Switch between a rewrite's diff, before and after. Returns False if there are none."""
        if self.view != "ops" or not self.frame.diff.changes_ops:
            return False
        self.side = SIDES[SIDES.index(self.side) - 1]
        return True

    def select(self, key: int | None) -> None:
        """Select and inspect an op or a box, or clear the selection with None.

        Selecting a stub selects the op at its other end.
        """
        box = self._scene[1].boxes.get(key or 0) if self._scene else None
        self._selected_id = (box and box.far_op) or key
        self.inspecting, self.window_centre = True, None
        if selection := self.selection:
            body = selection[1].body
            self._body = body if body in self.frame.graph.store.bodies else self._body
        else:
            self._selected_id, self.inspecting = None, False

    def reveal(self, op: int) -> None:
        """Select an op from any step, moving to the nearest step where it exists if need be."""
        if follow_op(self.index, op, self.position) is None:
            made, removed = op_lifetime(self.index, op)
            self.go(made if self.position < made or removed is None else removed - 1)
        self.select_in_op_view(op)

    def select_in_op_view(self, op: int) -> None:
        """Select an op, first leaving the islands or DOT view, where it has no box of its own."""
        self.view = "ops" if self.view in ("islands", "DOT") else self.view
        self.select(op)

    def enter(self) -> bool:
        """Open the selected island, or the selected op's first body. Returns whether it acted.

        Failing that, inspect the selected op, or move on to the next body of the same op.
        """
        selection, graph = self.selection, self.frame.graph
        if self.view == "islands":
            if selection is None:
                return False
            self.view, self._from_islands = "ops", True
            self.select(selection[1].id)
        elif selection and selection[1].bodies and selection[0] is graph:
            self._body = selection[1].bodies[0][1]
            self._selected_id, self.inspecting = None, False
        elif selection and not self.inspecting:
            self.select(selection[1].id)
        elif self.body != ROOT:
            siblings = [body for _, body in graph.owner(self.body).bodies]
            self._body = siblings[(siblings.index(self.body) + 1) % len(siblings)]
            self._selected_id, self.inspecting = None, False
        else:
            return False
        return True

    def leave(self) -> None:
        """Undo `enter`: leave the body, or return to the islands view, or clear the selection."""
        if self.body != ROOT and self.view != "islands":
            self.select(self.frame.graph.owner(self.body).id)
        elif self._from_islands and self.view == "ops":
            self.view, self._from_islands = "islands", False
        else:
            self._selected_id, self.inspecting = None, False

    def _op_to_keep_in_view(self) -> int | None:
        """The op that the drawn part of a large graph must include."""
        if self.window_centre is not None:
            return self.window_centre
        key = self.selected if self.inspecting else next((op.id for op in self.frame.focus), None)
        graph = self.frame.graph
        if self.view == "islands" and key is not None and key in graph:
            return graph.outermost(graph.op(key)).id
        return key

    def _whole_dot(self, position: int, with_cycle: bool) -> str:
        """The DOT text of the whole graph at a position, optionally marking the step's cycle."""
        frame = self._frame_at(position)
        return frame_to_dot(frame.without_diff(frame.step if with_cycle else None))

    def _move_to(self, position: int) -> None:
        """Set the position, and reset what belonged to the old one.

        It is cheap, so that a held key can run through steps that are never drawn.
        """
        self.position, self.side, self.inspecting = position, "diff", False
        self._body = self.window_centre = None
        self._from_islands = False
