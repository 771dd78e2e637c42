"""The `onnxruntime` backend: one session for each island, with its own optimisations off."""

from __future__ import annotations

import secrets
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from graphscope.backends import onnx_models
from graphscope.backends.built_in import BuiltInBackend
from graphscope.backends.onnxruntime.known_faults import avoid_saturation, known_fault
from graphscope.backends.onnxruntime.profiler import node_seconds
from graphscope.backends.onnxruntime.session import (
    error_text,
    open_session,
    run_interruptibly,
    run_session,
    runtime,
)
from graphscope.backends.onnxruntime.threads import thread_count
from graphscope.base.errors import GraphscopeError, WeightsError
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Refusal
from graphscope.ir.types import Type, dtype_name, is_tensor, rank_only
from graphscope.ops.own import standard_kind
from graphscope.ops.runtime.interpret import Runner
from graphscope.ops.runtime.op_timing import wanted_op_times
from graphscope.ops.schema import is_random, standard_kinds

__all__ = [
    "NEWEST_IR_VERSION",
    "ONNXRUNTIME",
    "error_text",
    "open_session",
    "run_session",
    "runtime",
]

NEWEST_IR_VERSION = 13  # every release that we support reads this one


def check(graph: Graph, op: Op) -> Refusal | None:
    """Refuse an op that ONNX Runtime gets wrong, or cannot load as a model of its own.

    Its kernel table is neither complete nor exact, so that is not consulted.
    """
    if fault := known_fault(graph, op):
        return Refusal("unsupported-attribute", fault)
    types = {n: graph.value(v).type for n, v in enumerate(op.operands) if v is not None}
    missing = Refusal("unsupported-op", f"onnxruntime has no {standard_kind(op)} kernel")
    if op.bodies or any(type_.dtype is None for type_ in types.values()):
        return None if (op.domain, op.kind) in _known_kinds() else missing
    operands = {n: rank_only(type_) for n, type_ in types.items()}
    try:
        model = onnx_models.single_op_model(graph, op, operands, NEWEST_IR_VERSION)
    except WeightsError:
        return None
    except GraphscopeError:
        return missing
    problem = _load_error(model.SerializeToString())
    if problem is None:
        return None
    if (op.domain, op.kind) not in _known_kinds():
        return missing
    if "Could not find an implementation" in problem:
        dtypes = ", ".join(dict.fromkeys(str(type_.dtype) for type_ in types.values()))
        return Refusal("unsupported-dtype", f"{missing.text} for {dtypes} at this opset")
    return Refusal("does-not-load", f"onnxruntime does not load this {op.kind}: {problem}")


def _list_kinds() -> set[str]:
    """Return the kinds of op that it has a kernel for, or expands as a function of others."""
    import onnx.defs

    kernels = runtime().capi.onnxruntime_pybind11_state.get_all_opkernel_def()
    functions = (
        schema.name
        for schema in onnx.defs.get_all_schemas()
        if schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
    )
    expanded = {kind for kind in functions if ("", kind) in _known_kinds()}
    runnable = expanded | {kernel.op_name for kernel in kernels if not kernel.domain}
    return (runnable & standard_kinds()) - {"Constant"} | onnx_models.exported_layers()


@cache
def _known_kinds() -> frozenset[tuple[str, str]]:
    """Return the (domain, kind) of every op that the runtime has a schema for."""
    schemas = runtime().capi.onnxruntime_pybind11_state.get_all_operator_schema()
    return frozenset((schema.domain, schema.name) for schema in schemas)


@lru_cache(maxsize=4096)
def _load_error(model: bytes) -> str | None:
    """Return the runtime's error on loading a serialised model, or None if it loads."""
    try:
        open_session(model, threads=1)
    except Exception as error:  # its exception types share no base of their own
        return error_text(error)
    return None


def build(island: Graph) -> Runner:
    """Return a function that runs an island, opening a session for each set of input types.

    Sessions are told ranks but no sizes, so one serves every input shape.
    """
    sessions: dict[Hashable, Any] = {}
    inputs = {op.name: island.value(op.outputs[0]) for op in island.inputs()}
    names = [op.name for op in island.outputs()]
    call = run_interruptibly if "Loop" in island.kinds() else run_session
    threads = thread_count()

    def run(feeds: Mapping[str, Any]) -> dict[str, Any]:
        types = {value.id: _session_type(value.type, feeds[name]) for name, value in inputs.items()}
        signature = tuple(types.values())
        with onnx_models.wrap_errors("onnxruntime", error_text):
            if signature not in sessions:
                with onnx_models.exported(_for_session(island, types)) as model:
                    source = model if isinstance(model, Path) else model.SerializeToString()
                    sessions[signature] = open_session(source, threads=threads)
            if (seconds := wanted_op_times()) is not None:
                with onnx_models.exported(_for_session(island, types)) as model:
                    seconds |= node_seconds(model, threads, feeds)
            return dict(zip(names, call(sessions[signature], names, feeds), strict=True))

    return run


def _session_type(declared: Type, data: Any) -> Type:
    """Return the type to declare for an input: the dtype and rank of the data that was fed."""
    if isinstance(data, np.ndarray) and (declared.dtype is None or is_tensor(declared.dtype)):
        return Type(dtype_name(data), (None,) * data.ndim)
    return Type(declared.dtype)


def _for_session(island: Graph, input_types: Mapping[int, Type]) -> Graph:
    """Copy an island with these input types, as a session is to be given it."""
    formals = (op for body in island.store.bodies for op in island.inputs(body))
    ranks = {v.id: rank_only(v.type) for v in (island.value(op.outputs[0]) for op in formals)}
    graph = onnx_models.with_types(island, {**ranks, **input_types})
    version = min(graph.model.ir_version, NEWEST_IR_VERSION)
    graph.store.write("model", ROOT, replace(graph.model, ir_version=version))
    for op in graph.ops():
        # Each session would start from the same seed, so two islands would draw the same numbers.
        if is_random(graph, op) and "seed" not in op.attrs:
            seeded = replace(op, attrs={**op.attrs, "seed": secrets.randbits(24)})
            graph.store.write("op", op.id, seeded)
    avoid_saturation(graph)
    return graph


ONNXRUNTIME = BuiltInBackend(
    name="onnxruntime",
    description="ONNX Runtime's CPU kernels, with its own optimisations off.",
    check=check,
    build=build,
    list_kinds=_list_kinds,
)
