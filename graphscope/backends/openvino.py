"""The `openvino` backend: one compiled model for each island, in float32 on the CPU."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Hashable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from graphscope.backends import onnx_models
from graphscope.backends.built_in import BuiltInBackend, install_advice
from graphscope.backends.openvino_limits import KINDS, check_limits, constant_params
from graphscope.base.errors import GraphscopeError, brief_error
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ir.types import Array, Shape, Type, dtype_name, format_shape, shapes_agree
from graphscope.ops.runtime.interpret import Runner

_CONFIG = {
    "INFERENCE_PRECISION_HINT": "f32",  # the default is bf16 on a CPU that has it
    "EXECUTION_MODE_HINT": "ACCURACY",
    "ENABLE_CPU_PINNING": False,  # the other backends' islands need the same cores
}
_NOISE = re.compile(
    r"Exception from \S+|Check '.*?' failed at \S+|While validating (ONNX )?node '.*':"
    r"|FrontEnd API failed with .*|Model wasn't fully converted.*|-- .* with a message:|\[CPU\]"
    r"|Summary:|-- Conversion is failed for.*|-- "
)


@cache
def runtime() -> Any:
    """Import openvino with its telemetry off, and return the module."""
    # Importing it sends an event, unless this is set.
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    with install_advice("openvino", "openvino", "2026.5"):
        import openvino
    return openvino


@cache
def _core() -> Any:
    """Return the process's one openvino.Core."""
    core = runtime().Core()
    core.set_property({"ENABLE_MMAP": False})  # a large island's files are gone once it is read
    return core


def check(graph: Graph, op: Op) -> Refusal | None:
    """Refuse an op that is outside our limits, or that OpenVINO cannot read or shapes otherwise.

    Reading takes a tenth of the time of `query_model`, which says yes to ops that it gets wrong.
    """
    if refusal := check_limits(graph, op):
        return refusal
    try:
        shapes = _result_shapes(_probe_model(graph, op))
    except GraphscopeError as error:
        shapes = brief_error(error)
    if isinstance(shapes, str):
        return Refusal("does-not-load", f"openvino does not load this {op.kind}: {shapes}")
    results = [graph.value(value) for value in op.outputs if value is not None]
    if len(shapes) != len(results):
        return Refusal("does-not-load", f"openvino lacks some results of this {op.kind}")
    for actual, expected in zip(shapes, (value.shape or () for value in results), strict=True):
        if actual is None:
            return Refusal("unsupported-rank", f"openvino cannot tell the rank of this {op.kind}")
        if not shapes_agree(actual, expected):
            both = f"{format_shape(actual)}, not {format_shape(expected)}"
            text = f"openvino gives this {op.kind} the shape {both}"
            return Refusal("unsupported-attribute", text)
    return None


def _probe_model(graph: Graph, op: Op) -> bytes:
    """Serialise a model of one op, with the constants that act as attributes but no weights."""
    from graphscope.ops.expansions import FUNCTIONS_IR_VERSION

    given = enumerate(op.operands)
    types = {n: _without_symbols(graph.value(v).type) for n, v in given if v is not None}
    operands = types | constant_params(graph, op)
    model = onnx_models.single_op_model(graph, op, operands, FUNCTIONS_IR_VERSION)
    return _serialize_inlined(model)


def _serialize_inlined(model: Any) -> bytes:
    """Serialise a model with its local functions inlined.

    Our own ops are exported as such functions, which OpenVINO does not read.
    """
    from onnx.inliner import inline_local_functions

    return bytes((inline_local_functions(model) if model.functions else model).SerializeToString())


def _without_symbols(type_: Type) -> Type:
    """Replace a type's symbolic dimensions by unknown ones.

    Nothing makes a caller keep two dimensions of one name equal.
    """
    shape = type_.shape and tuple(dim if isinstance(dim, int) else None for dim in type_.shape)
    return Type(type_.dtype, shape)


@lru_cache(maxsize=4096)
def _result_shapes(model: bytes) -> tuple[Shape | None, ...] | str:
    """Return the output shapes that OpenVINO infers for a model, or its error on reading it."""
    try:
        shapes = [port.get_partial_shape() for port in _core().read_model(model).outputs]
    except Exception as error:  # its exception types share no base of their own
        return _error_text(error)
    return tuple(
        tuple(dim.get_length() if dim.is_static else None for dim in shape)
        if shape.rank.is_static
        else None
        for shape in shapes
    )


def _error_text(error: Exception) -> str:
    """Return OpenVINO's message without its C++ locations and conditions."""
    return brief_error(_NOISE.sub("", str(error)).strip() or error)


def build(island: Graph) -> Runner:
    """Return a function that runs an island, compiling it for each set of input types.

    The model is told the static dimensions, and serves any size on the dynamic ones.
    """
    requests: dict[Hashable, Any] = {}
    lock = threading.Lock()  # a request takes one call at a time
    inputs = {op.name: island.value(op.outputs[0]) for op in island.inputs()}
    used = {name: value for name, value in inputs.items() if island.is_used(value)}
    names = [op.name for op in island.outputs()]

    def run(feeds: Mapping[str, Any]) -> dict[str, Any]:
        arrays = [np.asarray(feeds[name], order="C") for name in used]
        pairs = zip(used.values(), arrays, strict=True)
        types = {value.id: _model_type(value.type, data) for value, data in pairs}
        signature = tuple(types.values())
        with onnx_models.wrap_errors("openvino", _error_text), lock:
            if signature not in requests:
                requests[signature] = _compile(island, types).create_infer_request()
            return dict(zip(names, _infer(requests[signature], arrays), strict=True))

    return run


def _model_type(declared: Type, data: Array) -> Type:
    """Return the type to compile an input for: its declared shape if the data fits, else its rank.

    A model may declare sizes for an inner value that it then does not have.
    """
    if declared.shape is not None and shapes_agree(declared.shape, data.shape):
        return _without_symbols(Type(dtype_name(data), declared.shape))
    return Type(dtype_name(data), (None,) * data.ndim)


def _compile(island: Graph, input_types: Mapping[int, Type]) -> Any:
    """Compile an island for the CPU with these input types, dropping the other inputs."""
    graph = onnx_models.with_types(island, input_types)
    for op in island.inputs():
        if op.outputs[0] not in input_types:
            graph.store.write("op", op.id, None)
    return _core().compile_model(_read(graph), "CPU", _CONFIG)


def _read(graph: Graph) -> Any:
    """Export a graph, and read it as an OpenVINO model."""
    import onnx

    with onnx_models.exported(graph) as model:
        if not isinstance(model, Path):
            return _core().read_model(_serialize_inlined(model))
        model.write_bytes(_serialize_inlined(onnx.load(model, load_external_data=False)))
        return _core().read_model(model)


def _infer(request: Any, arrays: list[Array]) -> list[Array]:
    """Run a request, and return copies of its outputs.

    They go by position, since OpenVINO renames a value when it removes the op that made it.
    """
    request.infer(dict(enumerate(arrays)), share_outputs=True)
    return [tensor.data.copy() for tensor in request.output_tensors]  # the next call overwrites


OPENVINO = BuiltInBackend(
    name="openvino",
    description="OpenVINO's CPU plugin, in float32. It needs the openvino package.",
    check=check,
    build=build,
    list_kinds=lambda: KINDS | onnx_models.exported_layers(),
    require=runtime,
)
