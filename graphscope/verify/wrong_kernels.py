"""Which ops a backend computes wrongly, each run alone on right operands."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from graphscope.ir.graph import Graph
from graphscope.ir.islands import extract, slot_name
from graphscope.ir.records import Op
from graphscope.numerics.probe import build_as_placed
from graphscope.plugin import Backend
from graphscope.verify.reference import Expectation, Reference, probe_reference


def wrong_ops(
    graph: Graph, keys: Sequence[int], backends: Sequence[Backend], expectation: Expectation
) -> list[int]:
    ops, standard = [graph.op(key) for key in keys], expectation.reference.standard
    operands = varying(graph, [value for op in ops for value in op.inputs])
    data = probe_reference(graph, operands, expectation.feeds, standard)

    def is_wrong(op: Op) -> bool:
        inputs = varying(graph, op.inputs)
        outputs = [value for value in op.outputs if value and graph.is_used(value)]
        alone = extract(graph, [op], inputs, outputs)
        given = {slot_name(value): data[value] for value in inputs}
        program = build_as_placed(graph, backends, alone)
        return Reference(alone, standard).on(given).judge(partial(program.run, given)) is not None

    return [op.id for op in ops if is_wrong(op)]


def varying(graph: Graph, values: Sequence[int | None]) -> list[int]:
    return [v for v in dict.fromkeys(values) if v is not None and graph.constant(v) is None]
