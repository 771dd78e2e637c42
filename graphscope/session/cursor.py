"""The cursor: a position in a trace, a view and a selection. It knows nothing of terminals."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal

from graphscope.draw.graphviz.dot import scenes_to_dot
from graphscope.draw.graphviz.dot_diff import DotLine, diff_dot
from graphscope.draw.modules.cards import Subject
from graphscope.draw.modules.visibility import same_place_in
from graphscope.draw.render import MAX_SMALL_MODEL, frame_to_dot
from graphscope.draw.scene.annotations import Annotations
from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.ops_scene import ops_scene
from graphscope.draw.scene.overlay import Overlay
from graphscope.draw.scene.scene import Scene
from graphscope.draw.terminal.picture import Side
from graphscope.ir.decisions import cycle_path
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Step
from graphscope.modules.tree import Module
from graphscope.session.breakpoints import Breakpoints, next_number
from graphscope.session.module_browser import ModuleBrowser, counterpart, layer_around
from graphscope.session.viewpoint import MAX_WHOLE_OPS, Viewpoint
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.lineage.descent import follow_op, op_lifetime
from graphscope.trace.query import size_binding
from graphscope.trace.sections import PassRun

View = Literal["modules", "ops", "islands", "lanes", "DOT"]
VIEWS: tuple[View, ...] = ("modules", "ops", "islands", "lanes", "DOT")
SIDES: tuple[Side, ...] = ("before", "diff", "after")


class Cursor:
    """The step that is shown, how it is viewed, and which op or module is selected.

    `position` is the step's number, or 0 for the graph as it was loaded. A selection lasts from
    step to step, but the step is what is described unless `inspecting` is set.
    """

    def __init__(self, index: TraceIndex, position: int = 0) -> None:
        self.index, self.trace = index, index.trace
        self.is_large = index.op_count(0, ROOT) > MAX_SMALL_MODEL
        self.view: View = "modules" if self.is_large else "ops"
        self.side: Side = "diff"
        self.inspecting = False
        self.step_limit: int | None = None  # a lesson hides the steps after this
        self.breakpoints = Breakpoints(index)
        self._selected_id: int | None = None  # at the step where it was selected
        self.selected_module: Module | None = None
        self._body: int | None = None
        self._browser, self._followed = ModuleBrowser(), position
        self.window_centre: int | None = None  # the box that scrolling has reached
        self.overlay: Overlay | None = None  # what colours the ops
        self.wrong_ops: tuple[int, ...] = ()  # those of the first wrong step
        self.binding = size_binding(index.trace)  # what byte counts are shown for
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
    def open_module(self) -> Module:
        """The module that the modules view shows. It follows the steps."""
        if self._followed != self.position:
            self._followed = self.position
            self._browser.follow(self.frame)
        return self._browser.opened(self.frame)

    @property
    def annotations(self) -> Annotations:
        return Annotations(self.binding, self.overlay, self.wrong_ops)

    @property
    def chosen(self) -> Subject | None:
        """The selected module, or the id of the selected op."""
        return self.selected_module or self.selected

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
        """The op that a question is about, and its graph: the inspected op, or else the step's.

        The last op of an inspected module stands for it.
        """
        frame = self.frame
        if self.inspecting and self.selected_module:
            last = frame.table.flow.ids[
                frame.table.in_order(frame.table.span(self.selected_module))
            ][-1:]
            return next(((frame.graph, frame.graph.op(key)) for key in last.tolist()), None)
        if self.inspecting or not frame.focus:
            return self.selection
        alive = [op for op in frame.focus if op in frame.graph]
        made = [op for op in frame.diff.added if op.computes][-1:]
        op = (made or alive or frame.focus)[0]
        return (frame.graph if alive else frame.diff.before), op

    @property
    def scene(self) -> Scene:
        """The boxes and wires of this step and selection, in this view or else in the ops view."""
        wanted, view = self._op_to_keep_in_view(), self.view if self.shows_boxes else "ops"
        state = (self.position, view, self.body, wanted, self.annotations, self.index.typed_from)
        if self._scene is None or self._scene[0] != state:
            scene = self._viewpoint.scene(self.frame, self.position, self.body, view, wanted)
            self._scene = state, self.annotations.apply(self.frame, scene)
        return self._scene[1]

    @property
    def shows_boxes(self) -> bool:
        """Whether the view draws `scene`. The islands of a large model are a list."""
        return self.view in ("ops", "lanes") or (self.view == "islands" and not self.is_large)

    def in_root(self, op: int) -> int:
        """The id of the op that stands for this one in the modules and islands views."""
        graph, is_flat = self.frame.graph, self.view in ("modules", "islands")
        return graph.outermost(graph.op(op)).id if is_flat and op in graph else op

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
        """Switch to the next view."""
        self.view = VIEWS[(VIEWS.index(self.view) + 1) % len(VIEWS)]

    def cycle_side(self) -> bool:
        """Switch between a rewrite's diff, before and after. Returns False if there are none."""
        if self.view != "ops" or not self.frame.diff.changes_ops:
            return False
        self.side = SIDES[SIDES.index(self.side) - 1]
        return True

    def select(self, key: Subject | None) -> None:
        """Select and inspect an op, a box or a module, or clear the selection with None.

        Selecting a stub selects the op at its other end.
        """
        self.selected_module, key = (key, None) if isinstance(key, Module) else (None, key)
        box = self._scene[1].boxes.get(key or 0) if self._scene and self.shows_boxes else None
        self._selected_id = (box and box.far_op) or key
        self.inspecting, self.window_centre = True, None
        if selection := self.selection:
            body = selection[1].body
            self._body = body if body in self.frame.graph.store.bodies else self._body
        else:
            self._selected_id, self.inspecting = None, self.selected_module is not None

    def reveal(self, op: int) -> None:
        """Select an op from any step, moving to the nearest step where it exists if need be."""
        if follow_op(self.index, op, self.position) is None:
            made, removed = op_lifetime(self.index, op)
            self.go(made if self.position < made or removed is None else removed - 1)
        self.show(op)

    def show(self, subject: Subject) -> None:
        """Select an op or a module, in a view and a module where it has a place of its own."""
        if isinstance(subject, Module):
            self.view = "modules"
        elif self.view in ("islands", "DOT"):
            self.view = "modules" if self.is_large else "ops"
        self.select(subject)
        if self.view == "modules" and (chosen := self.chosen) is not None:
            if self.selection and self.selection[1].body != ROOT:
                self.view = "ops"
            self._browser.show(self.frame, chosen)
            self._followed = self.position

    def open(self, module: Module) -> None:
        """Open a module in the modules view, with nothing selected."""
        self.view, self._followed = "modules", self.position
        self._browser.open(module)
        self.select(None)

    def go_to_layer(self, direction: int) -> str | None:
        """Go to the same place in the next (1) or previous (-1) layer, or return why not."""
        frame, op = self.frame, self.selection and self.selection[1]
        here = self.selected_module or (frame.modules.home(op.id) if op else None)
        if self.view == "modules" and not (here and self.open_module.holds(here)):
            here, op = self.open_module, None
        if here is None or (layer := layer_around(here)) is None or layer.parent is None:
            return "Open or select something in a repeated layer first."
        layers = layer.parent.children
        if not 0 <= (place := layers.index(layer) + direction) < len(layers):
            return f"{layer.name} is the {'last' if direction > 0 else 'first'} layer."
        self._browser.shift(layer, layers[place])
        if op:
            self.select(counterpart(frame, op, layer, layers[place]))
        else:
            self.select(self.selected_module and same_place_in(here, layer, layers[place]))
        return None

    def enter(self) -> bool:
        """Open the selected module or island, or the op's first body. Returns whether it acted.

        Failing that, inspect the selected op, show it among the ops, or go to the next body.
        """
        selection, graph, module = self.selection, self.frame.graph, self.selected_module
        if module is not None and self.view == "modules":
            self.open(module.children[0] if module.kind == "stack" else module)
        elif self.view in ("modules", "islands"):
            return selection is not None and self._enter_op(selection[1])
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

    def _enter_op(self, op: Op) -> bool:
        """From the modules or islands view, go to the next closer look at an op."""
        came_from, was_open, was_inspecting = self.view, self.open_module, self.inspecting
        self.show(op.id)
        if came_from == self.view and was_inspecting and was_open is self.open_module:
            self.view = "ops"
        self._came_from += [came_from] * (came_from != self.view)
        return True

    def leave(self) -> None:
        """Undo `enter`: leave a body, a view or a module; or clear the selection or the colours."""
        if self.body != ROOT and self.view not in ("modules", "islands"):
            self.select(self.frame.graph.owner(self.body).id)
        elif self._came_from:
            self.view = self._came_from.pop()
        elif self.view == "modules" and self.open_module.parent:
            self.select(self._browser.close())
        elif self.chosen is not None:
            self.select(None)
        else:
            self.overlay = None

    def _op_to_keep_in_view(self) -> int | None:
        """The op that the drawn part of a large graph must include."""
        if self.window_centre is not None:
            return self.window_centre
        key = self.selected if self.inspecting else next((op.id for op in self.frame.focus), None)
        return key and self.in_root(key)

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
        self._came_from: list[View] = []
