"""The Observer, through which the debugger watches a compilation."""

from __future__ import annotations

from graphscope.compiler.pipeline import Pipeline
from graphscope.ir.graph import Graph
from graphscope.ir.steps import Step
from graphscope.rewrite.passes import GraphPass


class Observer:
    """Receives a compilation's events. Override those that you need; each does nothing here.

    A graph that is passed in is valid only during the call.
    """

    def start(self, graph: Graph, pipeline: Pipeline) -> None:
        """Called once, with the graph as it was loaded."""

    def begin_pass(self, graph_pass: GraphPass) -> None:
        """Called before each pass."""

    def step(self, step: Step) -> None:
        """Called after each step, whether it was applied, refused or failed."""

    def end_pass(self, graph: Graph) -> None:
        """Called after each pass, even one that failed."""

    def done(self, error: str | None) -> None:
        """Called once at the end, with the message of the error if there was one."""
