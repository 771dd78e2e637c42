"""Finds the ops whose sizes depend on the data, and which no compiler can therefore fix."""

from __future__ import annotations

from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.types import static_shape

_SELECTING_KINDS = ("Compress", "NonMaxSuppression", "NonZero", "Unique")


def data_dependent_ops(graph: Graph) -> dict[int, Op]:
    """Map the id of each op with such a size to the op that it comes from, such as a NonZero."""
    causes: dict[int, Op] = {}
    sized_by: dict[int | None, Op] = {}  # by value
    for op in graph.ops(ROOT):
        inherited = (sized_by[value] for value in op.inputs if value in sized_by)
        if cause := op if op.qualified_kind in _SELECTING_KINDS else next(inherited, None):
            causes[op.id] = cause
            results = (graph.value(value) for value in op.outputs if value is not None)
            sized_by |= {v.id: cause for v in results if static_shape(v.shape) is None}
    return causes
