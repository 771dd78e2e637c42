"""The `onnxruntime` backend: one session for each island, with its own optimisations off."""

from __future__ import annotations

import ctypes
import os
import re
import secrets
import tempfile
from collections.abc import Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from graphscope.ir.errors import GraphscopeError, WeightsError, one_line
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op, Value
from graphscope.ir.steps import Refusal
from graphscope.ir.types import Type, dtype_name, is_tensor, rank_only
from graphscope.ops.interpret import Runner
from graphscope.ops.own import is_own, standard_kind
from graphscope.ops.schema import is_random
from graphscope.plugin import Backend

_NEWEST_IR_VERSION = 13  # every release that we support reads this one
_NARROW_TYPE = re.compile(r"tensor\((bfloat16|float[468][a-z]|u?int[24]\))")


@cache
def runtime() -> Any:
    # The switch is read at import. The API's own switch may come after the first event.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def open_session(model: bytes | Path, *, threads: int = 0) -> Any:
    ort = runtime()
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # errors reach us as exceptions
    options.intra_op_num_threads = threads
    # Idle islands would otherwise spin, and take the cores from the one that is running.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)


def check(graph: Graph, op: Op) -> Refusal | None:
    """Asks the runtime to load the op alone: its kernel table is neither complete nor exact."""
    from onnx import helper

    from graphscope.ops import proto
    from graphscope.ops.expansions import Functions

    types = {n: graph.value(v).type for n, v in enumerate(op.operands) if v is not None}
    missing = Refusal("unsupported-op", f"onnxruntime has no {standard_kind(op)} kernel")
    if op.bodies or any(type_.dtype is None for type_ in types.values()):
        return None if (op.domain, op.kind) in _known_kinds() else missing
    same = str(op.attr("auto_pad")).startswith("SAME") and op.qualified_kind == "Conv"
    if same and max(op.attr("dilations") or [1]) > 1:  # it loads, and fails only when run
        return Refusal("unsupported-attribute", "onnxruntime has no dilated Conv with SAME padding")
    try:
        node = proto.lone_node(graph, replace(op, name=""))
        functions = Functions(graph)
        if is_own(op):
            node.op_type = functions.name_for(op)
    except WeightsError:
        return None
    except GraphscopeError:
        return missing
    inputs = [
        helper.make_value_info(f"i{n}", proto.type_to_proto(*rank_only(type_)))
        for n, type_ in types.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    model = helper.make_model(
        helper.make_graph([node], "probe", inputs, outputs),
        opset_imports=proto.opset_protos(graph),
        ir_version=_NEWEST_IR_VERSION,
    )
    functions.add_to(model)
    problem = _load_problem(model.SerializeToString())
    if problem is None:
        return None
    if (op.domain, op.kind) not in _known_kinds():
        return missing
    if "Could not find an implementation" in problem:
        dtypes = ", ".join(dict.fromkeys(str(type_.dtype) for type_ in types.values()))
        return Refusal("unsupported-dtype", f"{missing.text} for {dtypes} at this opset")
    return Refusal("does-not-load", f"onnxruntime does not load this {op.kind}: {problem}")


def runnable_kinds() -> set[str]:
    """The standard ops that it has a kernel for, or expands as a function of others."""
    import onnx.defs

    kernels = runtime().capi.onnxruntime_pybind11_state.get_all_opkernel_def()
    functions = (
        schema.name
        for schema in onnx.defs.get_all_schemas()
        if schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
    )
    expanded = {kind for kind in functions if ("", kind) in _known_kinds()}
    return expanded | {kernel.op_name for kernel in kernels if not kernel.domain}


@cache
def _known_kinds() -> frozenset[tuple[str, str]]:
    schemas = runtime().capi.onnxruntime_pybind11_state.get_all_operator_schema()
    return frozenset((schema.domain, schema.name) for schema in schemas)


@lru_cache(maxsize=4096)
def _load_problem(model: bytes) -> str | None:
    try:
        open_session(model, threads=1)
    except Exception as error:  # its exception types share no base of their own
        return error_text(error)
    return None


def error_text(error: Exception) -> str:
    """The runtime's message without its status code and its C++ locations."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", " ".join(str(error).split()))
    text = re.sub(r"^Load model from .*? failed: ?", "", text)
    return one_line(re.sub(r"/\S+\.(?:cc|h):\d+ .*?\)(?: const)?(?: \[with .*?\])? ", "", text))


def build(island: Graph) -> Runner:
    """Sessions are told ranks but no sizes, so one serves every input shape."""
    sessions: dict[Hashable, Any] = {}
    inputs = {op.name: island.value(op.outputs[0]) for op in island.inputs()}
    names = [op.name for op in island.outputs()]
    call = _run_interruptibly if "Loop" in island.kinds() else run_session

    def run(feeds: Mapping[str, Any]) -> dict[str, Any]:
        types = {value.id: _fed_type(value.type, feeds[name]) for name, value in inputs.items()}
        signature = tuple(types.values())
        try:
            if signature not in sessions:
                sessions[signature] = _open_island(island, types)
            return dict(zip(names, call(sessions[signature], names, feeds), strict=True))
        except GraphscopeError:
            raise
        except Exception as error:
            raise GraphscopeError(f"onnxruntime failed: {error_text(error)}.") from None

    return run


def _fed_type(declared: Type, data: Any) -> Type:
    if isinstance(data, np.ndarray) and (declared.dtype is None or is_tensor(declared.dtype)):
        return Type(dtype_name(data), (None,) * data.ndim)
    return Type(declared.dtype)


def _open_island(island: Graph, input_types: Mapping[int, Type]) -> Any:
    from graphscope.formats.onnx_writer import model_from_graph, needs_external_data, save_model

    graph = island._copy()
    version = min(graph._model.ir_version, _NEWEST_IR_VERSION)
    graph._write("model", ROOT, replace(graph._model, ir_version=version))
    for op in graph.ops():
        # Each session would start from the same seed, so two islands would draw the same numbers.
        if is_random(graph, op) and "seed" not in op.attrs:
            graph._write("op", op.id, replace(op, attrs={**op.attrs, "seed": secrets.randbits(24)}))
    # In bodies too, or the runtime would reject a branch that these sizes never take.
    results = (graph.value(v) for op in graph.ops() for v in op.outputs if v is not None)
    formals = (op for body in graph._tables["body"] for op in graph.inputs(body))
    ranks = {v.id: rank_only(v.type) for v in (graph.value(op.outputs[0]) for op in formals)}
    for key, type_ in {**{v.id: Type(v.dtype) for v in results}, **ranks, **input_types}.items():
        graph._write("value", key, Value(key, graph.value(key).name, *type_))
    if not needs_external_data(graph):
        return open_session(model_from_graph(graph).SerializeToString())
    with tempfile.TemporaryDirectory(prefix="graphscope-", ignore_cleanup_errors=True) as folder:
        save_model(graph, Path(folder, "island.onnx"))
        return open_session(Path(folder, "island.onnx"))


def _run_interruptibly(session: Any, names: list[str], feeds: Mapping[str, Any]) -> list[Any]:
    """A Loop may never end, and Python sees Ctrl+C only on a thread that is not in the runtime."""
    options = runtime().RunOptions()
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(run_session, session, names, feeds, options).result()
        finally:
            options.terminate = True


def run_session(
    session: Any, names: list[str], feeds: Mapping[str, Any], options: Any = None
) -> list[Any]:
    """The plain call takes and returns only numpy's own dtypes."""
    ports = (*session.get_inputs(), *session.get_outputs())
    if not any(_NARROW_TYPE.match(port.type) for port in ports):
        return list(session.run(names, dict(feeds), options))
    values = {name: _to_value(data) for name, data in feeds.items()}
    return [_to_array(value) for value in session.run_with_ort_values(names, values, options)]


def _to_value(array: Any) -> Any:
    """By way of ONNX's raw form, which packs sub-byte elements as the runtime does."""
    from onnx import numpy_helper

    tensor = numpy_helper.from_array(array)
    value = runtime().OrtValue.ortvalue_from_shape_and_type(array.shape, tensor.data_type)
    ctypes.memmove(value.data_ptr(), tensor.raw_data, value.tensor_size_in_bytes())
    return value


def _to_array(value: Any) -> Any:
    from onnx import TensorProto, numpy_helper

    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    tensor = TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=data)
    return numpy_helper.to_array(tensor)


ONNXRUNTIME = Backend(
    name="onnxruntime",
    description="ONNX Runtime's CPU kernels, with its own optimisations off.",
    check=check,
    build=build,
)
