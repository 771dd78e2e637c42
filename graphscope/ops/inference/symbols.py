"""Symbolic sizes that can be trusted.

A model's own names for dimensions prove nothing: exporters reuse one for unrelated sizes, and no
runtime checks. So each unknown size gets a symbol of ours, `#serial:label`, and two sizes are
equal only if they have the same symbol. The label is the model's name, and is just for show.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence

from graphscope.ir.types import DerivedDim, Dim, Shape, Type, is_tensor, rank_only

BROADCASTING = frozenset(
    {"Add", "And", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max"}
    | {"Mean", "Min", "Mod", "Mul", "Or", "Pow", "Sub", "Sum", "Where", "Xor"}
)


def is_symbol(dim: Dim) -> bool:
    """Whether a dimension is one of our symbols, and not a number, a model's name or None."""
    return isinstance(dim, str) and dim.startswith("#")


def with_labels(type_: Type) -> Type:
    """The type with each symbol replaced by its label, as the graph stores it."""
    return type_ if type_.shape is None else Type(type_.dtype, tuple(map(label_of, type_.shape)))


def label_of(dim: Dim) -> Dim:
    """A symbol's label, or None if it has none. Any other dimension is returned as it is."""
    return (str(dim).partition(":")[2] or None) if is_symbol(dim) else dim


class DimSymbols:
    """Creates the symbols for dynamic dimensions, and broadcasts shapes that hold them."""

    def __init__(self) -> None:
        self._serials = itertools.count()
        self._parts: dict[str, frozenset[str]] = {}
        self._unions: dict[frozenset[str], str] = {}

    def from_declared(self, type_: Type) -> Type:
        """A type from the graph, with a new symbol for each dynamic dimension."""
        if type_.shape is None:
            return type_
        if not is_tensor(type_.dtype):  # nothing checks that a sequence's tensors are as declared
            return rank_only(type_)
        dims = (dim if isinstance(dim, int) else self._fresh(dim) for dim in type_.shape)
        return Type(type_.dtype, tuple(dims))

    def fill_unknown_dims(self, type_: Type) -> Type:
        """An inferred type, with a new symbol for each dimension that is still unknown."""
        if type_.shape is None or not is_tensor(type_.dtype):
            return type_
        dims = (d if isinstance(d, int) or is_symbol(d) else self._fresh(d) for d in type_.shape)
        return Type(type_.dtype, tuple(dims))

    def broadcast(self, shapes: Sequence[Shape]) -> Shape:
        """The shape that these shapes broadcast to."""
        if len(set(shapes)) == 1 and all(isinstance(dim, int) for dim in shapes[0]):
            return shapes[0]
        columns = itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
        return tuple(map(self._broadcast_dims, columns))[::-1]

    def _broadcast_dims(self, dims: Sequence[Dim]) -> Dim:
        """The dimension that `dims` broadcast to.

        Either of two symbols may be 1, so they make a third, the same wherever they meet.
        """
        sizes = [dim for dim in dims if dim != 1]
        symbols = [str(dim) for dim in sizes if is_symbol(dim)]
        if not sizes or len(symbols) < len(sizes):
            return next((dim for dim in sizes if isinstance(dim, int)), None if sizes else 1)
        parts = frozenset().union(*(self._parts.get(symbol, {symbol}) for symbol in symbols))
        if len(parts) == 1:
            return symbols[0]
        if parts not in self._unions:
            labels = set(map(label_of, parts))
            union = self._unions[parts] = self._fresh(labels.pop() if len(labels) == 1 else None)
            if len(parts) <= 8:  # or a deep model's sets would grow without end
                self._parts[union] = parts
        return self._unions[parts]

    def _fresh(self, label: Dim) -> str:
        """Create a symbol that equals no other."""
        return f"#{next(self._serials)}:{'' if isinstance(label, DerivedDim) else label or ''}"


def infer_reshape(source: Shape | None, target: Sequence[Dim], allow_zero: bool) -> Shape:
    """The result shape of a Reshape, with 0 and -1 in `target` resolved where they can be.

    Raises ValueError if the sizes cannot fit.
    """
    dims = list(target)
    for n, dim in enumerate(dims):
        if dim == 0 and not allow_zero:
            dims[n] = source[n] if source is not None and n < len(source) else None
    rest = [dim for dim in dims if dim != -1]
    inferred: Dim = None
    if source is not None and None not in source and None not in rest:
        have, want = (math.prod(d for d in side if isinstance(d, int)) for side in (source, rest))
        spare = Counter(dim for dim in source if isinstance(dim, str))
        spare.subtract(dim for dim in rest if isinstance(dim, str))
        left = [(symbol, count) for symbol, count in spare.items() if count]
        if not left and want:
            if have % want or (len(rest) == len(dims) and have != want):
                sizes = "×".join(str(label_of(dim) or "?") for dim in source) or "a scalar"
                raise ValueError(f"{sizes} cannot take the shape {[*map(label_of, target)]}")
            inferred = have // want
        elif len(left) == 1 and left[0][1] == 1 and have == want:
            inferred = left[0][0]
    return tuple(inferred if dim == -1 else dim for dim in dims)
