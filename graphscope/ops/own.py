"""The computing ops of the `graphscope` domain."""

from __future__ import annotations

from graphscope.ir.graph import Graph
from graphscope.ir.records import OWN_DOMAIN, Op
from graphscope.ops.layers import LAYERS

# Standard ops, for models whose opset is older than this. They mean what the standard ones do.
STAND_INS = {"Gelu": 20, "HardSwish": 14, "LayerNormalization": 17, "RMSNormalization": 23}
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


def is_own(op: Op) -> bool:
    return modelled_on(op) is not None or is_layer(op)


def is_layer(op: Op) -> bool:
    return op.domain == OWN_DOMAIN and op.kind in LAYERS


def modelled_on(op: Op) -> tuple[str, int] | None:
    """The standard op, and its version, whose operands and result types this one shares."""
    if op.domain != OWN_DOMAIN:
        return None
    if op.kind == FUSED_CONV:
        return "Conv", 11
    if op.kind in (MAP, UNMAP):
        return "Identity", 13
    return (op.kind, STAND_INS[op.kind]) if op.kind in STAND_INS else None


def standard_kind(op: Op) -> str:
    """The qualified kind, except that stand-ins and layers need no domain."""
    if not op.domain or (op.domain == OWN_DOMAIN and op.kind in STAND_INS) or is_layer(op):
        return op.kind
    return op.qualified_kind


def domain_for(graph: Graph, kind: str) -> str:
    return OWN_DOMAIN if kind in LAYERS or (graph.opset() or 0) < STAND_INS.get(kind, 0) else ""
