"""Which ops a backend computes wrongly, each run alone on right operands."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from graphscope.compiler.program import Program
from graphscope.ir.facts import Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.islands import extract, slot_name
from graphscope.ir.records import OUTPUT, OWN_DOMAIN, Op
from graphscope.ops.runtime.batches import split_items
from graphscope.plugin import Backend
from graphscope.verify.reference import Feeds, Reference, Standard, plain_program


def wrong_ops(
    graph: Graph, keys: Sequence[int], backends: Sequence[Backend], feeds: Feeds, standard: Standard
) -> list[int]:
    ops = [graph.op(key) for key in keys]
    reads = {op.id: varying(graph, op.inputs) for op in ops}
    values = values_in(graph, [value for each in reads.values() for value in each], feeds, standard)
    wrong = []
    for op in ops:
        alone = extract(
            graph, [op], reads[op.id], [v for v in op.outputs if v and graph.is_used(v)]
        )
        given = {slot_name(value): values[slot_name(value)] for value in reads[op.id]}
        expectation, placed = Reference(alone, standard).on(given), alone.copy()
        key = op.id, Affinity.__name__
        placed.store.write("fact", key, graph.store.facts[key])
        if expectation.judge(partial(Program(placed, backends).run, given)):
            wrong.append(op.id)
    return wrong


def varying(graph: Graph, values: Sequence[int | None]) -> list[int]:
    return [v for v in dict.fromkeys(values) if v is not None and graph.constant(v) is None]


def values_in(graph: Graph, wanted: Sequence[int], feeds: Feeds, standard: Standard) -> Feeds:
    """By `slot_name`, as the hosts compute them; of the first item, if it runs item by item."""
    exposed = graph.copy()
    exposed.store.facts, exposed.store.islands = {}, {}
    for value in wanted:
        op = Op(-value, slot_name(value), OUTPUT, OWN_DOMAIN, (value,))
        exposed.store.write("op", op.id, op)
    return plain_program(exposed, standard).run(split_items(graph, feeds)[0])
