"""The `numpy` backend: the kernels that folding uses, op by op."""

from __future__ import annotations

from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ops.interpret import has_kernel, interpret
from graphscope.plugin import Backend


def check(graph: Graph, op: Op) -> Refusal | None:
    if has_kernel(graph, op):
        return None
    return Refusal("unsupported-op", f"numpy has no {op.qualified_kind} kernel")


NUMPY = Backend(
    name="numpy",
    description="Our own kernels, and onnx's reference kernels for the long tail.",
    check=check,
    build=interpret,
)
