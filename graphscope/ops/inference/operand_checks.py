"""Checks for operand shapes that onnx's inference accepts, and that no runtime does."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations

from graphscope.ir.records import Op
from graphscope.ir.types import Shape, Type, shapes_agree, static_shape
from graphscope.ops.inference.symbols import infer_reshape


def check_operands(op: Op, operands: Sequence[Type], results: Sequence[Type]) -> None:
    """Raise ValueError if the op has operands that onnx accepts and no runtime does."""
    if check := _CHECKS.get(op.qualified_kind):
        check(op, [type_.shape for type_ in operands], results[0].shape)


def _check_conv(op: Op, operands: Sequence[Shape | None], result: Shape | None) -> None:
    """Check that a convolution's channels, groups, weights and bias agree."""
    x, w, bias = (*operands, None)[:3]
    groups, transposed = op.attr("group", 1), op.kind == "ConvTranspose"
    have, each, filters = (_static_dim(x, 1), _static_dim(w, 1), _static_dim(w, 0))
    if groups < 1 or (filters or 0) % groups:
        raise ValueError(f"its weights do not make {groups} groups")
    wanted = filters if transposed else each and each * groups
    if None not in (have, wanted) and have != wanted:
        raise ValueError(f"its weights take {wanted} channels, not {have}")
    if not shapes_agree(bias, (each and each * groups if transposed else filters,)):
        raise ValueError("its bias does not have one value for each channel")


def _check_gemm(op: Op, operands: Sequence[Shape | None], result: Shape | None) -> None:
    """Check that a Gemm's bias broadcasts to its result."""
    bias = (*operands, None)[2] or ()
    sizes = tuple(None if dim == 1 else dim for dim in (1,) * (2 - len(bias)) + bias)
    if not shapes_agree(sizes, result):
        raise ValueError("its bias does not broadcast to its result")


def _check_clip(op: Op, operands: Sequence[Shape | None], result: Shape | None) -> None:
    """Check that each bound of a Clip has one element."""
    if not all(shapes_agree(bound, (1,) * len(bound or ())) for bound in operands[1:]):
        raise ValueError("a bound is not one number")


def _check_reshape(op: Op, operands: Sequence[Shape | None], result: Shape | None) -> None:
    """Check that a static Reshape keeps the number of elements."""
    if static_shape(operands[0]) is not None and (sizes := static_shape(result)) is not None:
        infer_reshape(operands[0], sizes, allow_zero=True)


def _check_slice(op: Op, operands: Sequence[Shape | None], result: Shape | None) -> None:
    """Check that a Slice's lists have one length, and that its axes fit the rank."""
    if not all(shapes_agree(a, b) and len(a or ()) < 2 for a, b in permutations(operands[1:], 2)):
        raise ValueError("its starts, ends, axes and steps are not lists of one length")
    x = operands[0]
    if x is not None and not all(-len(x) <= axis < len(x) for axis in op.attr("axes", ())):
        raise ValueError(f"its axes do not fit rank {len(x)}")


def _check_split(op: Op, operands: Sequence[Shape | None], result: Shape | None) -> None:
    """Check that a Split's `num_outputs` is its number of outputs."""
    if (count := op.attr("num_outputs", len(op.outputs))) != len(op.outputs):
        raise ValueError(f"num_outputs is {count}, not {len(op.outputs)}")


def _check_transpose(op: Op, operands: Sequence[Shape | None], result: Shape | None) -> None:
    """Check that a Transpose's `perm` is as long as the rank."""
    if operands[0] is not None and len(op.attr("perm", operands[0])) != len(operands[0]):
        raise ValueError(f"perm does not have {len(operands[0])} axes")


def _static_dim(shape: Shape | None, axis: int) -> int | None:
    """The size of an axis if it is a known number, or else None."""
    size = shape[axis] if shape and axis < len(shape) else None
    return size if isinstance(size, int) else None


_CHECKS = {
    "Clip": _check_clip,
    "Conv": _check_conv,
    "ConvTranspose": _check_conv,
    "Gemm": _check_gemm,
    "Reshape": _check_reshape,
    "Slice": _check_slice,
    "Split": _check_split,
    "Transpose": _check_transpose,
}
