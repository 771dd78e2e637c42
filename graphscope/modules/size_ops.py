"""Tells the ops that only compute sizes, which would clutter a picture, from those that do work."""

from __future__ import annotations

from graphscope.ir.records import Op

_ARITHMETIC = frozenset(
    {
        "Add",
        "Cast",
        "CastLike",
        "Concat",
        "Div",
        "Equal",
        "Identity",
        "Max",
        "Min",
        "Mod",
        "Mul",
        "Neg",
    }
    | {"ReduceProd", "Sqrt", "Squeeze", "Sub", "Unsqueeze", "Where"}
)
_SELECTING = frozenset({"Gather", "Reshape", "Slice", "Split"})  # from their first operand


class SizeOps:
    """Classifies the ops that depend on an input, which it must be given in topological order."""

    def __init__(self) -> None:
        self._is_size: dict[int | None, bool] = {}  # by value

    def add(self, op: Op) -> bool:
        """Note an op, and return whether it is a Shape, or arithmetic on the results of some."""
        known = [self._is_size[value] for value in op.inputs if value in self._is_size]
        is_size = op.kind in ("Shape", "Size")
        if known and all(known):
            is_size |= op.kind in _ARITHMETIC or (
                op.kind in _SELECTING and op.inputs[0] in self._is_size
            )
        self._is_size.update((value, is_size) for value in op.outputs if value is not None)
        return is_size
