"""Searches along a graph's dataflow edges, by networkx."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from graphscope.ir.graph import Graph
from graphscope.ir.records import Op


class Dataflow:
    """The producer-to-consumer edges of a graph. Searches are breadth-first, and deterministic."""

    def __init__(self, graph: Graph) -> None:
        import networkx as nx

        self.graph, self._flow = graph, nx.DiGraph()
        self._flow.add_nodes_from(graph.store.ops)
        # networkx keeps this order: consumers by id, and producers by operand.
        for op in map(graph.op, sorted(graph.store.ops)):
            operands = (value for value in op.inputs if value is not None)
            self._flow.add_edges_from((graph.producer(value).id, op.id) for value in operands)

    def descendants(self, op: int, depth: int | None = None) -> Iterator[Op]:
        """Yield the ops that depend on an op, nearest first, and at most `depth` edges away."""
        import networkx as nx

        return (self.graph.op(key) for _, key in nx.bfs_edges(self._flow, op, depth_limit=depth))

    def ancestors(self, op: int, depth: int, fan_in: int) -> Iterator[Op]:
        """Yield the ops that an op depends on, by way of each op's first `fan_in` producers."""
        import networkx as nx

        producers = self._flow.predecessors
        found = nx.generic_bfs_edges(self._flow, op, lambda n: islice(producers(n), fan_in), depth)
        return (self.graph.op(key) for _, key in found)
