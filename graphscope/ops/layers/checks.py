"""Checks of a layer's attributes and operands, which raise ValueError."""

from __future__ import annotations

import math

from graphscope.ir.types import Shape, format_shape
from graphscope.ops.layers.base import LayerOp, Operand


def check_choice(layer: LayerOp, name: str, *choices: str) -> None:
    """Check that the attribute `name` is one of `choices`."""
    if (value := getattr(layer, name)) not in choices:
        listed = _join_with_or([choice or "empty" for choice in choices])
        raise ValueError(f"{name} must be {listed}, not {value!r}")


def check_positive(layer: LayerOp, *names: str) -> None:
    """Check that each named attribute is a finite number above zero, or a list of such."""
    for name in names:
        value = getattr(layer, name)
        for item in value if isinstance(value, tuple) else (value,):
            if not 0 < item < math.inf:
                raise ValueError(f"{name} must be above 0, not {item:g}")


def check_rank(operand: Operand, name: str, *ranks: int) -> Shape:
    """Return the operand's shape, checking that it has one of `ranks`.

    An unknown shape is given the first of them.
    """
    shape = operand.shape
    if shape is None:
        return (None,) * ranks[0]
    if len(shape) not in ranks:
        wanted, given = _join_with_or([str(rank) for rank in sorted(ranks)]), format_shape(shape)
        raise ValueError(f"{name} must have rank {wanted}, not {len(shape)} ({given})")
    return shape


def _join_with_or(words: list[str]) -> str:
    """List words as `a, b or c`."""
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
