"""Unique and short names for ops and values, since a model's may be missing or repeated."""

from __future__ import annotations

from collections.abc import Iterable

from graphscope.base.wording import printable

_SHORT_KINDS = {
    "AveragePool": "AvgPool",
    "BatchNormalization": "BatchNorm",
    "ConstantOfShape": "ConstOfShape",
    "DequantizeLinear": "Dequantize",
    "GlobalAveragePool": "GlobalAvgPool",
    "GroupNormalization": "GroupNorm",
    "InstanceNormalization": "InstanceNorm",
    "LayerNormalization": "LayerNorm",
    "QuantizeLinear": "Quantize",
    "RMSNormalization": "RMSNorm",
}
_STEMS = {"BatchNormalization": "bn", "ConstantOfShape": "fill", "GlobalAveragePool": "gap"}


class Namer:
    """Generates unique names."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    def unique(self, wanted: str) -> str:
        """Reserve and return `wanted`, with a suffix such as `_2` if it is taken."""
        if wanted not in self._taken:
            self._taken.add(wanted)
            return wanted
        return self._next_numbered(f"{wanted}_", first=2)

    def for_kind(self, kind: str) -> str:
        """Reserve and return a name made from an op's kind: conv1, conv2."""
        return self._next_numbered(_STEMS.get(kind) or short_kind(kind).lower(), first=1)

    def _next_numbered(self, stem: str, first: int) -> str:
        """Reserve and return `stem` followed by the next unused number, from `first` up."""
        count = self._counts.get(stem, first)
        while f"{stem}{count}" in self._taken:
            count += 1
        self._counts[stem] = count + 1
        self._taken.add(f"{stem}{count}")
        return f"{stem}{count}"


def short_kind(kind: str) -> str:
    """An op kind abbreviated for display, such as `BatchNorm`, or `add` for `aten.add.Tensor`."""
    if kind.startswith(("aten.", "prims.")):
        return kind.split(".")[1]
    return _SHORT_KINDS.get(kind, kind)


def count_kinds(kinds: list[tuple[str, int]], limit: int) -> str:
    """List the first kinds of op with their counts, and count the other ops: `4 Reshape, +7`."""
    words = [
        f"{count} " * (count > 1) + printable(short_kind(kind)) for kind, count in kinds[:limit]
    ]
    rest = sum(count for _, count in kinds[limit:])
    return ", ".join(words + [f"+{rest:,}"] * bool(rest))
