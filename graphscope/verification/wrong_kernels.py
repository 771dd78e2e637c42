"""Finding the ops that a backend computes wrongly."""

from __future__ import annotations

from collections.abc import Sequence

from graphscope.ir.graph import Graph
from graphscope.ir.islands import extract_subgraph, slot_name
from graphscope.ir.records import Op
from graphscope.numerics.probe import build_as_placed
from graphscope.plugin import Backend
from graphscope.verification.reference import Reference, ReferenceRun, probe_reference


def find_wrong_kernels(
    graph: Graph, keys: Sequence[int], backends: Sequence[Backend], baseline: ReferenceRun
) -> list[int]:
    """Return those of the op ids `keys` whose backend gives a wrong result.

    Each op runs alone on the reference's operands, so an earlier error cannot make it look wrong.
    """
    ops, settings = [graph.op(key) for key in keys], baseline.reference.settings
    operands = non_constant(graph, [value for op in ops for value in op.inputs])
    data = probe_reference(graph, operands, baseline.feeds, settings)

    def is_wrong(op: Op) -> bool:
        inputs = non_constant(graph, op.inputs)
        outputs = [value for value in op.outputs if value and graph.is_used(value)]
        alone = extract_subgraph(graph, [op], inputs, outputs)
        given = {slot_name(value): data[value] for value in inputs}
        program = build_as_placed(graph, backends, alone)
        return Reference(alone, settings).run(given).judge(program.run) is not None

    return [op.id for op in ops if is_wrong(op)]


def non_constant(graph: Graph, values: Sequence[int | None]) -> list[int]:
    """Return the distinct values among `values` that are neither omitted nor constant."""
    return [v for v in dict.fromkeys(values) if v is not None and graph.constant(v) is None]
