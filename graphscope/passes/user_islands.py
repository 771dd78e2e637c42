"""Islands that the user has named. Their ops merge only with ops of the same name."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from itertools import pairwise

from graphscope.base.errors import GraphscopeWarning, OptionError
from graphscope.ir.facts import Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.island_paths import detour, hops_along
from graphscope.ir.islands import IslandModel, LiveIsland
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Refusal
from graphscope.rewrite.editor import Editor


def check_user_islands(graph: Graph) -> None:
    """As G-API does, reject a name that spans backends or whose ops are not joined."""
    named: dict[str, list[tuple[Op, Affinity]]] = {}
    for op in graph.ops(ROOT):
        if (affinity := graph.fact(op, Affinity)) and affinity.tag:
            named.setdefault(affinity.tag, []).append((op, affinity))
    for name, members in named.items():
        first, home = members[0]
        for op, affinity in members:
            if affinity.backend != home.backend:
                raise OptionError(
                    f"island {name!r} spans backends: {first.name} is on {home.backend} and "
                    f"{op.name} on {affinity.backend}; leave one out, or use --place."
                )
        if apart := _unreached(graph, [op for op, _ in members]):
            raise OptionError(
                f"island {name!r} is not connected: no wires among its own ops join {first.name} "
                f"to {apart.name}; add the ops between them, or use two names."
            )


def _unreached(graph: Graph, ops: Sequence[Op]) -> Op | None:
    left, queue = {op.id: op for op in ops[1:]}, [ops[0]]
    for op in queue:
        writers = (graph.producer(value) for value in op.inputs if value is not None)
        readers = (reader for value in op.outputs for reader in graph.readers(value))
        queue += [left.pop(other.id) for other in (*writers, *readers) if other.id in left]
    return next(iter(left.values()), None)


def report_split_islands(ed: Editor) -> None:
    """G-API lets a name end as several islands, and says nothing."""
    model = IslandModel(ed.graph)
    named: dict[str, list[LiveIsland]] = {}
    for island in model.in_execution_order():
        if island.tag:
            named.setdefault(island.tag, []).append(island)
    for name, parts in named.items():
        if len(parts) > 1:
            ops, cause = _cause(model, parts)
            text = f"island {name!r} ends as {len(parts)} islands: {cause}"
            with ed.step("user-island", *ops):
                ed.refuse(Refusal("split-island", text, name=name))
            warnings.warn(f"{ed.graph.source.name}: {text}.", GraphscopeWarning, stacklevel=1)


def _cause(model: IslandModel, parts: Sequence[LiveIsland]) -> tuple[list[Op], str]:
    pairs = [*pairwise(parts), *((parts[0], other) for other in parts[2:])]
    for first, last in pairs[:64]:
        path = detour(model, first, last)
        if path and not all(island.is_like(first) for island in path):
            links = (hop.link for hop in hops_along(model, path))
            ops = list({op.id: op for link in links for op in (link.source, link.target)}.values())
            names = [op.name for op in ops]
            shown = names if len(names) <= 12 else [*names[:6], "…", *names[-5:]]
            return ops, f"the path {' → '.join(shown)} leaves it and comes back"
    ends = [parts[0].ops[-1], parts[1].ops[0]]
    return (
        ends,
        f"a merge was refused or never tried; ask `why` about {ends[0].name} and {ends[1].name}",
    )
