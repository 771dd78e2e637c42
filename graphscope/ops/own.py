"""The computing ops of the `graphscope` domain."""

from __future__ import annotations

from graphscope.ir.graph import Graph
from graphscope.ir.records import OWN_DOMAIN, Op
from graphscope.ops.layers import LAYERS

# Standard ops that our domain provides for models older than the opset that added them.
BACKPORTED_OPS = {"Gelu": 20, "HardSwish": 14, "LayerNormalization": 17, "RMSNormalization": 23}
# A Conv, then `activation`, whose `activation_params` are these attributes of the standard op.
FUSED_CONV = "FusedConv"
ACTIVATION_PARAMS: dict[str, dict[str, float]] = {
    "Clip": {"min": float("-inf"), "max": float("inf")},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "HardSwish": {},
    "LeakyRelu": {"alpha": 0.01},
    "Relu": {},
    "Sigmoid": {},
    "Tanh": {},
}


# A device's buffer is lent to the host, and given back. As arithmetic, both are Identity.
MAP, UNMAP = "Map", "Unmap"


def is_graphscope_op(op: Op) -> bool:
    """Whether the op is one of the computing ops of the `graphscope` domain."""
    return standard_counterpart(op) is not None or is_layer(op)


def is_layer(op: Op) -> bool:
    """Whether the op is one of the Caffe or OpenVINO layers that we implement."""
    return op.domain == OWN_DOMAIN and op.kind in LAYERS


def standard_counterpart(op: Op) -> tuple[str, int] | None:
    """The kind and version of the standard op whose schema one of our ops shares, or None."""
    if op.domain != OWN_DOMAIN:
        return None
    if op.kind == FUSED_CONV:
        return "Conv", 11
    if op.kind in (MAP, UNMAP):
        return "Identity", 13
    return (op.kind, BACKPORTED_OPS[op.kind]) if op.kind in BACKPORTED_OPS else None


def standard_kind(op: Op) -> str:
    """The op's qualified kind, but with no domain on our layers and backported standard ops."""
    if not op.domain or (op.domain == OWN_DOMAIN and op.kind in BACKPORTED_OPS) or is_layer(op):
        return op.kind
    return op.qualified_kind


def domain_for(graph: Graph, kind: str) -> str:
    """The domain for a new op of this kind: ours for a layer or if the opset predates the kind."""
    return (
        OWN_DOMAIN if kind in LAYERS or (graph.opset() or 0) < BACKPORTED_OPS.get(kind, 0) else ""
    )
