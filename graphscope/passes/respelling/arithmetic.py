"""Rewrites of arithmetic into the few ops that most devices have."""

from __future__ import annotations

from functools import reduce

import numpy as np

from graphscope.ir.records import Value
from graphscope.ops.operands import NotConstant
from graphscope.passes.respelling.rewrite import rewrite
from graphscope.passes.respelling.speller import Speller, does_not_apply
from graphscope.rewrite import guards
from graphscope.rewrite.refusals import declined

_MAX_POWER = 4


@rewrite("div-as-mul", "Div", "multiply by the inverse in {ops}")
def div_as_mul(s: Speller) -> Value:
    """x / c → x * (1 / c), for a constant c"""
    s.require_floats()
    with np.errstate(all="ignore"):
        inverse = 1 / s.array(s.operand(1)).astype(np.float64)
    return s("Mul", s.x, guards.cast_weights(inverse, str(s.x.dtype), within=()))


@rewrite("sub-as-add", "Sub Neg", "spell {ops} with Mul and Add")
def sub_as_add(s: Speller) -> Value:
    """x - y → x + y * -1, and -y → y * -1"""
    s.require_floats()
    *first, y = s.operands()
    negated = s.constant(-s.array(y), y.dtype) if s.graph.constant(y) else s("Mul", y, -1)
    return s("Add", *first, negated) if first else negated


@rewrite("pow-as-mul", "Pow", "spell {ops} with Mul or Sqrt")
def pow_as_mul(s: Speller) -> Value:
    """x², x³ and x⁴ → products, and x^½ → Sqrt(x)"""
    exponent = s.operands()[1]
    guards.require_no_growth(exponent, s.x)
    powers = np.unique(s.array(exponent)).tolist()
    if powers == [0.5]:
        return s("Sqrt", s.x)
    if len(powers) != 1 or powers[0] not in range(2, _MAX_POWER + 1):
        raise declined("wrong-constant", f"the exponent of {s.op.name} is not ½, 2, 3 or 4")
    return reduce(lambda a, b: s("Mul", a, b), [s.x] * int(powers[0]))


@rewrite("reciprocal-as-div", "Reciprocal", "spell {ops} with Div")
def reciprocal_as_div(s: Speller) -> Value:
    """Reciprocal(x) → 1 / x"""
    return s("Div", 1, s.x)


@rewrite("abs-as-relu", "Abs", "spell {ops} with Relu, Mul and Add")
def abs_as_relu(s: Speller) -> Value:
    """|x| → Relu(x) + Relu(x * -1)"""
    s.require_floats()
    return s("Add", s("Relu", s.x), s("Relu", s("Mul", s.x, -1)))


@rewrite("two-operands", "Sum Mean Max Min", "spell {ops} with two operands at a time")
def two_operands(s: Speller) -> Value:
    """Sum and Mean → Adds; Max and Min of many → the same of two"""
    operands, kind = s.operands(), "Add" if s.op.kind in ("Sum", "Mean") else s.op.kind
    if len(operands) < (2 if kind == "Add" else 3):
        raise does_not_apply("it has few operands")
    total = reduce(lambda a, b: s(kind, a, b), operands)
    return s.scale(total, 1 / len(operands) if s.op.kind == "Mean" else 1)


@rewrite("expand-gemm", "Gemm", "spell {ops} with MatMul and Add")
def gemm_as_matmul(s: Speller) -> Value:
    """Gemm(a, b, c) → α * MatMul(a, b) + β * c"""
    s.require_floats()
    a, b, *bias = s.operands()
    a = s.transpose(a, (1, 0) if s.attr("transA") else (0, 1))
    try:
        b = s.constant(s.array(b).T.copy(), b.dtype) if s.attr("transB") else b
    except NotConstant:
        b = s.transpose(b, (1, 0))
    product = s.scale(s("MatMul", a, b), s.attr("alpha"))
    return s("Add", product, s.scale(bias[0], s.attr("beta"))) if bias else product


@rewrite("expand-trilu", "Trilu", "spell {ops} with Where and a constant mask")
def trilu(s: Speller) -> Value:
    """Trilu(x) → Where(mask, x, 0)"""
    sizes, (diagonal,) = s.sizes(s.x, (-2, -1)), s.listed("k", 1) or [0]
    s.require_room(sizes)
    offsets = np.arange(sizes[1]) - np.arange(sizes[0])[:, None]
    mask = offsets >= diagonal if s.attr("upper") else offsets <= diagonal
    return s("Where", mask, s.x, s.constant(0, s.x.dtype))
