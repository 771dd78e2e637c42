"""One call of Inductor, by the script or as a trial, and the log of each graph that it compiles."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from graphscope.base.errors import brief_error
from graphscope.external.inductor.child.nodes import GraphWatcher
from graphscope.external.inductor.child.session import SESSION
from graphscope.external.inductor.events import (
    BACKWARD,
    Decomposed,
    GraphBegan,
    GraphEnded,
    GraphEvent,
    Node,
    PassBegan,
    Rewritten,
    Store,
    Vetoed,
)

if TYPE_CHECKING:
    from graphscope.external.inductor.child.calls import Call


@dataclass(frozen=True)
class Overrides:
    """How a compilation is to differ from what Inductor would do by itself."""

    vetoes: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)  # as `torch.compile` takes them
    statements: tuple[str, ...] = ()  # of Python, to run first
    max_merges: int | None = None
    fallback_lines: Collection[tuple[str, int]] | None = None  # a lowering's veto holds only here
    interprets: bool = False  # so the graph is run eagerly before the post-grad passes


class FxSnapshot(NamedTuple):
    """A copy of a graph just after an event."""

    event: int
    module: Any  # which holds its constants
    graph: Any
    is_aten: bool
    changed: list[Node]  # that the event replaced


def quiet_copy(graph: Any) -> Any:
    """A deep copy of a graph or a module, without torch's warnings about its own classes."""
    with warnings.catch_warnings(action="ignore"):
        return copy.deepcopy(graph)


class Compilation:
    """A call of Inductor on one of Dynamo's graphs, which may compile a backward graph later."""

    def __init__(self, name: str, changes: Overrides, *, is_trial: bool) -> None:
        self.changes, self.is_trial = changes, is_trial
        self.forward, self.backward = GraphLog(self, name), GraphLog(self, name + BACKWARD)
        self.merges = 0
        self.is_training = False
        self.decompositions: dict[Any, int] = {}  # each op, with how deep in others it was met
        self.places: dict[Any, dict[tuple[str, int], str]] = {}  # each one's lines, with a node
        # For `verify`.
        self.source: Any = None  # a copy of Dynamo's graph
        self.recompile: Callable[[Any, list[Any], Overrides], Compilation] | None = None
        self.input_labels: list[str] = []
        self.settings: dict[str, Any] = {}
        self.run: Callable[..., Any] | None = None
        self.calls: list[Call] = []

    @property
    def logs(self) -> list[GraphLog]:
        """The logs of the graphs that have been compiled."""
        return [log for log in (self.forward, self.backward) if log.events]


