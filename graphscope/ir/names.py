"""Names are labels: a model's may be missing, repeated or unprintable."""

from __future__ import annotations

from collections.abc import Iterable

from graphscope.base.wording import printable as printable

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
    """Hands out names that it has not handed out before."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    def unique(self, wanted: str) -> str:
        if wanted not in self._taken:
            self._taken.add(wanted)
            return wanted
        return self._numbered(f"{wanted}_", first=2)

    def for_kind(self, kind: str) -> str:
        """A name for an op that has none: conv1, conv2."""
        return self._numbered(_STEMS.get(kind) or short_kind(kind).lower(), first=1)

    def _numbered(self, stem: str, first: int) -> str:
        count = self._counts.get(stem, first)
        while f"{stem}{count}" in self._taken:
            count += 1
        self._counts[stem] = count + 1
        self._taken.add(f"{stem}{count}")
        return f"{stem}{count}"


def short_kind(kind: str) -> str:
    return _SHORT_KINDS.get(kind, kind)
