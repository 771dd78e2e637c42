import random

import networkx as nx
import pytest

from graphscope.passes.fusion import ordered_dag
from graphscope.passes.fusion.ordered_dag import DagNode, OrderedDag


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("tight", [("_SPACING", 1), ("_WIDE", 3)])
def test_contraction_agrees_with_networkx(seed, tight, monkeypatch):
    """Also when positions run out, and when every search looks for a near miss."""
    monkeypatch.setattr(ordered_dag, *tight)
    rng, dag, mirror = random.Random(seed), OrderedDag(), nx.DiGraph()
    for _ in range(80):
        node, sources = DagNode(), rng.sample(list(mirror), min(len(mirror), 2))
        dag.append(node, sources)
        mirror.add_node(node)
        mirror.add_edges_from((source, node) for source in sources)
    for _ in range(200):
        if not mirror.edges:
            break
        first, last = rng.choice(list(mirror.edges))
        survivor, gone = rng.sample([first, last], 2)
        has_detour = nx.has_path(nx.restricted_view(mirror, [], [(first, last)]), first, last)
        path = dag.contract(first, last, survivor)
        assert bool(path) == has_detour
        if has_detour:
            assert nx.is_simple_path(mirror, path)
            assert (path[0], path[-1]) == (first, last) and len(path) > 2
        else:
            nx.contracted_nodes(mirror, survivor, gone, self_loops=False, copy=False)
        assert all(a.position < b.position for a, b in mirror.edges)
