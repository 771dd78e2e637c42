"""Checking ONNX Runtime's kernels against numpy's, op by op and on the same operands."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphscope.base.errors import GraphscopeError, WeightsError, brief_error
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.types import Array, Type, dtype_name
from graphscope.numerics.op_by_op import OpByOp
from graphscope.numerics.probe import Feeds
from graphscope.numerics.tolerance import DEFAULT_RTOL, Difference, Tolerance, compare, is_float
from graphscope.ops.folding.work import estimate_work
from graphscope.ops.inference.single_op import InferenceError, infer_op
from graphscope.ops.kernels import KERNELS
from graphscope.ops.runtime.interpret import call_kernel
from graphscope.ops.schema import is_random
from graphscope.verification.open_cases import find_open_case

# Work is counted in what takes about a nanosecond, so that a verdict does not depend on the clock.
_BUDGET = 3e8  # for all sets of inputs; the first op of each sort is checked even beyond it
_MOST_FOR_ONE_OP, _MOST_FOR_A_BLAMED_OP = 3e8, 1e11
_WORK_PER_CALL, _WORK_PER_ELEMENT = 2e5, 25
_NEAR_ZERO = 1e-6  # absolute errors this small are those of approximated functions
_MOST_FOR_A_THIRD_OPINION = 20_000  # elements; onnx's kernels are often loops in Python


@dataclass(frozen=True)
class Dispute:
    """An op on which ONNX Runtime's kernel differs from numpy's, or fails."""

    op: Op
    difference: Difference
    sides_with_numpy: str = ""  # a third implementation


class SecondOpinion:
    """Runs a model's ops on both hosts, as far as a budget goes, and keeps the tally."""

    def __init__(self) -> None:
        self.checked: set[str] = set()  # names of ops
        self.upheld: list[Dispute] = []  # for which the reference was corrected
        self.outvoted: list[Dispute] = []
        self._left = _BUDGET
        self._sorts: set[Hashable] = set()

    @property
    def has_budget(self) -> bool:
        """Whether another set of inputs can be afforded."""
        return self._left > 0

    def find_disputes(
        self, ops: OpByOp, feeds: Feeds, blamed: Collection[str] = (), *, failing: bool = False
    ) -> list[Dispute]:
        """Run the model, and return the ops on which the hosts disagree.

        The ops named in `blamed` are checked whatever the budget. If the model is `failing` on ONNX
        Runtime, an op that only numpy can run is a dispute too.
        """
        disputes: dict[int, Dispute] = {}
        self._sorts.clear()

        def check(op: Op, operands: Sequence[Any]) -> Sequence[Any]:
            if ops.avoids_runtime(op):
                return ops.on_numpy(op, operands)
            try:
                results = ops.on_runtime(op, operands)
            except WeightsError:
                raise
            except GraphscopeError as error:
                results = ops.on_numpy(op, operands)
                if failing and _is_valid_call(ops.graph, op, operands, results):
                    text = brief_error(error).removeprefix("onnxruntime failed: ")
                    disputes[op.id] = Dispute(op, Difference("error", text))
                return results
            if op.id not in disputes and self._affords(op, operands, results, op.name in blamed):
                with suppress(GraphscopeError):  # numpy has no kernel for it
                    if dispute := _find_dispute(ops, op, operands, results):
                        disputes[op.id] = dispute
                    self.checked.add(op.name)
            return results

        with suppress(GraphscopeError):  # the ops up to there have been checked
            ops.run(feeds, check)
        return list(disputes.values())

    def _affords(
        self, op: Op, operands: Sequence[Any], results: Sequence[Any], is_blamed: bool
    ) -> bool:
        """Decide whether to run the op on numpy too, and charge the budget."""
        work = _numpy_work(op, operands, results)
        types = tuple((x.dtype, x.ndim) for x in operands if isinstance(x, np.ndarray))
        sort = op.qualified_kind, repr(dict(op.attrs)), types
        limit = _MOST_FOR_ONE_OP if sort not in self._sorts else self._left
        is_wanted = work <= (_MOST_FOR_A_BLAMED_OP if is_blamed else limit)
        if is_wanted:
            self._sorts.add(sort)
            self._left -= work
        return is_wanted


