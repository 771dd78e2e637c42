"""The computing ops of the `graphscope` domain. Each is exported as a function of standard ops."""

from __future__ import annotations

from graphscope.ir.graph import Graph
from graphscope.ir.records import OWN_DOMAIN, Op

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


def is_own(op: Op) -> bool:
    return modelled_on(op) is not None


def modelled_on(op: Op) -> tuple[str, int] | None:
    """The standard op, and its version, whose operands and result types this one shares."""
    if op.domain != OWN_DOMAIN:
        return None
    if op.kind == FUSED_CONV:
        return "Conv", 11
    return (op.kind, STAND_INS[op.kind]) if op.kind in STAND_INS else None


def standard_kind(op: Op) -> str:
    """The qualified kind, except that a stand-in goes by the name of the op that it stands for."""
    if not op.domain or (op.domain == OWN_DOMAIN and op.kind in STAND_INS):
        return op.kind
    return op.qualified_kind


def domain_for(graph: Graph, kind: str) -> str:
    return OWN_DOMAIN if (graph.opset() or 0) < STAND_INS.get(kind, 0) else ""
