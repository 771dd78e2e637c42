"""A place in a trace and a way of looking at it. It knows nothing of terminals."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal

from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Step
from graphscope.trace.model import PassRun, Trace
from graphscope.views.dot_diff import DotLine, diff_dot
from graphscope.views.frame import Frame
from graphscope.views.island_scene import island_scene
from graphscope.views.ops_scene import ops_scene
from graphscope.views.picture import Side
from graphscope.views.render import frame_to_dot, island_key
from graphscope.views.scene import Scene

View = Literal["ops", "islands", "lanes", "DOT"]
VIEWS: tuple[View, ...] = ("ops", "islands", "lanes", "DOT")
SIDES: tuple[Side, ...] = ("before", "diff", "after")


class Cursor:
    """`position` is the number of the step on show, or 0 for the graph as it was loaded."""

    def __init__(self, trace: Trace, position: int = 0) -> None:
        self.trace = trace
        self.view: View = "ops"
        self.side: Side = "diff"
        self.selected: int | None = None
        self._graph_at = lru_cache(maxsize=4)(trace.at)
        self._dot_at = lru_cache(maxsize=4)(lambda n: frame_to_dot(Frame(self._graph_at(n))))
        self._frame: Frame | None = None
        self._body: int | None = None
        self._scenes: dict[int | None, Scene] = {}
        self._show(position)

    @property
    def step(self) -> Step | None:
        return self.trace.steps[self.position - 1] if self.position else None

    @property
    def frame(self) -> Frame:
        if self._frame is None:
            before = self._graph_at(self.position - 1) if self.position else None
            self._frame = Frame(self._graph_at(self.position), before, self.step)
        return self._frame

    @property
    def body(self) -> int:
        """The one that was entered, or else the one in which the step took place."""
        return self.frame.body if self._body is None else self._body

    @property
    def current_pass(self) -> PassRun | None:
        return self.trace._pass_of(self.position) if self.position else None

    @property
    def scene(self) -> Scene:
        key = None if self.view == "islands" else self.body
        if key not in self._scenes:
            frame = self.frame
            scene = island_scene(frame) if key is None else ops_scene(frame, key)
            self._scenes[key] = scene.tucking_away_fixed([op.id for op in frame.focus])
        return self._scenes[key]

    @property
    def focus(self) -> list[int]:
        """The boxes to bring into view, the most important first."""
        ops = self.frame.focus
        keys = (island_key(self.frame, op) if self.view == "islands" else op.id for op in ops)
        return [key for key in dict.fromkeys(keys) if key in self.scene.boxes]

    @property
    def selection(self) -> tuple[Graph, Op] | None:
        """The selected op, with the side of the step on which it exists."""
        for graph in (self.frame.graph, self.frame.before):
            if graph is not None and self.selected is not None and self.selected in graph:
                return graph, graph.op(self.selected)
        return None

    def dot(self) -> str:
        still = Frame.still(self.frame.graph)
        return frame_to_dot(still) if still.step else self._dot_at(self.position)

    def dot_diff(self) -> list[DotLine]:
        """Against the step before, but without the marks of any cycle there."""
        return diff_dot(self._dot_at(max(0, self.position - 1)), self.dot())

    def go(self, position: int | None) -> bool:
        """False, and nothing happens, if there is no such place or we are there already."""
        if (
            position is None
            or position == self.position
            or not 0 <= position <= len(self.trace.steps)
        ):
            return False
        self._show(position)
        return True

    def next_pass(self, direction: int) -> int | None:
        """The first step of the next pass that has one. Backwards, this pass's own comes first."""
        starts = [0, *(run.offset + 1 for run in self.trace.passes if run.steps)]
        return next((n for n in starts[::direction] if (n - self.position) * direction > 0), None)

    def next_refusal(self, direction: int) -> int | None:
        steps = self.trace.steps
        numbers = range(
            self.position + direction, len(steps) + 1 if direction > 0 else 0, direction
        )
        return next((n for n in numbers if steps[n - 1].outcome != "applied"), None)

    def cycle_view(self) -> None:
        self.view = VIEWS[(VIEWS.index(self.view) + 1) % len(VIEWS)]
        if self.view == "islands" and (selection := self.selection):
            self.selected = island_key(self.frame, selection[1])
        self._drop_lost_selection()

    def cycle_side(self) -> bool:
        if self.view != "ops" or not self.frame.diff.rewrites:
            return False
        self.side = SIDES[SIDES.index(self.side) - 1]
        return True

    def select(self, key: int | None) -> None:
        self.selected = key
        self._drop_lost_selection()

    def enter(self) -> None:
        """Open the selected island or op. With nothing selected in a body, open its sibling."""
        selection = self.selection
        if self.view == "islands":
            if selection:
                self.view, self._body = "ops", ROOT
        elif selection and selection[1].bodies and selection[0] is self.frame.graph:
            self._body, self.selected = selection[1].bodies[0][1], None
        elif self.body != ROOT:
            siblings = [body for _, body in self.frame.graph._owner(self.body).bodies]
            self._body = siblings[(siblings.index(self.body) + 1) % len(siblings)]
        self._drop_lost_selection()

    def leave(self) -> None:
        if self.body != ROOT and self.view != "islands":
            owner = self.frame.graph._owner(self.body)
            self._body, self.selected = owner.body, owner.id
        else:
            self.selected = None

    def _show(self, position: int) -> None:
        """Cheap, so that a held key can run through steps that are never drawn."""
        self.position, self.side, self.selected = position, "diff", None
        self._frame = self._body = None
        self._scenes.clear()

    def _drop_lost_selection(self) -> None:
        if self.selected not in self.scene.boxes:
            self.selected = None
