"""Measuring how far legitimate rounding moves a model's outputs.

The model is run a few times with each operand and result of its arithmetic off by a rounding error.
What that does to the outputs grows with depth, and with all else in the model that amplifies.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.types import Array
from graphscope.numerics.op_by_op import OpByOp
from graphscope.numerics.probe import Feeds
from graphscope.numerics.tolerance import Difference, Tolerance, compare
from graphscope.ops.kernels.table import dtype_limits
from graphscope.ops.own import standard_kind

# Relative. Wide types get several roundings, since a kernel adds up many in its own type.
_JITTER = {"bfloat16": 2**-7, "float16": 2**-10, "float32": 2**-20, "float64": 2**-48}
_APPROXIMATION_ERROR = 2e-7  # absolute, of the polynomials that stand in for the bounded functions
_APPROXIMATED = frozenset(
    {"Celu", "Elu", "Erf", "Gelu", "GRU", "LSTM", "Mish", "RNN", "Selu", "Sigmoid", "Softplus"}
    | {"Swish", "Tanh"}
)
# These only move, choose or compare numbers, which any runtime does exactly.
_EXACT = frozenset(
    """Abs ArgMax ArgMin Cast CastLike Ceil Clip Compress Concat ConstantOfShape DepthToSpace
    Dropout Equal Expand Flatten Floor Gather GatherElements GatherND GlobalMaxPool Greater
    GreaterOrEqual Hardmax Identity IsInf IsNaN Less LessOrEqual Max MaxPool Min Neg NonZero OneHot
    Pad Range ReduceMax ReduceMin Relu Reshape Round ScatterElements ScatterND Shape Sign Size
    Slice SpaceToDepth Split Squeeze Tile TopK Transpose Trilu Unique Unsqueeze Where""".split()
)
_QUANTISERS = ("DynamicQuantizeLinear", "FakeQuantize", "QuantizeLinear")
_NEAR_A_TIE = 0.01  # of a quantisation step: so near, an integer kernel may round the other way
# How many times the measured effect is still put down to rounding.
_MAX_FACTOR, _NORM_FACTOR = 4, 3


@dataclass(frozen=True)
class Allowance:
    """How far rounding moved one output, and the errors that are therefore accepted."""

    moved: float = 0  # the largest absolute change that was seen
    max_abs_error: float = 0
    relative_error: float = 0

    def covers(self, difference: Difference) -> bool:
        """Whether rounding can explain this difference."""
        is_small = (difference.max_abs_error or 0) <= self.max_abs_error < np.inf
        return is_small and difference.relative_error <= self.relative_error


class Rounding:
    """The effect of rounding on a model's outputs, for one set of inputs.

    `precision` is that in which the suspect may compute float32 values.
    """

    def __init__(self, ops: OpByOp, feeds: Feeds, precision: str) -> None:
        self._ops, self._feeds, self._precision = ops, feeds, precision

    def allowance(self, name: str, expected: Any) -> Allowance:
        """Measure the effect on the output `name`, whose reference value is `expected`."""

        def effect(runs: Sequence[dict[str, Any]]) -> tuple[float, float]:
            found = [
                compare(name, run.get(name, expected), expected, Tolerance(0, 0)) for run in runs
            ]
            finite = [each for each in found if each and (each.max_abs_error or np.inf) < np.inf]
            largest = max((each.max_abs_error or 0 for each in finite), default=0)
            return largest, max((each.relative_error for each in finite), default=0)

        (largest, norm), (step, step_norm) = effect(self._jittered), effect(self._stepped)
        return Allowance(
            max(largest, step),
            max(_MAX_FACTOR * largest, 1.01 * step),
            max(_NORM_FACTOR * norm, 1.01 * step_norm),
        )

    @cached_property
    def _jittered(self) -> list[dict[str, Any]]:
        """The outputs with random errors. Quantisers' ties go either way, all up, and all down."""
        directions = (0, 1, -1) if _rounding_quantisers(self._ops.graph) else (0, 0)
        return [
            self._run(_Jitter(self._ops, self._precision, seed, direction))
            for seed, direction in enumerate(directions)
        ]

    @cached_property
    def _stepped(self) -> list[dict[str, Any]]:
        """The outputs with the last quantisers' results off by one step, as a kernel's may be."""
        last, random = _last_quantisers(self._ops.graph), np.random.default_rng(0)

        def hook(op: Op, operands: Sequence[Any]) -> Sequence[Any]:
            results = self._ops.compute(op, operands)
            return [_off_by_one(results[0], random, 1)] if op.id in last else results

        return [self._run(hook)] if last else []

    def _run(self, hook: Any) -> dict[str, Any]:
        with suppress(GraphscopeError):  # as when a size that is computed in floats comes out wrong
            return self._ops.run(self._feeds, hook)
        return {}


