"""A measure laid over a picture, such as each op's time, which colours its ops and modules."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from graphscope.base.wording import format_bytes, format_seconds
from graphscope.modules.module_map import ModuleMap
from graphscope.modules.tree import Module

_INKS = ((0.5, "bad"), (0.15, "changed"))  # by share of the largest amount


@dataclass(frozen=True, eq=False)
class Overlay:
    """An amount for some ops, by op id. A group of ops has their sum, or their largest error.

    An op with a note, such as the cause of a cut, shows that in place of its amount. With the
    unit "marks", the ops only stand out, and all others fade.
    """

    title: str  # for the legend
    unit: Literal["seconds", "bytes", "error", "ops", "marks"]
    amounts: Mapping[int, float]
    notes: Mapping[int, str] = field(default_factory=dict)
    first_wrong: Collection[int] = ()  # the ops whose results are the first to be wrong

    @cached_property
    def peak(self) -> float:
        """The largest amount of any one op."""
        return max(self.amounts.values(), default=0)

    @property
    def column(self) -> str:
        """The header for a column of its amounts; empty if it has none to show."""
        return {"seconds": "time", "ops": "cuts", "marks": ""}.get(self.unit, self.unit)

    def total(self, amounts: Iterable[float]) -> float:
        """The amount of a group whose members have these."""
        return max(amounts, default=0) if self.unit == "error" else sum(amounts)

    def of_module(self, modules: ModuleMap, module: Module) -> float:
        """The amount of a module and all inside it."""
        if not self._by_module:
            own: dict[Module, list[float]] = {}
            for op, amount in self.amounts.items():
                if op in modules:
                    own.setdefault(modules.home(op), []).append(amount)
            for each in reversed(list(modules.root.walk())):
                inner = map(self._by_module.__getitem__, each.children)
                self._by_module[each] = self.total([*own.get(each, ()), *inner])
        return self._by_module[module]

    @cached_property
    def _by_module(self) -> dict[Module, float]:
        return {}

    def label(self, amount: float) -> str:
        """An amount in words; empty if there is nothing to say."""
        if not amount or self.unit == "marks":
            return ""
        if self.unit == "ops":
            return f"✗ {round(amount):,}"
        if self.unit == "error":
            return f"{amount:.0%}" if 0.01 <= amount < 10 else f"{amount:.1e}"
        return format_seconds(amount) if self.unit == "seconds" else format_bytes(round(amount))

    def ink(self, amount: float, peak: float | None = None) -> str:
        """The ink for an amount, beside the largest in its picture, or by default of any op."""
        if not amount:
            return "faint"
        if self.unit == "marks":
            return "accent"
        top = self.peak if peak is None else peak
        return next((ink for share, ink in _INKS if amount >= share * top), "soft")
