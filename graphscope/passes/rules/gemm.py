"""Rules that fold an Add or a Transpose into a Gemm."""

from __future__ import annotations

from graphscope.ir.records import Op, Value
from graphscope.ir.steps import Refusal
from graphscope.passes.rules.layout import permutation
from graphscope.rewrite import guards
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.matcher import Match
from graphscope.rewrite.pattern import P
from graphscope.rewrite.refusals import QuietRefusal, declined
from graphscope.rewrite.rules import rule


@rule("matmul-add", P.op("Add", P.op(("MatMul", "Gemm"), "a", "b", name="product"), "c"))
def matmul_add(m: Match, b: Builder) -> Value | Refusal:
    """MatMul(a, b) + c → Gemm(a, b, c), for matrices"""
    product = m.op("product")
    require_matrices(m, product)
    guards.require_dtype(m["a"], guards.FLOATS, "Gemm")
    if m["c"] == m["product"]:
        return Refusal("shared-result", f"{m.root.name} reads {product.name} twice")
    guards.require_no_growth(m["c"], m["product"])
    guards.require_sole_reader(m, "product")
    attrs = {key: value for key, value in product.attrs.items() if key != "beta"}
    return b.op("Gemm", m["a"], m["b"], m["c"], name=f"{product.name}_add", **attrs)


@rule(
    "transpose-gemm",
    P.either(
        P.op("Gemm", P.op("Transpose", "a", name="transA"), "b", P.optional("c")),
        P.op("Gemm", "a", P.op("Transpose", "b", name="transB"), P.optional("c")),
    ),
)
def transpose_gemm(m: Match, b: Builder) -> Value | Refusal:
    """Gemm(Transpose(a), b) → Gemm(a, b) with transA, and the same for b"""
    flag = "transA" if "transA" in m else "transB"
    if permutation(m, m.op(flag)) != [1, 0]:
        return QuietRefusal("wrong-permutation", f"{m.op(flag).name} does not swap two axes")
    attrs = {**m.root.attrs, flag: int(not m.root.attr(flag))}
    return b.op("Gemm", m["a"], m["b"], m["c"] if "c" in m else None, **attrs)


def require_matrices(m: Match, product: Op) -> None:
    """Decline if `product` is a MatMul with an operand that is not a matrix."""
    for value in map(m.graph.value, product.inputs[:2] if product.kind == "MatMul" else ()):
        if (rank := len(guards.known_shape(value))) != 2:
            text = f"Gemm takes only matrices, and {product.name} reads a tensor of rank {rank}"
            raise declined("not-a-matrix", text)
