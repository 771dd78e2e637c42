"""Checks the islands that the user has named. Their ops merge only with ops of the same name."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from itertools import pairwise

from graphscope.base.errors import GraphscopeWarning, OptionError
from graphscope.ir.facts import Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.island_paths import find_indirect_path, hops_along, ops_along
from graphscope.ir.islands import IslandModel, LiveIsland
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Refusal
from graphscope.rewrite.editor import Editor


def check_user_islands(graph: Graph) -> None:
    """Raise, as G-API does, if a named island spans backends or is not connected."""
    named: dict[str, list[tuple[Op, Affinity]]] = {}
    for op in graph.ops(ROOT):
        if (affinity := graph.fact(op, Affinity)) and affinity.tag:
            named.setdefault(affinity.tag, []).append((op, affinity))
    for name, members in named.items():
        first, expected = members[0]
        for op, affinity in members:
            if affinity.backend != expected.backend:
                raise OptionError(
                    f"island {name!r} spans backends: {first.name} is on {expected.backend} and "
                    f"{op.name} on {affinity.backend}; leave one out, or use --place."
                )
        if apart := _first_disconnected(graph, [op for op, _ in members]):
            raise OptionError(
                f"island {name!r} is not connected: no edges among its own ops join {first.name} "
                f"to {apart.name}; add the ops between them, or use two names."
            )


def _first_disconnected(graph: Graph, ops: Sequence[Op]) -> Op | None:
    """Return the first op that edges among these ops do not connect to `ops[0]`, if any."""
    import networkx as nx

    ids = {op.id for op in ops}
    inner = nx.from_dict_of_lists({op.id: ids & {r.id for r in graph.consumers(op)} for op in ops})
    reached = nx.node_connected_component(inner, ops[0].id)
    return next((op for op in ops if op.id not in reached), None)


def report_split_islands(ed: Editor) -> None:
    """Warn of each named island that fusion left in several parts, and record why.

    G-API allows that too, but says nothing.
    """
    model = IslandModel(ed.graph)
    named: dict[str, list[LiveIsland]] = {}
    for island in model.in_execution_order():
        if island.tag:
            named.setdefault(island.tag, []).append(island)
    for name, parts in named.items():
        if len(parts) > 1:
            ops, cause = _explain_split(model, parts)
            text = f"island {name!r} ends as {len(parts)} islands: {cause}"
            ed.record_refusal("user-island", Refusal("split-island", text, name=name), *ops)
            warnings.warn(f"{ed.graph.source.name}: {text}.", GraphscopeWarning, stacklevel=1)


def _explain_split(model: IslandModel, parts: Sequence[LiveIsland]) -> tuple[list[Op], str]:
    """Return the ops that keep a named island's parts apart, and a sentence that says how."""
    pairs = [*pairwise(parts), *((parts[0], other) for other in parts[2:])]
    for first, last in pairs[:64]:
        path = find_indirect_path(model, first, last)
        if path and not all(island.same_affinity(first) for island in path):
            ops = ops_along(hops_along(model, path))
            names = [op.name for op in ops]
            shown = names if len(names) <= 12 else [*names[:6], "…", *names[-5:]]
            return ops, f"the path {' → '.join(shown)} leaves it and comes back"
    a, b = parts[0].ops[-1], parts[1].ops[0]
    return [a, b], f"a merge was refused or never tried; ask `why` about {a.name} and {b.name}"
