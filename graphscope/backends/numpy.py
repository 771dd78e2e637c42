"""The `numpy` backend: the kernels that folding uses, op by op."""

from __future__ import annotations

from graphscope.backends.built_in import BuiltInBackend
from graphscope.backends.numpy_rules import conv_activation
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ops.kernels import KERNELS
from graphscope.ops.layers import LAYERS
from graphscope.ops.own import standard_kind
from graphscope.ops.runtime.interpret import has_kernel, interpret
from graphscope.ops.schema import standard_kinds


def check(graph: Graph, op: Op) -> Refusal | None:
    """Refuse an op that has no numpy kernel."""
    if has_kernel(graph, op):
        return None
    return Refusal("unsupported-op", f"numpy has no {standard_kind(op)} kernel")


def _list_kinds() -> set[str]:
    """Return the kinds of op whose newest version has a kernel."""
    from graphscope.ops.runtime.reference_kernels import has_reference_kernel

    kinds = standard_kinds() - {"Constant"}
    return {
        kind for kind in kinds if kind in KERNELS or kind in LAYERS or has_reference_kernel(kind)
    }


NUMPY = BuiltInBackend(
    name="numpy",
    description="Our own kernels, and onnx's reference kernels for the long tail.",
    check=check,
    build=interpret,
    list_kinds=_list_kinds,
    rules=[conv_activation],
)
