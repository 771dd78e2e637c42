"""Rewrites of the Reduce family and of global pools into one another."""

from __future__ import annotations

import math

import numpy as np

from graphscope.ir.records import Value
from graphscope.passes.respelling.rewrite import rewrite
from graphscope.passes.respelling.speller import Speller, does_not_apply
from graphscope.rewrite.guards import FUSED_FLOATS, require_dtype
from graphscope.rewrite.refusals import declined


def _axes(s: Speller) -> list[int]:
    """The axes that the op reduces, sorted and not negative."""
    rank, axes = s.rank(s.x), s.listed("axes", 1)
    if not rank or (not axes and s.op.attr("noop_with_empty_axes")):
        raise declined("axes", f"{s.op.name} reduces no axis")
    return sorted({axis % rank for axis in axes or range(rank)})


def _reduce(s: Speller, kind: str, x: Value) -> Value:
    """Build another kind of reduction, over the op's own axes."""
    return s.over_axes(kind, x, _axes(s), keepdims=s.attr("keepdims"))


def _without_kept_axes(s: Speller, x: Value) -> Value:
    """Drop the reduced axes of a result that has them, unless the op keeps them."""
    return x if s.attr("keepdims") else s.over_axes("Squeeze", x, _axes(s))


@rewrite(
    "expand-reduce",
    "ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp",
    "spell {ops} with ReduceSum",
)
def expand_reduce(s: Speller) -> Value:
    """ReduceL1, ReduceL2, ReduceSumSquare, ReduceLogSum or ReduceLogSumExp → ReduceSum"""
    kind, x = s.op.kind.removeprefix("Reduce"), s.x
    if kind == "LogSumExp":
        peak = s.over_axes("ReduceMax", x, _axes(s))
        total = _reduce(s, "ReduceSum", s("Exp", s("Sub", x, peak)))
        return s("Add", s("Log", total), _without_kept_axes(s, peak))
    terms = x if kind == "LogSum" else s("Abs", x) if kind == "L1" else s("Mul", x, x)
    total, last = _reduce(s, "ReduceSum", terms), {"L2": "Sqrt", "LogSum": "Log"}.get(kind)
    return s(last, total) if last else total


@rewrite("expand-lp-norm", "LpNormalization", "spell {ops} with ReduceSum and Div")
def lp_norm(s: Speller) -> Value:
    """LpNormalization(x) → x / Max(its norm, the smallest float)"""
    s.require_floats()
    terms = s("Abs", s.x) if s.attr("p") == 1 else s("Mul", s.x, s.x)
    total = s.over_axes("ReduceSum", terms, [s.attr("axis") % s.rank(s.x)])
    norm = total if s.attr("p") == 1 else s("Sqrt", total)
    return s("Div", s.x, s("Max", norm, float(np.finfo(str(s.x.dtype)).tiny)))


@rewrite("reduce-as-pool", "ReduceMean ReduceMax", "spell {ops} with a global pool")
def reduce_as_pool(s: Speller) -> Value:
    """ReduceMean or ReduceMax over an image's rows and columns → a global pool"""
    require_dtype(s.x, FUSED_FLOATS, "a pool")
    if s.rank(s.x) < 3 or _axes(s) != list(range(2, s.rank(s.x))):
        raise does_not_apply("it does not reduce the spatial axes")
    kind = "GlobalAveragePool" if s.op.kind == "ReduceMean" else "GlobalMaxPool"
    return _without_kept_axes(s, s(kind, s.x))


@rewrite("mean-as-sum", "ReduceMean", "spell {ops} with ReduceSum")
def mean_as_sum(s: Speller) -> Value:
    """ReduceMean(x) → ReduceSum(x * (1 / n))"""
    s.require_floats()
    return _reduce(s, "ReduceSum", s.scale(s.x, 1 / math.prod(s.sizes(s.x, _axes(s)))))


@rewrite("sum-as-mean", "ReduceSum", "spell {ops} with ReduceMean")
def sum_as_mean(s: Speller) -> Value:
    """ReduceSum(x) → ReduceMean(x) * n"""
    s.require_floats()
    return s.scale(_reduce(s, "ReduceMean", s.x), math.prod(s.sizes(s.x, _axes(s))))


@rewrite("reduce-as-matmul", "ReduceMean ReduceSum", "spell {ops} with MatMul")
def reduce_as_matmul(s: Speller) -> Value:
    """ReduceSum or ReduceMean over the last axis → MatMul with a constant column"""
    s.require_floats()
    if _axes(s) != [s.rank(s.x) - 1]:
        raise does_not_apply("it does not reduce only the last axis")
    s.require_room(sizes := (*s.sizes(s.x, [-1]), 1))
    column = np.full(sizes, 1 / sizes[0] if s.op.kind == "ReduceMean" else 1)
    return _without_kept_axes(s, s("MatMul", s.x, s.constant(column, s.x.dtype)))


@rewrite("min-as-max", "ReduceMin", "spell {ops} with ReduceMax")
def min_as_max(s: Speller) -> Value:
    """ReduceMin(x) → -ReduceMax(-x)"""
    s.require_floats()
    return s("Mul", _reduce(s, "ReduceMax", s("Mul", s.x, -1)), -1)


@rewrite("global-pool-as-pool", "GlobalAveragePool GlobalMaxPool", "give {ops} a fixed window")
def global_pool_as_pool(s: Speller) -> Value:
    """A global pool → AveragePool or MaxPool with a window of the whole image"""
    require_dtype(s.x, FUSED_FLOATS, "a pool")
    window = s.sizes(s.x, range(2, s.rank(s.x)))
    return s(s.op.kind.removeprefix("Global"), s.x, kernel_shape=window)
