"""Shape queries that keep a layer opaque when they have no answer, and guesses at axes."""

from __future__ import annotations

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Opaque
from graphscope.ir.records import Value
from graphscope.ir.types import Shape, static_shape


def rank(x: Value) -> int:
    """Return the rank of `x`, or raise Opaque if it is unknown."""
    if x.shape is None:
        raise Opaque("the rank of an input is not known")
    return len(x.shape)


def known_axis(x: Value, axis: int) -> int:
    """Return `axis` counted from the front of `x`, or raise Opaque if its rank is unknown."""
    rank(x)
    return lower.positive_axis(x, axis)


def known_dims(shape: Shape | None) -> tuple[int, ...]:
    """Return a shape's dimensions, or raise Opaque if any is dynamic."""
    if (known := static_shape(shape)) is None:
        raise Opaque("it needs sizes that are not known before the model runs")
    return known


def new_axes(longer: Shape | None, shorter: Shape | None) -> list[int]:
    """Guess which axes of the shape `longer` are missing from `shorter`."""
    left, spare = list(shorter or ()), []
    for n, dim in enumerate(longer or ()):
        must_stay = len(longer or ()) - n <= len(left)
        if left and (must_stay or dim == left[0] or (dim != 1 and None in (dim, left[0]))):
            del left[0]
        else:
            spare.append(n)
    return spare


def changed_axes(before: Shape | None, after: Shape) -> list[int]:
    """Return the axes along which two shapes differ."""
    return [n for n, (a, b) in enumerate(zip(before or (), after, strict=False)) if a != b]
