"""Questions about shapes that make a layer opaque if they have no answer, and guesses at axes."""

from __future__ import annotations

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Opaque
from graphscope.ir.records import Value
from graphscope.ir.types import Shape, static_shape


def rank(x: Value) -> int:
    if x.shape is None:
        raise Opaque("the rank of an input is not known")
    return len(x.shape)


def axis_in(x: Value, axis: int) -> int:
    rank(x)
    return lower.axis_of(x, axis)


def sizes(shape: Shape | None) -> tuple[int, ...]:
    if (known := static_shape(shape)) is None:
        raise Opaque("it needs sizes that are not known before the model runs")
    return known


def spare_axes(longer: Shape | None, shorter: Shape | None) -> list[int]:
    """A guess at the axes that one shape has and the other lacks."""
    left, spare = list(shorter or ()), []
    for n, dim in enumerate(longer or ()):
        must_stay = len(longer or ()) - n <= len(left)
        if left and (must_stay or dim == left[0] or (dim != 1 and None in (dim, left[0]))):
            del left[0]
        else:
            spare.append(n)
    return spare


def changed_axes(before: Shape | None, after: Shape) -> list[int]:
    return [n for n, (a, b) in enumerate(zip(before or (), after, strict=False)) if a != b]