class GraphLog:
    """Follows one graph through the passes, and keeps and sends the events."""

    def __init__(self, compilation: Compilation, name: str) -> None:
        self.compilation, self.name = compilation, name
        self.events: list[GraphEvent] = []
        self.snapshots: list[FxSnapshot] = []
        self.first_post_grad = 0  # the first snapshot that the compiled graph can be swapped for
        self.watcher = GraphWatcher()
        self.module: Any = None
        self.is_aten = False
        self.stage = ""  # if its passes are running
        self.depth = 0  # of decompositions within others
        self.decomposed: dict[str, str] = {}  # by the name of a node of Dynamo's
        self.causes: dict[str, tuple[str, str]] = {}  # each store's, with the node being lowered
        self.stores: dict[str, Store] = {}
        self.refusals: set[object] = set()
        self.last_reason = ""  # of the scheduler's
        self.nests: list[tuple[list[str], str]] = []  # of the C++ function being written
        self.output: Any = None  # Inductor's result
        self.error: str | None = None
        self.failed_in: PassBegan | None = None
        self._passes: list[PassBegan] = []  # that are running, outermost first
        self._announced: PassBegan | None = None

    def add(self, event: GraphEvent) -> None:
        self.events.append(event)
        if not self.compilation.is_trial:
            SESSION.send(event)

    def find_veto(self, *spellings: str) -> str | None:
        """The first of these vetoes that is in force."""
        veto = next((each for each in spellings if each in self.compilation.changes.vetoes), None)
        SESSION.used_vetoes.update(filter(None, [veto]))
        return veto

    def watches(self, graph: Any) -> bool:
        """Whether this is the log's graph, and not a body or a pattern that is being traced."""
        return bool(self.stage) and graph is self.module.graph

    @contextmanager
    def compiling(self, module: Any) -> Iterator[None]:
        """Make this the active log while a graph is compiled, and record the start and the end."""
        outer, SESSION.active = SESSION.active, self
        self.module, self.is_aten = module, self is self.compilation.backward
        with SESSION.observing("graphs"):
            self.add(GraphBegan(self.name, self.watcher.look(module.graph)[0]))
            self._keep_snapshot([])
        try:
            yield
        except Exception as error:
            if not self._is_restart(error):
                text = str(error).strip().partition("\n")[0]
                self.error = f"{type(error).__name__}: {brief_error(text, 200)}"
                self.add(GraphEnded(self.name, self.error))
            raise
        else:
            self.add(GraphEnded(self.name))
        finally:
            SESSION.active = outer

    @staticmethod
    def _is_restart(error: Exception) -> bool:
        """Whether Inductor has only asked Dynamo to trace the function again."""
        return isinstance(error, torch._dynamo.exc.RestartAnalysis)

    def follow(self, module: Any, stage: str, name: str = "other", *, is_aten: bool = True) -> None:
        """Go on with this graph, whose changes no pass that we can see has made."""
        self.module = module
        with SESSION.observing("passes"):
            if is_aten and not self.is_aten:
                self.watcher, self.is_aten = GraphWatcher(), True
                nodes = self.watcher.look(module.graph)[0]
                self.add(Decomposed(self.name, nodes, self.decomposed))
                self._keep_snapshot([])
            else:
                self.look(PassBegan(self.name, stage, name, None, None))

    @contextmanager
    def running(self, began: PassBegan) -> Iterator[None]:
        """Give the changes that are made inside the `with` to this pass."""
        with SESSION.observing("passes"):
            self.look()
            self._announce(began)
        self._passes.append(began)
        try:
            yield
        except Exception:
            self.failed_in = self.failed_in or began
            raise
        else:
            with SESSION.observing("passes"):
                self.look()
        finally:
            self._passes.pop()

    def add_veto(self, veto: str, nodes: list[str]) -> None:
        """Record that a veto kept the current pass, or one of its patterns, from running."""
        self._announce(self._current_pass())
        self.add(Vetoed(self.name, veto, nodes))

    def look(
        self, began: PassBegan | None = None, pattern: str = "", code: tuple[str, int] | None = None
    ) -> None:
        """Record any changes since the last look, as those of a pattern or of the pass."""
        before = dict(self.watcher.nodes)
        nodes, removed = self.watcher.look(self.module.graph)
        if nodes or removed:
            self._announce(began or self._current_pass())
            self.add(Rewritten(self.name, nodes, removed, pattern, code))
            # Not the readers that were only rewired, or the new nodes, which may have no line.
            altered = [
                each
                for each in nodes
                if each.name in before and before[each.name].kind != each.kind
            ]
            self._keep_snapshot([*(before[name] for name in removed), *altered] or nodes)

    def pass_at(self, event: int) -> PassBegan | None:
        """The pass that an event belongs to."""
        return next((e for e in reversed(self.events[:event]) if isinstance(e, PassBegan)), None)

    def _current_pass(self) -> PassBegan:
        return (
            self._passes[-1]
            if self._passes
            else PassBegan(self.name, self.stage, "other", None, None)
        )

    def _announce(self, began: PassBegan) -> None:
        if began != self._announced or (began.veto and began is not self._announced):
            self._announced = began
            self.add(began)

    def _keep_snapshot(self, changed: list[Node]) -> None:
        if SESSION.verifies and not self.compilation.is_trial:
            graph = quiet_copy(self.module.graph)
            self.snapshots.append(
                FxSnapshot(len(self.events) - 1, self.module, graph, self.is_aten, changed)
            )
