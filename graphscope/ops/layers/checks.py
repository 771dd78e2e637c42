"""What layers ask of their attributes and operands. A size that is not an int always passes."""

from __future__ import annotations

import math

from graphscope.ir.types import Dim, Shape, format_shape
from graphscope.ops.layers.base import Layer, Operand


def one_of(layer: Layer, name: str, *choices: str) -> None:
    if (value := getattr(layer, name)) not in choices:
        listed = _either([choice or "empty" for choice in choices])
        raise ValueError(f"{name} must be {listed}, not {value!r}")


def positive(layer: Layer, *names: str) -> None:
    """Each is a number above zero, or a list of such."""
    for name in names:
        value = getattr(layer, name)
        for item in value if isinstance(value, tuple) else (value,):
            if not 0 < item < math.inf:
                raise ValueError(f"{name} must be above 0, not {item:g}")


def dims(operand: Operand, name: str, *ranks: int) -> Shape:
    """Its shape, which must have one of the ranks. An unknown one is given the first."""
    shape = operand.shape
    if shape is None:
        return (None,) * ranks[0]
    if len(shape) not in ranks:
        wanted = _either([str(rank) for rank in sorted(ranks)])
        raise ValueError(
            f"{name} must have rank {wanted}, not {len(shape)} ({format_shape(shape)})"
        )
    return shape


def differ(a: Dim, b: Dim) -> bool:
    return isinstance(a, int) and isinstance(b, int) and a != b


def same(what: str, **sizes: Dim) -> Dim:
    """The size that these operands share: a number if any has one, or else a symbol."""
    known = [(name, size) for name, size in sizes.items() if isinstance(size, int)]
    for name, size in known[1:]:
        if size != known[0][1]:
            raise ValueError(f"{what} is {known[0][1]} in {known[0][0]} but {size} in {name}")
    return known[0][1] if known else next(filter(None, sizes.values()), None)


def product(*sizes: Dim) -> Dim:
    """A symbol survives only among ones."""
    numbers = [size for size in sizes if isinstance(size, int)]
    if len(numbers) == len(sizes):
        return math.prod(numbers)
    others = [size for size in sizes if size != 1]
    return others[0] if len(others) == 1 else None


def quotient(size: Dim, by: Dim, what: str, per: str) -> int | None:
    if not isinstance(size, int) or not isinstance(by, int) or size == by == 0:
        return None
    if by == 0 or size % by:
        raise ValueError(f"{what} is {size}, which is not a multiple of {by} ({per})")
    return size // by


def _either(words: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
