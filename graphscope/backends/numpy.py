"""The `numpy` backend: the kernels that folding uses, op by op."""

from __future__ import annotations

from graphscope.backends.numpy_rules import conv_activation
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ops.interpret import has_kernel, interpret
from graphscope.ops.kernels import KERNELS
from graphscope.ops.layers import LAYERS
from graphscope.ops.own import standard_kind
from graphscope.plugin import Backend


def check(graph: Graph, op: Op) -> Refusal | None:
    if has_kernel(graph, op):
        return None
    return Refusal("unsupported-op", f"numpy has no {standard_kind(op)} kernel")


def has_kind(kind: str) -> bool:
    """Whether the newest version of a standard op has a kernel."""
    from graphscope.ops.reference import has_reference

    return kind in KERNELS or kind in LAYERS or has_reference(kind)


NUMPY = Backend(
    name="numpy",
    description="Our own kernels, and onnx's reference kernels for the long tail.",
    check=check,
    build=interpret,
    rules=[conv_activation],
)
