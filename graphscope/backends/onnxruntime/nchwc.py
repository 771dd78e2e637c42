"""ONNX Runtime's blocked NCHWc layout, whose block size is the vector width of one kind of CPU."""

from __future__ import annotations

import warnings
from functools import cache

import numpy as np

from graphscope.backends.onnxruntime.session import open_session
from graphscope.base.errors import GraphscopeError, GraphscopeWarning
from graphscope.ir.graph import Graph

DOMAIN = "com.microsoft.nchwc"
BLOCK_SIZE_OPTION = "nchwc_block_size"  # in a trace's header
_ONLY_THAT_CPU = (
    "its weights are in ONNX Runtime's NCHWc layout, which suits only the CPU that made it"
)
_ADVICE = "record it again on this machine, or use --at with a step before NchwcTransformer"
_PROBE = f"""<ir_version: 8, opset_import: ["" : 17, "{DOMAIN}" : 1]>
probe (float[1,4,1,1] x) => (float[1,?,1,1] y) {{ y = {DOMAIN}.ReorderInput(x) }}"""


@cache
def block_size() -> int:
    """Return the channels per block on this CPU: 8 with AVX2, 16 with AVX-512, or 0 if none."""
    import onnx.parser

    try:
        session = open_session(onnx.parser.parse_model(_PROBE).SerializeToString(), threads=1)
        (padded,) = session.run(None, {"x": np.zeros((1, 4, 1, 1), np.float32)})
    except Exception:  # its exception types share no base of their own
        return 0
    return int(padded.shape[1])


def check_layout(graph: Graph, recorded_block_size: object = None) -> None:
    """Refuse to run a graph laid out for another CPU, and warn if its CPU is not known.

    Such a graph need not fail: it may well give wrong numbers.
    """
    if graph.opset(DOMAIN) is None or all(op.domain != DOMAIN for op in graph.ops()):
        return
    where = graph.source.name
    if recorded_block_size is None:
        text = f"{where}: {_ONLY_THAT_CPU}; on another kind it fails or gives wrong numbers."
        warnings.warn(text, GraphscopeWarning, stacklevel=1)
    elif recorded_block_size != block_size():
        here = block_size() or "none"
        raise GraphscopeError(
            f"{where}: {_ONLY_THAT_CPU} (blocks of {recorded_block_size} channels there, {here} "
            f"here); {_ADVICE}."
        )
