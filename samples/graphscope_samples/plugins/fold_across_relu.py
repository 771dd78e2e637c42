"""Planted bug: a factor is moved in front of a Relu, which is right only if it is positive."""

import graphscope as gs
from graphscope import P


@gs.rule("scale-before-relu", P.op("Mul", P.op("Relu", "x"), P.const("s")))
def scale_before_relu(m: gs.Match, b: gs.Builder) -> gs.Value:
    """Relu(x) * s → Relu(x * s), where it can fold into a Conv"""
    return b.op("Relu", b.op("Mul", m["x"], m["s"]))


plugin = gs.Plugin(api=1, rules=[scale_before_relu])
