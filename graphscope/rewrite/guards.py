"""Preconditions that rules share. One that fails raises Declined, which refuses the rewrite."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from itertools import zip_longest

import numpy as np

from graphscope.ir.records import OUTPUT, Op, Value
from graphscope.ir.types import Array, Shape, format_shape, numpy_dtype
from graphscope.ops.folding.budget import charge_budget
from graphscope.ops.operands import attr_or_operand
from graphscope.rewrite.matcher import Match
from graphscope.rewrite.refusals import Declined, declined

FLOATS = ("float16", "float32", "float64")
# Fused activations and norms compute in float32, and few runtimes have them in other types.
FUSED_FLOATS = ("float16", "float32")
# Exporters print constants to six digits, as in 0.166667.
_TOLERANCE = {"float16": 1e-3, "float32": 5e-6}


def require_sole_reader(m: Match, name: str) -> None:
    """Decline unless only matched ops read the named op, so that the rewrite can remove it."""
    op, matched = m.op(name), {each.id for each in m.matched_ops}
    if others := [reader for reader in m.graph.consumers(op) if reader.id not in matched]:
        role = "a graph output" if others[0].is_a(OUTPUT) else f"read by {others[0].name}"
        text = f"the result of {op.name} is also {role}, so the {op.kind} would have to run twice"
        raise declined("shared-result", text, readers=[reader.id for reader in others])


def require_dtype(value: Value, dtypes: Collection[str], fused: str) -> str:
    """Return a value's dtype, or decline if the op named `fused` is not made in that dtype."""
    if value.dtype is None or value.dtype not in dtypes:
        found = value.dtype or "of unknown type"
        text = f"{value.name} is {found}, and {fused} is made only in {', '.join(dtypes)}"
        raise declined("dtype", text)
    return value.dtype


def known_shape(value: Value, *, quiet: bool = False) -> Shape:
    """Return a value's shape, or decline if its rank is unknown."""
    if value.shape is None:
        raise declined("unknown-shape", f"the rank of {value.name} is unknown", quiet=quiet)
    return value.shape


def broadcasts_to(shape: Shape, into: Shape | None) -> bool:
    """Whether broadcasting `shape` with `into` is certain to give `into`.

    A dynamic dimension never counts as equal, since it may turn out to be 1.
    """
    pairs = zip(shape[::-1], (into or ())[::-1], strict=False)
    sizes_fit = all(dim == 1 or (isinstance(dim, int) and dim == other) for dim, other in pairs)
    return len(shape) <= len(into or ()) and sizes_fit


def require_no_growth(operand: Value, like: Value) -> None:
    """Decline if broadcasting with `operand` might enlarge the shape of `like`."""
    if not broadcasts_to(known_shape(operand), like.shape):
        sizes = format_shape(like.shape) or "of unknown rank"
        text = f"{operand.name} ({format_shape(operand.shape)}) may broadcast {like.name} ({sizes})"
        raise declined("broadcasts", text)


def scalar_value(m: Match, name: str, like: Value) -> float:
    """Return the one number that fills a matched constant.

    Declines if the constant holds different numbers, or might enlarge `like` by broadcasting.
    """
    array = m.array(name)
    if not array.size or (array != array.flat[0]).any():
        raise declined("not-scalar", f"{m[name].name} does not hold one number")
    require_no_growth(m[name], like)
    number: float = array.flat[0].item()
    return number


def require_constants(m: Match, like: Value, **wanted: float) -> None:
    """Decline unless each named constant that the match has is the wanted scalar."""
    for name, number in wanted.items():
        if name in m:
            require_close(m[name].name, scalar_value(m, name, like), number, like.dtype)


def require_close(what: str, found: float, wanted: float, dtype: str | None) -> None:
    """Decline unless `found` equals `wanted` within the dtype's tolerance.

    Whole numbers and halves must be exact.
    """
    tolerance = 0 if wanted * 2 == int(wanted * 2) else _TOLERANCE.get(dtype or "", 0)
    if not abs(found - wanted) <= tolerance * abs(wanted):
        raise declined("wrong-constant", f"{what} is {found:.7g}, not {wanted:.7g}")


def require_budget(m: Match, dtype: str, *shapes: Sequence[int], reads: Sequence[str] = ()) -> None:
    """Charge a new constant to the folding budget, and decline if it is over.

    The constant has the shape that `shapes` broadcast to, and is made from the constants named in
    `reads`. Call this before making it: a few bytes of a model can declare any size.
    """
    axes = zip_longest(*map(reversed, shapes), fillvalue=1)
    size = math.prod(map(max, axes)) * numpy_dtype(dtype).itemsize
    # At half price, so that the weights which folding has made can still be rewritten.
    if refusal := charge_budget(
        m.graph, size // 2, [m.tensor(name) for name in reads if name in m]
    ):
        raise Declined(refusal)


def cast_weights(array: Array, dtype: str, within: tuple[int, ...] | None = None) -> Array:
    """Cast weights computed in a wider type to `dtype`, or decline if they over- or underflow.

    Rounding is judged against the largest weight along the axes `within` one output channel.
    """
    with np.errstate(all="ignore"):
        result = np.asarray(array).astype(numpy_dtype(dtype))
    if not np.isfinite(result).all():
        raise declined("not-finite", f"the folded weights would not be finite in {dtype}")
    if result.itemsize < 4 and result.size:
        error = np.abs(result.astype(np.float64) - array).max(within)
        if (error > 0.005 * np.abs(array).max(within)).any():
            raise declined("underflow", f"the folded weights would be too small for {dtype}")
    return result


def reduced_axes(m: Match, op: Op) -> list[int]:
    """Return a reduction's axes, sorted and non-negative, or decline unless it keeps them."""
    rank = len(known_shape(m.graph.value(op.inputs[0])))
    if not op.attr("keepdims", 1):
        raise declined("keepdims", f"{op.name} drops the axes that it reduces")
    axes = attr_or_operand(m.graph, op, "axes", 1)
    if not rank or (not axes and op.attr("noop_with_empty_axes")):
        raise declined("axes", f"{op.name} reduces no axis")
    return sorted({axis % rank for axis in axes or range(rank)})
