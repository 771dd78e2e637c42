"""A graph as a networkx graph, for a user's own analysis."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphscope.ir.graph import Graph, require_graph
from graphscope.ir.islands import IslandModel

if TYPE_CHECKING:
    import networkx


def to_networkx(graph: Graph) -> networkx.MultiDiGraph:
    """Convert a graph: a node for each computing op, and an edge for each use of a value.

    Nodes are op names, with `kind`, `backend` and `island`; the last two are None until the op is
    assigned. An op in a body runs where its owner does. Edges have `value`, `dtype` and `shape`.
    """
    import networkx

    require_graph(graph, "to_networkx")
    result, islands = networkx.MultiDiGraph(), IslandModel(graph).island_of
    for op in graph.ops():
        island = islands.get(graph.outermost(op).id)
        backend, number = (island.backend, island.number) if island else (None, None)
        result.add_node(op.name, kind=op.kind, backend=backend, island=number)
        for value in (graph.value(each) for each in op.inputs if each is not None):
            if (producer := graph.origin(value)).computes:
                described = {"value": value.name, "dtype": value.dtype, "shape": value.shape}
                result.add_edge(producer.name, op.name, **described)
    return result
