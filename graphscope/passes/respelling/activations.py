"""Rewrites that spell an activation out in simpler ops."""

from __future__ import annotations

import math

from graphscope.ir.records import Value
from graphscope.passes.respelling.rewrite import rewrite
from graphscope.passes.respelling.speller import Speller, does_not_apply


def _ramp(s: Speller, slope: float, offset: float) -> Value:
    """Build Clip(slope * x + offset, 0, 1)."""
    return s.clip(s("Add", s.scale(s.x, slope), offset), 0, 1)


def _softplus(s: Speller, x: Value) -> Value:
    """Build Log(1 + Exp(x)) in a form that does not overflow."""
    tail = s("Exp", s("Mul", s("Abs", x), -1))
    return s("Add", s("Relu", x), s("Log", s("Add", tail, 1)))


def _elu(s: Speller, x: Value, alpha: float) -> Value:
    """Build an Elu of Relu and Exp."""
    below = s("Mul", s("Relu", s("Mul", x, -1)), -1)
    return s("Add", s("Relu", x), s.scale(s("Add", s("Exp", below), -1), alpha))


def _tanh_gelu(s: Speller) -> Value:
    """Build the tanh approximation of Gelu, using (1 + Tanh(t)) / 2 = Sigmoid(2t)."""
    slope = 2 * math.sqrt(2 / math.pi)
    factor = s("Add", s("Mul", s("Mul", s.x, 0.044715 * slope), s.x), slope)
    return s("Mul", s.x, s("Sigmoid", s("Mul", s.x, factor)))


@rewrite("expand-hard-swish", "HardSwish", "spell {ops} with Clip, Mul and Add")
def hard_swish(s: Speller) -> Value:
    """HardSwish(x) → x * Clip(x * (1/6) + 0.5, 0, 1)"""
    return s("Mul", s.x, _ramp(s, 1 / 6, 0.5))


@rewrite("expand-hard-sigmoid", "HardSigmoid", "spell {ops} with Clip, Mul and Add")
def hard_sigmoid(s: Speller) -> Value:
    """HardSigmoid(x) → Clip(α * x + β, 0, 1)"""
    return _ramp(s, s.attr("alpha"), s.attr("beta"))


@rewrite("expand-prelu", "PRelu LeakyRelu", "spell {ops} with Relu, Mul and Add")
def prelu(s: Speller) -> Value:
    """PRelu(x, slope), or LeakyRelu → Relu(x) + Relu(x * -1) * -slope"""
    s.require_floats()
    if (slope := s.operand(1)) is None:
        negated = s.constant(-s.attr("alpha"), s.x.dtype)
    elif s.graph.constant(slope):
        negated = s.constant(-s.array(slope), s.x.dtype)
    else:
        negated = s("Mul", slope, -1)
    return s("Add", s("Relu", s.x), s("Mul", s("Relu", s("Mul", s.x, -1)), negated))


@rewrite("expand-gelu", "Gelu")
def gelu(s: Speller) -> Value:
    """Gelu(x) → x * (Erf(x * √½) * 0.5 + 0.5); its tanh form → x * Sigmoid(a cubic of x)"""
    if s.attr("approximate") == "tanh":
        return _tanh_gelu(s)
    return s("Mul", s.x, s("Add", s("Mul", s("Erf", s("Mul", s.x, math.sqrt(0.5))), 0.5), 0.5))


@rewrite("expand-softsign", "Softsign")
def softsign(s: Speller) -> Value:
    """Softsign(x) → x / (|x| + 1)"""
    return s("Div", s.x, s("Add", s("Abs", s.x), 1))


@rewrite("expand-celu", "Celu", "spell {ops} with Elu")
def celu(s: Speller) -> Value:
    """Celu(x) → α * Elu(x / α)"""
    if (alpha := s.attr("alpha")) <= 0:
        raise does_not_apply("its alpha is not positive")
    return s.scale(s("Elu", s.scale(s.x, 1 / alpha)), alpha)


@rewrite("expand-selu", "Selu", "spell {ops} with Elu")
def selu(s: Speller) -> Value:
    """Selu(x) → γ * Elu(x)"""
    return s.scale(s("Elu", s.x, alpha=s.attr("alpha")), s.attr("gamma"))


@rewrite("expand-elu", "Elu", "spell {ops} with Relu and Exp")
def elu(s: Speller) -> Value:
    """Elu(x) → Relu(x) + α * (Exp(-Relu(-x)) - 1)"""
    return _elu(s, s.x, s.attr("alpha"))


@rewrite("expand-mish", "Mish")
def mish(s: Speller) -> Value:
    """Mish(x) → x * Tanh(Softplus(x))"""
    return s("Mul", s.x, s("Tanh", s("Softplus", s.x)))


@rewrite("expand-softplus", "Softplus")
def softplus(s: Speller) -> Value:
    """Softplus(x) → Relu(x) + Log(Exp(-|x|) + 1)"""
    return _softplus(s, s.x)


@rewrite("expand-swish", "Swish")
def swish(s: Speller) -> Value:
    """Swish(x) → x * Sigmoid(α * x)"""
    return s("Mul", s.x, s("Sigmoid", s.scale(s.x, s.attr("alpha"))))


@rewrite("expand-thresholded-relu", "ThresholdedRelu")
def thresholded_relu(s: Speller) -> Value:
    """ThresholdedRelu(x) → Where(x > α, x, 0)"""
    return s("Where", s("Greater", s.x, s.attr("alpha")), s.x, s.constant(0, s.x.dtype))


@rewrite("expand-shrink", "Shrink")
def shrink(s: Speller) -> Value:
    """Shrink(x) → Where(x < -λ, x + bias, Where(x > λ, x - bias, 0))"""
    s.require_floats()
    limit, bias, zero = s.attr("lambd"), s.attr("bias"), s.constant(0, s.x.dtype)
    above = s("Where", s("Greater", s.x, limit), s("Add", s.x, -bias), zero)
    return s("Where", s("Less", s.x, -limit), s("Add", s.x, bias), above)


@rewrite("tanh-as-sigmoid", "Tanh", "spell {ops} with Sigmoid")
def tanh(s: Speller) -> Value:
    """Tanh(x) → 2 * Sigmoid(2 * x) - 1"""
    return s("Add", s("Mul", s("Sigmoid", s("Mul", s.x, 2)), 2), -1)


@rewrite("expand-softmax", "Softmax LogSoftmax")
def softmax(s: Speller) -> Value:
    """Softmax(x) → e * (1 / Sum(e)), where e = Exp(x - Max(x)); LogSoftmax likewise"""
    rank = s.rank(s.x)
    axis = s.attr("axis") % max(rank, 1)
    axes = [axis] if s.opset >= 13 else list(range(axis, rank))
    shifted = s("Sub", s.x, s.over_axes("ReduceMax", s.x, axes))
    powers = s("Exp", shifted)
    total = s.over_axes("ReduceSum", powers, axes)
    if s.op.kind == "LogSoftmax":
        return s("Sub", shifted, s("Log", total))
    return s("Mul", powers, s("Div", s.constant(1, s.x.dtype), total))


@rewrite("approximate-gelu", "Gelu", "approximate {ops} with Sigmoid, Mul and Add", is_exact=False)
def approximate_gelu(s: Speller) -> Value:
    """Gelu(x) → x * Sigmoid(a cubic of x), which is within 0.0005 of it"""
    if s.attr("approximate") == "tanh":
        raise does_not_apply("it is approximated already")
    return _tanh_gelu(s)
