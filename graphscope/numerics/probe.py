"""Reading any number of a graph's intermediate values from one run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from graphscope.base.errors import GraphscopeError
from graphscope.compiler.program import Program
from graphscope.ir.facts import PerItem
from graphscope.ir.graph import Graph
from graphscope.ir.islands import extract_subgraph, slot_name
from graphscope.ir.records import ROOT, Op
from graphscope.ops.runtime.batches import split_into_items
from graphscope.plugin import Backend

Feeds = Mapping[str, Any]  # the data of a graph's inputs, by name


def probe(
    graph: Graph, values: Iterable[int], feeds: Feeds, build: Callable[[Graph], Program]
) -> dict[int, Any]:
    """Run `graph` once on `feeds`, and return the data of `values` by id.

    Only the ops that they depend on are run, so a failure elsewhere does not hide them. `build`
    makes a program of those ops, which come with no backends; see `build_as_placed`. A graph that
    runs a batch item by item gives the first item's values.
    """
    constants = {value: graph.constant(value) for value in values}
    data = {value: tensor.array() for value, tensor in constants.items() if tensor is not None}
    roots = {value: _in_root_body(graph, value) for value in constants if value not in data}
    if not roots:
        return data
    outputs = list(dict.fromkeys(roots.values()))
    part = extract_subgraph(graph, [*graph.inputs(), *_upstream_ops(graph, outputs)], [], outputs)
    results = build(part).run(split_into_items(graph, feeds)[0])
    return data | {value: results[slot_name(root)] for value, root in roots.items()}


def build_as_placed(graph: Graph, backends: Sequence[Backend], part: Graph) -> Program:
    """Build `part`, which was extracted from `graph`, with the backends and islands it has there.

    The program takes a single item, even if `graph` splits a batch.
    """
    placed = part.copy()
    placed.store.islands.update(graph.store.islands)
    for (op, kind), fact in graph.store.facts.items():
        if op in part and kind != PerItem.__name__:
            placed.store.write("fact", (op, kind), fact)
    return Program(placed, backends)


def _in_root_body(graph: Graph, value: int) -> int:
    """Resolve a value that a body captures to the root body's. Raise if a body computes it."""
    origin = graph.origin(value)
    if origin.body != ROOT:
        owner = graph.outermost(origin)
        raise GraphscopeError(
            f"{origin.name} runs inside {owner.name}, perhaps many times or never; "
            f"look at the operands and results of {owner.name}."
        )
    return graph.value(graph.outer_value(value)).id


def _upstream_ops(graph: Graph, values: Sequence[int]) -> list[Op]:
    """Return the ops of the root body that must run to compute `values`."""
    import networkx as nx

    ops = graph.ops(ROOT)
    edges = [(graph.producer(v).id, op.id) for op in ops for v in op.inputs if v is not None]
    sinks = [(graph.producer(value).id, "probe") for value in values]
    needed = nx.ancestors(nx.from_edgelist([*edges, *sinks], nx.DiGraph), "probe")
    return [op for op in ops if op.id in needed]
