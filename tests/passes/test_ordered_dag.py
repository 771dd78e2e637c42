import random

import networkx as nx
import pytest

from graphscope.passes.fusion import ordered_dag
from graphscope.passes.fusion.ordered_dag import Node, OrderedDag


@pytest.mark.parametrize("seed", range(10))
def test_contraction_agrees_with_networkx_even_when_positions_run_out(seed, monkeypatch):
    monkeypatch.setattr(ordered_dag, "_SPACING", 1)
    rng, dag, mirror = random.Random(seed), OrderedDag(), nx.DiGraph()
    for _ in range(80):
        node, sources = Node(), rng.sample(list(mirror), min(len(mirror), 2))
        dag.append(node, sources)
        mirror.add_node(node)
        mirror.add_edges_from((source, node) for source in sources)
    for _ in range(200):
        if not mirror.edges:
            break
        first, last = rng.choice(list(mirror.edges))
        survivor, gone = rng.sample([first, last], 2)
        has_detour = nx.has_path(nx.restricted_view(mirror, [], [(first, last)]), first, last)
        assert bool(dag.contract(first, last, survivor)) == has_detour
        if not has_detour:
            nx.contracted_nodes(mirror, survivor, gone, self_loops=False, copy=False)
        assert all(a.position < b.position for a, b in mirror.edges)
