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

from graphscope.backends.built_in import BuiltIn, import_failure
from graphscope.backends.onnx_models import blaming, exported, exported_layers, lone_model, retyped
from graphscope.backends.openvino_limits import KINDS, refusal_for, settings_of
from graphscope.base.errors import GraphscopeError, one_line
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
    # Importing it sends an event, unless this is set.
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    try:
        import openvino
    except ImportError as error:
        raise import_failure(error, "openvino", "openvino", "2026.5") from None
    return openvino


@cache
def _core() -> Any:
    core = runtime().Core()
    core.set_property({"ENABLE_MMAP": False})  # a large island's files are gone once it is read
    return core


def check(graph: Graph, op: Op) -> Refusal | None:
    """Our own limits first. Then OpenVINO must read the op alone, and agree on its shapes.

    Reading takes a tenth of the time of `query_model`, which says yes to ops that it gets wrong.
    """
    if refusal := refusal_for(graph, op):
        return refusal
    try:
        shapes = _result_shapes(_probe(graph, op))
    except GraphscopeError as error:
        shapes = one_line(error)
    if isinstance(shapes, str):
        return Refusal("does-not-load", f"openvino does not load this {op.kind}: {shapes}")
    results = [graph.value(value) for value in op.outputs if value is not None]
    if len(shapes) != len(results):
        return Refusal("does-not-load", f"openvino lacks some results of this {op.kind}")
    for theirs, ours in zip(shapes, (value.shape or () for value in results), strict=True):
        if theirs is None:
            return Refusal("unsupported-rank", f"openvino cannot tell the rank of this {op.kind}")
        if not shapes_agree(theirs, ours):
            return Refusal(
                "unsupported-attribute",
                f"openvino gives this {op.kind} the shape {format_shape(theirs)}, "
                f"not {format_shape(ours)}",
            )
    return None


def _probe(graph: Graph, op: Op) -> bytes:
    """The op alone, with its settings but no weights."""
    from graphscope.ops.expansions import FUNCTIONS_IR_VERSION

    operands = enumerate(op.operands)
    types = {n: _nameless(graph.value(value).type) for n, value in operands if value is not None}
    return _inlined(lone_model(graph, op, types | settings_of(graph, op), FUNCTIONS_IR_VERSION))


def _inlined(model: Any) -> bytes:
    """OpenVINO does not read local functions, which our own ops are exported as."""
    from onnx.inliner import inline_local_functions

    return bytes((inline_local_functions(model) if model.functions else model).SerializeToString())


def _nameless(type_: Type) -> Type:
    """Symbols are left out, since nothing makes a caller keep two sizes of one name equal."""
    shape = type_.shape and tuple(dim if isinstance(dim, int) else None for dim in type_.shape)
    return Type(type_.dtype, shape)


@lru_cache(maxsize=4096)
def _result_shapes(model: bytes) -> tuple[Shape | None, ...] | str:
    """Or else why the model cannot be read."""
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
    """OpenVINO's message without its C++ locations and conditions."""
    return one_line(_NOISE.sub("", str(error)).strip() or error)


def build(island: Graph) -> Runner:
    """The model is told the sizes that are fixed, and serves any size on the other axes."""
    requests: dict[Hashable, Any] = {}
    lock = threading.Lock()  # a request takes one call at a time
    inputs = {op.name: island.value(op.outputs[0]) for op in island.inputs()}
    used = {name: value for name, value in inputs.items() if island.is_used(value)}
    names = [op.name for op in island.outputs()]

    def run(feeds: Mapping[str, Any]) -> dict[str, Any]:
        arrays = [np.asarray(feeds[name], order="C") for name in used]
        pairs = zip(used.values(), arrays, strict=True)
        types = {value.id: _fed_type(value.type, data) for value, data in pairs}
        signature = tuple(types.values())
        with blaming("openvino", _error_text), lock:
            if signature not in requests:
                requests[signature] = _compile(island, types).create_infer_request()
            return dict(zip(names, _infer(requests[signature], arrays), strict=True))

    return run


def _fed_type(declared: Type, data: Array) -> Type:
    """A model may declare sizes for an inner value that it then does not have."""
    if declared.shape is not None and shapes_agree(declared.shape, data.shape):
        return _nameless(Type(dtype_name(data), declared.shape))
    return Type(dtype_name(data), (None,) * data.ndim)


def _compile(island: Graph, input_types: Mapping[int, Type]) -> Any:
    graph = retyped(island, input_types)
    for op in island.inputs():
        if op.outputs[0] not in input_types:
            graph.store.write("op", op.id, None)
    return _core().compile_model(_read(graph), "CPU", _CONFIG)


def _read(graph: Graph) -> Any:
    import onnx

    with exported(graph) as model:
        if not isinstance(model, Path):
            return _core().read_model(_inlined(model))
        model.write_bytes(_inlined(onnx.load(model, load_external_data=False)))
        return _core().read_model(model)


def _infer(request: Any, arrays: list[Array]) -> list[Array]:
    """By position, since it renames a value when it removes the op that made it."""
    request.infer(dict(enumerate(arrays)), share_outputs=True)
    return [tensor.data.copy() for tensor in request.output_tensors]  # the next call overwrites


OPENVINO = BuiltIn(
    name="openvino",
    description="OpenVINO's CPU plugin, in float32. It needs the openvino package.",
    check=check,
    build=build,
    list_kinds=lambda: KINDS | exported_layers(),
    require=runtime,
)
