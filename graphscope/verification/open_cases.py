"""The results that ONNX's specification leaves open, on which right runtimes may differ."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphscope.ir.records import Op
from graphscope.ir.types import Array
from graphscope.numerics.op_by_op import OpHook
from graphscope.numerics.tolerance import is_float
from graphscope.ops.folding.disagreements import is_backward_slice_to_max
from graphscope.ops.kernels.table import dtype_from_code, dtype_limits

_ORDERING = frozenset(
    {"ArgMax", "ArgMin", "Clip", "GlobalMaxPool", "Hardmax", "Max", "MaxPool", "Min"}
    | {"ReduceMax", "ReduceMin", "Relu", "Sign", "TopK"}
)
_INTEGER_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "MatMul": np.matmul,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Pow": np.power,
    "Sub": np.subtract,
}
_POOLS = ("AveragePool", "LpPool", "MaxPool")


class OpenCase(NamedTuple):
    """What is left open about one call of an op."""

    text: str
    # Other results that a runtime might give, from a kernel and a choice of 1 or -1.
    other_results: Callable[[OpHook, int], Sequence[Any]] | None = None


def find_open_case(op: Op, operands: Sequence[Any]) -> OpenCase | None:
    """Say what the specification leaves open about the op on these operands, if anything."""
    kind, x = op.qualified_kind, operands[0] if operands else None
    if not isinstance(x, np.ndarray):
        return None
    if kind == "TopK" and not op.attr("sorted", 1):

        def rotated(kernel: OpHook, shift: int) -> list[Array | None]:
            axis = op.attr("axis", -1)
            return [y if y is None else np.roll(y, shift, axis) for y in kernel(op, operands)]

        return OpenCase("the order of an unsorted TopK", rotated)
    if kind in _ORDERING and any(map(_has_nan, operands)):

        def ordered(kernel: OpHook, sign: int) -> Sequence[Any]:
            return kernel(op, [_replace_nan(each, sign * np.inf) for each in operands])

        return OpenCase(f"what {op.kind} makes of NaN", ordered)
    if kind == "MaxPool" and is_float(x) and (x == -np.inf).any():

        def bounded(kernel: OpHook, sign: int) -> Sequence[Any]:
            pooled, *indices = kernel(op, operands)
            return [
                np.where(pooled <= dtype_limits(x.dtype)[0], sign, pooled).astype(x.dtype),
                *indices,
            ]

        return OpenCase("whether a MaxPool of -inf alone is -inf or the lowest number", bounded)
    if kind in _INTEGER_ARITHMETIC and x.dtype.kind in "iu" and x.dtype.itemsize < 8:
        exact = _INTEGER_ARITHMETIC[kind](*(each.astype(np.float64) for each in operands))
        return _out_of_range(np.asarray(exact), x.dtype, "integer overflow")
    if kind == "Cast" and is_float(x) and "int" in (dtype := dtype_from_code(op.attrs["to"])).name:
        return _out_of_range(x, dtype, f"a Cast of numbers that do not fit {dtype.name}")
    if kind in ("QuantizeLinear", "DynamicQuantizeLinear") and _has_nan(x):
        return OpenCase("how NaN is quantised")
    return _open_without_alternative(op, operands)


def _out_of_range(x: Array, dtype: np.dtype[Any], text: str) -> OpenCase | None:
    """The open case of a result whose integer type cannot hold some of its exact values, `x`."""
    low, high = dtype_limits(dtype)
    whole = np.trunc(x.astype(np.float64))
    fits = (whole >= low) & (whole <= high)
    if fits.all():
        return None

    def saturated(_: OpHook, sign: int) -> list[Array]:
        results = np.where(fits, whole, 0).astype(dtype)
        results[~fits] = high if sign > 0 else low
        return [results]

    return OpenCase(text, saturated)


def _open_without_alternative(op: Op, operands: Sequence[Any]) -> OpenCase | None:
    """The open cases in which ONNX Runtime and numpy differ, and neither is to be blamed."""
    kind, x = op.qualified_kind, operands[0]
    data = {n: each for n, each in enumerate(operands) if isinstance(each, np.ndarray)}
    if kind == "Slice" and is_backward_slice_to_max(data):
        return OpenCase("a backward Slice that ends at the largest integer")
    if kind == "Dropout" and any(value is not None for value in op.outputs[1:]):
        return OpenCase("the mask of a Dropout outside training")
    if kind == "NonZero" and not x.ndim:
        return OpenCase("NonZero of a scalar")
    if kind in ("Div", "Mod") and not is_float(x) and not np.all(operands[1]):
        return OpenCase("the division of integers by 0")
    if kind in ("Cast", "CastLike"):
        target = dtype_from_code(op.attrs["to"]) if kind == "Cast" else operands[1].dtype
        if "O" in (x.dtype.kind, target.kind) or (
            is_float(x) and target.name.endswith(("t2", "t4"))
        ):
            return OpenCase("a Cast of text, or to under a byte")
    if kind in _POOLS and str(op.attr("auto_pad")).startswith("SAME"):
        window = zip(op.attr("strides") or (), op.attr("kernel_shape"), strict=False)
        if any(stride > size for stride, size in window):
            return OpenCase("SAME padding with a stride over the window")
    if kind.startswith("Scatter") and op.attr("reduction", "none") == "none":
        places = (
            operands[1].reshape(-1, operands[1].shape[-1]) if kind == "ScatterND" else operands[1]
        )
        if _has_repeats(places, None if kind == "ScatterND" else op.attr("axis", 0)):
            return OpenCase("which of two updates to one place wins")
    return None


def _has_repeats(indices: Array, axis: int | None) -> bool:
    """Whether two rows of `indices` are equal; or, with an axis, two numbers along it."""
    if axis is None:
        return len(np.unique(indices, axis=0)) < len(indices)
    return bool((np.diff(np.sort(indices, axis), axis=axis) == 0).any())


def _has_nan(data: Any) -> bool:
    return isinstance(data, np.ndarray) and is_float(data) and bool((data != data).any())


def _replace_nan(data: Any, number: float) -> Any:
    return np.where(data != data, number, data).astype(data.dtype) if _has_nan(data) else data