class _Jitter:
    """A hook that computes each op with rounding errors. Ties go in `direction`, or if 0, any."""

    def __init__(self, ops: OpByOp, precision: str, seed: int, direction: int) -> None:
        self._ops, self._graph, self._direction = ops, ops.graph, direction
        self._floor = 0 if precision == "float32" else _JITTER[precision]
        self._random = np.random.default_rng(seed)
        self._quantisers = {op.id for op in _rounding_quantisers(self._graph)}

    def __call__(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        graph, kind = self._graph, standard_kind(op)
        if kind in _EXACT:
            results = self._ops.compute(op, operands)
            return [self._narrowed(each) for each in results] if self._floor else results
        if _is_weight(graph, op.outputs[0]):
            return self._ops.compute(op, operands)
        given = [
            data if _is_weight(graph, value) else self._jittered(data)
            for value, data in zip(op.inputs, operands, strict=True)
        ]
        if op.id in self._quantisers and kind in _QUANTISERS:
            given[0] = self._shifted(given[0], _NEAR_A_TIE * _quantisation_step(op, operands))
        elif _has_quantised_weights_only(graph, op):  # kernels for those take activations as int8
            step = np.abs(given[0]).max(-1, keepdims=True, initial=0) / 127
            given[0] = (given[0] + step / 2 * self._noise(given[0].shape)).astype(given[0].dtype)
        results = [self._jittered(each) for each in self._ops.compute(op, given)]
        if kind in _APPROXIMATED and getattr(results[0], "dtype", "") == "float32":
            results[0] = np.asarray(
                results[0] + _APPROXIMATION_ERROR * self._noise(results[0].shape)
            )
        elif op.id in self._quantisers and kind not in _QUANTISERS:
            results[0] = _off_by_one(results[0], self._random, _NEAR_A_TIE)
        return results

    def _noise(self, shape: tuple[int, ...]) -> Array:
        """Random numbers between -1 and 1."""
        return np.asarray(2 * self._random.random(shape, np.float32) - 1, np.float32)

    def _jittered(self, data: Any) -> Any:
        """Floats, each off by a rounding error unless it is a round number, such as a size."""
        if not isinstance(data, np.ndarray) or data.dtype.name not in _JITTER:
            return data
        wide = data if data.dtype.itemsize >= 4 else data.astype(np.float32)
        change = wide * (max(_JITTER[data.dtype.name], self._floor) * self._noise(data.shape))
        is_round = (wide * 8 == np.rint(wide * 8)) & (
            np.abs(wide) <= (4096 if wide is data else 16)
        )
        moved = (wide + change).astype(data.dtype)
        return np.where(is_round | ~np.isfinite(moved), data, moved)

    def _narrowed(self, data: Any) -> Any:
        """float32 data as the suspect's narrower type holds it, where that is in its range."""
        if getattr(data, "dtype", "") != "float32":
            return data
        rounded = data.astype(np.float16)
        return np.where(np.isfinite(rounded), rounded, data)

    def _shifted(self, data: Array, amount: Any) -> Array:
        signs = self._direction or np.sign(self._noise(data.shape))
        return np.asarray(data + amount * signs).astype(data.dtype)


def _off_by_one(data: Array, random: np.random.Generator, share: float) -> Array:
    """Move this share of a quantised tensor's elements by one step, within the type's range."""
    if "int" not in data.dtype.name:
        return data
    low, high = dtype_limits(data.dtype)
    wide = data.astype(np.int64)
    steps = np.where(wide == low, 1, np.where(wide == high, -1, random.choice([-1, 1], data.shape)))
    return np.asarray(wide + steps * (random.random(data.shape) < share)).astype(data.dtype)


def _quantisation_step(op: Op, operands: Sequence[Array]) -> float:
    """The finest step of a quantiser, in the units of its input."""
    if op.kind == "QuantizeLinear":
        return float(np.abs(operands[1].astype(float)).min())
    if op.kind == "DynamicQuantizeLinear":
        return float(operands[0].max(initial=0) - operands[0].min(initial=0)) / 255
    return float(np.abs(operands[2] - operands[1]).min()) / max(op.attr("levels", 256) - 1, 1)


def _is_weight(graph: Graph, value: int | None) -> bool:
    """Whether a value is omitted, constant, or a constant that is dequantised."""
    if value is None or graph.constant(value) is not None:
        return True
    producer = graph.origin(value)
    return producer.kind == "DequantizeLinear" and graph.constant(producer.inputs[0]) is not None


def _has_quantised_weights_only(graph: Graph, op: Op) -> bool:
    """Whether the op multiplies float activations by quantised weights."""
    if op.kind == "MatMulNBits":
        return True
    if op.kind not in ("Gemm", "MatMul"):
        return False
    x, w = (graph.origin(graph.value(value)).kind for value in op.inputs[:2])
    return w == "DequantizeLinear" != x and _is_weight(graph, op.inputs[1])


def _rounding_quantisers(graph: Graph) -> list[Op]:
    """The ops that quantise what arithmetic gives, which an integer kernel may round otherwise.

    One that quantises an input, or what was quantised before, has no such excuse.
    """

    def follows_arithmetic(op: Op) -> bool:
        while (op := graph.origin(graph.value(op.inputs[0]))).computes and op.inputs:
            if standard_kind(op) not in _EXACT:
                return op.kind not in ("DequantizeLinear", "FakeQuantize")
        return False

    return [
        op
        for op in graph.ops()
        if op.kind.startswith(("QLinear", "QGemm"))
        or (standard_kind(op) in _QUANTISERS and follows_arithmetic(op))
    ]


def _last_quantisers(graph: Graph) -> set[int]:
    """The ids of the static quantisers with no other between them and the outputs."""
    static = {op.id for op in _rounding_quantisers(graph) if op.kind != "DynamicQuantizeLinear"}
    followed: set[int] = set()
    for op in reversed(graph.ops(ROOT)) if static else ():
        if op.id in static or op.id in followed:
            followed.update(each.id for each in graph.producers(op))
    return {key for key in static - followed if graph.op(key).body == ROOT}
