"""Arithmetic on dimensions that may be symbolic or unknown. A mismatch raises ValueError."""

from __future__ import annotations

import math

from graphscope.ir.types import Dim


def differ(a: Dim, b: Dim) -> bool:
    """Whether two dimensions are both known, and unequal."""
    return isinstance(a, int) and isinstance(b, int) and a != b


def common_dim(what: str, **sizes: Dim) -> Dim:
    """Check that the named operands agree on a dimension, and return it.

    It is a number if any of them has one, or else a symbol.
    """
    known = [(name, size) for name, size in sizes.items() if isinstance(size, int)]
    for name, size in known[1:]:
        if size != known[0][1]:
            raise ValueError(f"{what} is {known[0][1]} in {known[0][0]} but {size} in {name}")
    return known[0][1] if known else next(filter(None, sizes.values()), None)


def product(*sizes: Dim) -> Dim:
    """The product of dimensions, or None if unknown. A symbol survives only among ones."""
    numbers = [size for size in sizes if isinstance(size, int)]
    if len(numbers) == len(sizes):
        return math.prod(numbers)
    others = [size for size in sizes if size != 1]
    return others[0] if len(others) == 1 else None


def quotient(size: Dim, by: Dim, what: str, per: str) -> int | None:
    """Divide one dimension by another, checking that it is exact; None if either is unknown.

    `what` and `per` name the two in the error.
    """
    if not isinstance(size, int) or not isinstance(by, int) or size == by == 0:
        return None
    if by == 0 or size % by:
        raise ValueError(f"{what} is {size}, which is not a multiple of {by} ({per})")
    return size // by
