"""The rules that the `numpy` backend applies inside its islands."""

from __future__ import annotations

from graphscope.ir.records import OWN_DOMAIN, Value
from graphscope.ops.operands import clip_bounds
from graphscope.ops.own import ACTIVATION_PARAMS, FUSED_CONV
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.guards import FUSED_FLOATS, require_dtype, require_sole_reader
from graphscope.rewrite.matcher import Match
from graphscope.rewrite.pattern import P
from graphscope.rewrite.rules import rule

_CONV = P.op("Conv", "x", "w", P.optional("b"), name="conv")
_BOUNDS = (P.optional(P.const("min")), P.optional(P.const("max")))


@rule("conv-activation", P.op(tuple(ACTIVATION_PARAMS), _CONV, *_BOUNDS))
def conv_activation(m: Match, b: Builder) -> Value:
    """Relu(Conv(x, w)) → FusedConv(x, w), and the same for other activations"""
    conv, activation = m.op("conv"), m.root
    require_dtype(m["x"], FUSED_FLOATS, FUSED_CONV)
    require_sole_reader(m, "conv")
    params = [activation.attr(*each) for each in ACTIVATION_PARAMS[activation.kind].items()]
    if activation.kind == "Clip":
        params = list(clip_bounds(m.graph, activation))
    return b.op(
        f"{OWN_DOMAIN}::{FUSED_CONV}",
        *conv.inputs,
        name=f"{conv.name}_{activation.kind.lower()}",
        activation=activation.kind,
        activation_params=[float(param) for param in params] or None,
        **conv.attrs,
    )
