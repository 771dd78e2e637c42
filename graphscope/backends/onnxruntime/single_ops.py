"""Running one op at a time on ONNX Runtime, so that every result is rounded to its own type."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from graphscope.backends import onnx_models
from graphscope.backends.onnxruntime import NEWEST_IR_VERSION, ONNXRUNTIME
from graphscope.backends.onnxruntime.known_faults import would_saturate
from graphscope.backends.onnxruntime.session import error_text, open_session, run_session
from graphscope.backends.onnxruntime.threads import thread_pool
from graphscope.ir.graph import Graph
from graphscope.ir.islands import extract_subgraph, slot_name
from graphscope.ir.records import ROOT, Op
from graphscope.ir.types import Array, Type, dtype_name
from graphscope.ops.runtime.interpret import BoundOp
from graphscope.ops.schema import is_random


def bind_single_op(graph: Graph, op: Op) -> BoundOp:
    """Return a function that runs the op by itself. It raises a GraphscopeError if that fails.

    Weights are fed like any operand, so ops of one kind, attributes and dtypes share a session.
    """
    if op.body == ROOT and (op.bodies or is_random(graph, op) or would_saturate(graph, op)):
        return _bind_as_island(graph, op)
    sessions: dict[Hashable, Any] = {}
    names = [f"o{n}" for n, value in enumerate(op.outputs) if value is not None]

    def run(operands: Sequence[Any]) -> list[Any]:
        given = {n: data for n, data in enumerate(operands) if op.inputs[n] is not None}
        types = {n: _type_to_declare(graph, op, n, data) for n, data in given.items()}
        feeds = {f"i{n}": given[n] for n, type_ in types.items() if isinstance(type_, Type)}
        signature = tuple(each if isinstance(each, Type) else None for each in types.values())
        with onnx_models.wrap_errors("onnxruntime", error_text):
            if signature not in sessions:
                model = onnx_models.single_op_model(graph, op, types, NEWEST_IR_VERSION)
                sessions[signature] = _shared_session(model.SerializeToString())
            session = sessions[signature]
            feeds = {port.name: feeds[port.name] for port in session.get_inputs()}
            results = iter(run_session(session, names, feeds))
        return [None if value is None else next(results) for value in op.outputs]

    return run


def _type_to_declare(graph: Graph, op: Op, position: int, data: Any) -> Type | Array:
    """An operand's dtype and rank; or its data, where only a constant will do."""
    if not isinstance(data, np.ndarray):
        return Type(graph.value(op.inputs[position]).dtype)
    if op.qualified_kind == "Resize" and position:  # whose lengths say which of them count
        return Type(dtype_name(data), data.shape) if data.size else data
    return Type(dtype_name(data), (None,) * data.ndim)


@lru_cache(maxsize=512)
def _shared_session(model: bytes) -> Any:
    return open_session(model, threads=1)


def _bind_as_island(graph: Graph, op: Op) -> BoundOp:
    """Bind an op of the root body in a session of its own, with its bodies and constants."""
    reads = [v for v in dict.fromkeys(op.inputs) if v is not None and not graph.constant(v)]
    writes = [v for v in op.outputs if v is not None]
    with thread_pool(False):
        run = ONNXRUNTIME.build(extract_subgraph(graph, [op], reads, writes))

    def call(operands: Sequence[Any]) -> list[Any]:
        given = dict(zip(op.inputs, operands, strict=True))
        results = run({slot_name(value): given[value] for value in reads})
        return [None if value is None else results[slot_name(value)] for value in op.outputs]

    return call
