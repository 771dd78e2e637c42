"""Times each node of a model with ONNX Runtime's own profiler."""

from __future__ import annotations

import json
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphscope.backends.onnxruntime.session import open_session, run_interruptibly, runtime

if TYPE_CHECKING:
    from onnx import ModelProto

_MAX_RUNS, _ENOUGH_SECONDS = 7, 0.2


def node_seconds(
    model: ModelProto | Path, threads: int, feeds: Mapping[str, Any]
) -> dict[str, float]:
    """Each node's median time over a few runs after the first, by name. It includes its bodies'."""
    import onnx

    path = model if isinstance(model, Path) else None
    whole = onnx.load(model, load_external_data=False) if isinstance(model, Path) else model
    expanded, owners = _expand_functions(whole)
    if path is not None:  # its weights lie beside it
        path.write_bytes(expanded.SerializeToString())
    with tempfile.TemporaryDirectory(prefix="graphscope-") as folder:
        source = path or expanded.SerializeToString()
        session = open_session(source, threads=threads, profile_prefix=Path(folder, "profile"))
        names, start = [port.name for port in session.get_outputs()], time.perf_counter()
        for run in range(_MAX_RUNS):
            if run < 2 or time.perf_counter() - start < _ENOUGH_SECONDS:
                run_interruptibly(session, names, feeds)
        events = json.loads(Path(session.end_profiling()).read_bytes())
    times: dict[str, list[int]] = {}
    for event in events:
        if (name := event["name"].removesuffix("_kernel_time")) in owners:
            times.setdefault(name, []).append(event["dur"])
    totals: Counter[str] = Counter()
    for name, microseconds in times.items():
        totals[owners[name]] += statistics.median_low(microseconds[1:] or microseconds)
    return {name: total / 1e6 for name, total in totals.items()}


def _expand_functions(model: ModelProto) -> tuple[ModelProto, dict[str, str]]:
    """Inline the ops that the runtime would, and give the original node of each node by name.

    The runtime's own inlining leaves nameless nodes, whose time could be given to no op.
    """
    from onnx.inliner import inline_selected_functions

    kernels = runtime().capi.onnxruntime_pybind11_state.get_all_opkernel_def()
    native = {(kernel.domain, kernel.op_name) for kernel in kernels}
    writers = {value: node.name for node in model.graph.node for value in node.output}
    if lacking := sorted({(node.domain, node.op_type) for node in model.graph.node} - native):
        model = inline_selected_functions(model, lacking, inline_schema_functions=True)
    owners = {}
    for number, node in reversed(list(enumerate(model.graph.node))):
        node.name = f"graphscope{number}"
        if owner := next((writers[value] for value in node.output if value in writers), None):
            owners[node.name] = owner
            writers |= {value: owner for value in node.input if value not in writers}
    return model, owners
