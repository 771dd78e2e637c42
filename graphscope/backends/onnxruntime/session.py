"""Everything that calls ONNX Runtime's sessions: opening one, running it, reading its errors."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from graphscope.base.errors import brief_error
from graphscope.ir.types import dtype_name

_NARROW_TYPE = re.compile(r"tensor\((bfloat16|float[468][a-z]|u?int[24]\))")
_NUMERIC_TYPE = re.compile(r"tensor\((?!string)")


@cache
def runtime() -> Any:
    """Import onnxruntime with its telemetry off, and return the module."""
    # The switch is read at import. The API's own switch may come after the first event.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def open_session(
    model: bytes | Path, *, threads: int = 0, profile_prefix: Path | None = None
) -> Any:
    """Open an unoptimised CPU session. `threads` of 0 means one for each core."""
    ort = runtime()
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # errors reach us as exceptions
    options.intra_op_num_threads = threads
    if profile_prefix is not None:
        options.enable_profiling, options.profile_file_prefix = True, str(profile_prefix)
    # Idle islands would otherwise spin, and take the cores from the one that is running.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)


def error_text(error: Exception) -> str:
    """Return the runtime's message without its status code and its C++ locations."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", " ".join(str(error).split()))
    text = re.sub(r"^Load model from .*? failed: ?", "", text)
    return brief_error(re.sub(r"/\S+\.(?:cc|h):\d+ .*?\)(?: const)?(?: \[with .*?\])? ", "", text))


def run_interruptibly(session: Any, names: list[str], feeds: Mapping[str, Any]) -> list[Any]:
    """Run a session on another thread, so that Ctrl+C can stop it.

    A Loop may never end, and Python sees Ctrl+C only on a thread that is not in the runtime.
    """
    options = runtime().RunOptions()
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(run_session, session, names, feeds, options).result()
        finally:
            options.terminate = True


def run_session(
    session: Any, names: list[str], feeds: Mapping[str, Any], options: Any = None
) -> list[Any]:
    """Run a session on numpy data, also of the narrow dtypes that its plain call refuses."""
    inputs = (*session.get_inputs(), *session.get_overridable_initializers())
    narrow = {port.name for port in inputs if _NARROW_TYPE.match(port.type)}
    feeds = {name: _to_ort_value(data) if name in narrow else data for name, data in feeds.items()}
    types = {port.name: port.type for port in session.get_outputs()}
    if not any(_NARROW_TYPE.match(types[name]) for name in names):
        return list(session.run(names, feeds, options))
    values = {
        name: data if name in narrow else _to_ort_value(data)
        for name, data in feeds.items()
        if data is not None
    }
    results = zip(names, session.run_with_ort_values(names, values, options), strict=True)
    return [
        _to_array(value)
        if _NUMERIC_TYPE.match(types[name])
        else _from_string_or_sequence(value, types[name])
        for name, value in results
    ]


def _from_string_or_sequence(value: Any, type_: str) -> Any:
    """Read strings or a sequence out of an OrtValue, which only running a model can do."""
    import onnx.parser

    port = re.sub(r"tensor\((\w+)\)", r"\1[]", type_) + " x"
    text = f'<ir_version: 8, opset_import: ["" : 17]> unpack ({port}) => ({port}) {{}}'
    model = onnx.parser.parse_model(text).SerializeToString()
    return open_session(model, threads=1).run(None, {"x": value})[0]


def _to_ort_value(data: Any) -> Any:
    """Make an OrtValue of an array, by way of ONNX's raw form, which packs sub-byte elements."""
    from onnx import numpy_helper

    if isinstance(data, list) or dtype_name(data) == "string":
        return _string_or_sequence_value(data)
    tensor = numpy_helper.from_array(data)
    value = runtime().OrtValue.ortvalue_from_shape_and_type(data.shape, tensor.data_type)
    ctypes.memmove(value.data_ptr(), tensor.raw_data, value.tensor_size_in_bytes())
    return value


def _string_or_sequence_value(data: Any) -> Any:
    """Make an OrtValue of strings or a sequence, which only running a model can do."""
    from onnx import helper, numpy_helper

    is_sequence = isinstance(data, list)
    items = data if is_sequence else [data]
    constants = [numpy_helper.from_array(item, f"item{n}") for n, item in enumerate(items)]
    kind = "Identity" if not is_sequence else "SequenceConstruct" if items else "SequenceEmpty"
    node = helper.make_node(kind, [each.name for each in constants], ["y"])
    result = helper.make_empty_tensor_value_info("y")
    graph = helper.make_graph([node], "value", [], [result], constants)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return open_session(model.SerializeToString(), threads=1).run_with_ort_values(["y"], {})[0]


def _to_array(value: Any) -> Any:
    """Copy a numeric OrtValue into an array, by way of ONNX's raw form."""
    from onnx import TensorProto, numpy_helper

    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    tensor = TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=data)
    return numpy_helper.to_array(tensor)
