"""The attributes of an XML element, read by type. A fault is a ValueError with a clause."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")
_TRUTHS = {"true": True, "false": False, "1": True, "0": False}


class Settings:
    """Names match whatever their case, and `-` is `_`. An empty value counts as absent."""

    def __init__(self, written: Mapping[str, str]) -> None:
        self.written = {name.replace("-", "_"): text for name, text in written.items()}
        self._texts = {name.casefold(): text.strip() for name, text in self.written.items()}

    def __contains__(self, name: str) -> bool:
        return bool(self._texts.get(name))

    def spelling(self, *names: str) -> str:
        """The first of these names that is there."""
        return next((name for name in names if name in self), names[0])

    def text(self, name: str, default: str | None = None) -> str:
        return self._one(name, default, str, "text")

    def whole(self, name: str, default: int | None = None) -> int:
        return self._one(name, default, _whole, "a whole number")

    def number(self, name: str, default: float | None = None) -> float:
        return self._one(name, default, float, "a number")

    def flag(self, name: str, default: bool = False) -> bool:
        return self._one(name, default, lambda word: _TRUTHS[word.lower()], "true or false")

    def choice(self, name: str, choices: str, default: str | None = None) -> str:
        """In lower case, and without a prefix such as `caffe.PriorBoxParameter.`."""
        word = self.text(name, default).rpartition(".")[2].lower()
        if word not in choices.split():
            wanted = ", ".join(choices.split())
            raise ValueError(f"{name} must be one of {wanted}, not {self.text(name)!r}")
        return word

    def tensor_name(self, name: str) -> str:
        """Pick from a list of tensor names the one that OpenVINO's `any_name` gives, or ""."""
        names = re.split(r"(?<!\\),", self.text(name, ""))
        return min((each.strip().replace("\\,", ",") for each in names if each), default="")

    def words(self, name: str) -> list[str]:
        return self._texts.get(name, "").replace(",", " ").split()

    def wholes(self, name: str, default: Sequence[int] | None = None) -> list[int]:
        return self._many(name, default, _whole, "whole numbers")

    def numbers(self, name: str, default: Sequence[float] | None = None) -> list[float]:
        return self._many(name, default, float, "numbers")

    def _many(
        self, name: str, default: Sequence[T] | None, convert: Callable[[str], T], what: str
    ) -> list[T]:
        usual = None if default is None else list(default)
        return self._one(name, usual, lambda _: [*map(convert, self.words(name))], what)

    def _one(self, name: str, default: T | None, convert: Callable[[str], T], what: str) -> T:
        if name not in self:
            if default is None:
                raise ValueError(f"it lacks the attribute {name}")
            return default
        try:
            return convert(self._texts[name])
        except (ValueError, KeyError):
            raise ValueError(f"{name} must be {what}, not {self._texts[name][:60]!r}") from None


def _whole(word: str) -> int:
    """Model Optimizer writes some as `2.0`."""
    number = float(word)
    if not math.isfinite(number) or number % 1 or abs(number) > 2**63:
        raise ValueError(word)
    return int(word) if word.lstrip("-").isdecimal() else int(number)
