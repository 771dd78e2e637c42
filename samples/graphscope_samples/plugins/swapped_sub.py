"""Planted bug: an Add matches in either order, and the Sub that replaces it keeps that order."""

import graphscope as gs
from graphscope import P


@gs.rule("add-negated", P.op("Add", "x", P.op("Neg", "y", name="negated")))
def add_negated(m: gs.Match, b: gs.Builder) -> gs.Value:
    """x + -y → x - y"""
    return b.op("Sub", *(m["y"] if value == m["negated"].id else m["x"] for value in m.root.inputs))


plugin = gs.Plugin(api=1, rules=[add_negated])
