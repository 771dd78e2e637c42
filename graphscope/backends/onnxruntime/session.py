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

from graphscope.ir.errors import one_line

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


def error_text(error: Exception) -> str:
    """The runtime's message without its status code and its C++ locations."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", " ".join(str(error).split()))
    text = re.sub(r"^Load model from .*? failed: ?", "", text)
    return one_line(re.sub(r"/\S+\.(?:cc|h):\d+ .*?\)(?: const)?(?: \[with .*?\])? ", "", text))


def run_interruptibly(session: Any, names: list[str], feeds: Mapping[str, Any]) -> list[Any]:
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