def _numpy_work(op: Op, operands: Sequence[Any], results: Sequence[Any]) -> float:
    """Estimate the work of computing the op on numpy, and of comparing its results."""
    data = {n: x for n, x in enumerate(operands) if isinstance(x, np.ndarray)}
    arrays = [y for y in results if isinstance(y, np.ndarray)]
    sizes = sum(y.size for y in arrays)
    work: float = estimate_work(op, data, [Type(dtype_name(y), y.shape) for y in arrays])
    if op.kind in ("GRU", "LSTM", "RNN"):
        work = data[0].size * data[1].shape[1] + _WORK_PER_CALL * len(data[0])
    elif op.kind in KERNELS and ("Conv" in op.kind or "Integer" in op.kind):  # they use BLAS
        work /= 16
    return _WORK_PER_CALL + work + _WORK_PER_ELEMENT * sizes


def _find_dispute(
    ops: OpByOp, op: Op, operands: Sequence[Any], results: Sequence[Any]
) -> Dispute | None:
    """Compare ONNX Runtime's results of one op with numpy's. Raise if numpy cannot compute it."""
    if is_random(ops.graph, op):
        return None
    expected = ops.on_numpy(op, operands)
    difference = _compare_results(op, results, expected)
    if difference is None or find_open_case(op, operands):
        return None
    with suppress(GraphscopeError):  # it may be numpy's float32 that is too coarse
        if _compare_results(op, results, _in_float64(ops, op, operands, expected)) is None:
            return None
    if op.kind not in KERNELS or (third := _third_opinion(ops.graph, op, operands)) is None:
        return Dispute(op, difference)
    if _compare_results(op, results, third) is None:  # two against ours
        raise GraphscopeError(f"{op.name} cannot be judged.")
    agrees = _compare_results(op, third, expected) is None
    return Dispute(op, difference, "onnx's reference" if agrees else "")


def _compare_results(op: Op, actual: Sequence[Any], expected: Sequence[Any]) -> Difference | None:
    """How two hosts' results of one op differ, beyond what their rounding explains."""
    for value, got, wanted in zip(op.outputs, actual, expected, strict=False):
        if value is None or _are_identical(got, wanted):
            continue
        rtol = DEFAULT_RTOL.get(getattr(getattr(wanted, "dtype", None), "name", ""), 1e-4)
        found = compare("its result", got, wanted, Tolerance(rtol))
        slack = 1 if op.kind.startswith("QLinear") or "Quantize" in op.kind else _NEAR_ZERO
        if found and (found.max_abs_error is None or found.max_abs_error > slack):
            return found
    return None


def _are_identical(a: Any, b: Any) -> bool:
    both = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return both and a.dtype == b.dtype and np.array_equal(a, b)


def _in_float64(ops: OpByOp, op: Op, operands: Sequence[Any], like: Sequence[Any]) -> list[Any]:
    """Compute an op on numpy with float64 operands, and round its results to those of `like`."""
    wide = [
        x.astype(np.float64) if isinstance(x, np.ndarray) and is_float(x) else x for x in operands
    ]
    return [
        y.astype(model.dtype) if isinstance(y, np.ndarray) and isinstance(model, np.ndarray) else y
        for y, model in zip(ops.on_numpy(op, wide), like, strict=True)
    ]


def _third_opinion(graph: Graph, op: Op, operands: Sequence[Any]) -> list[Any] | None:
    """The results of onnx's reference kernel, if it has one that runs, and the op is small."""
    from graphscope.ops.runtime.reference_kernels import reference_kernel

    if sum(np.size(x) for x in operands if isinstance(x, np.ndarray)) > _MOST_FOR_A_THIRD_OPINION:
        return None
    with suppress(GraphscopeError):
        if kernel := reference_kernel(graph, op):
            return call_kernel(op, kernel, operands)
    return None


def _is_valid_call(graph: Graph, op: Op, operands: Sequence[Any], results: Sequence[Any]) -> bool:
    """Whether ONNX's own inference accepts these operands, and gives the shapes of these results.

    numpy computes something from much that is invalid, which ONNX Runtime is right to refuse.
    """
    data: dict[int, Array] = {n: x for n, x in enumerate(operands) if isinstance(x, np.ndarray)}
    types = [
        Type(dtype_name(data[n]), data[n].shape) if n in data else Type()
        for n in range(len(op.operands))
    ]
    try:
        inferred = infer_op(graph, op, types, {n: x for n, x in data.items() if x.size <= 64})
    except InferenceError:
        return False
    shapes = [getattr(y, "shape", None) for y in results]
    return inferred is not None and all(
        value is None or (type_.shape == shape and 0 not in (shape or ()))
        for value, type_, shape in zip(op.outputs, inferred, shapes, strict=False)
    )
