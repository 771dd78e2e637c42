"""Typed access to the attributes of an XML element."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}


class XmlAttributes:
    """An element's attributes, with getters that convert them by type.

    A getter raises ValueError if the text has another type, or if an attribute with no default is
    absent. Names match whatever their case, and `-` is `_`. An empty value counts as absent.
    """

    def __init__(self, raw: Mapping[str, str]) -> None:
        self.raw = {name.replace("-", "_"): text for name, text in raw.items()}
        self._texts = {name.casefold(): text.strip() for name, text in self.raw.items()}

    def __contains__(self, name: str) -> bool:
        return bool(self._texts.get(name))

    def first_present(self, *names: str) -> str:
        """Return the first of these attribute names that the element has, or else the first."""
        return next((name for name in names if name in self), names[0])

    def text(self, name: str, default: str | None = None) -> str:
        """Return an attribute as a string."""
        return self._parse(name, default, str, "text")

    def integer(self, name: str, default: int | None = None) -> int:
        """Return an attribute as an integer."""
        return self._parse(name, default, _parse_int, "a whole number")

    def number(self, name: str, default: float | None = None) -> float:
        """Return an attribute as a float."""
        return self._parse(name, default, float, "a number")

    def flag(self, name: str, default: bool = False) -> bool:
        """Return an attribute as a boolean."""
        return self._parse(name, default, lambda word: _BOOLEANS[word.lower()], "true or false")

    def choice(self, name: str, choices: str, default: str | None = None) -> str:
        """Return an enum attribute, which must be one of the words in `choices`.

        It is put in lower case, and loses a prefix such as `caffe.PriorBoxParameter.`.
        """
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
        """Split an attribute at commas and spaces; an absent one gives no words."""
        return self._texts.get(name, "").replace(",", " ").split()

    def integers(self, name: str, default: Sequence[int] | None = None) -> list[int]:
        """Return a list attribute as integers."""
        return self._parse_list(name, default, _parse_int, "whole numbers")

    def numbers(self, name: str, default: Sequence[float] | None = None) -> list[float]:
        """Return a list attribute as floats."""
        return self._parse_list(name, default, float, "numbers")

    def _parse_list(
        self, name: str, default: Sequence[T] | None, convert: Callable[[str], T], what: str
    ) -> list[T]:
        """Convert each word of an attribute. `what` describes the type, for errors."""
        fallback = None if default is None else list(default)
        return self._parse(name, fallback, lambda _: [*map(convert, self.words(name))], what)

    def _parse(self, name: str, default: T | None, convert: Callable[[str], T], what: str) -> T:
        """Convert an attribute's text. `what` describes the type, for errors."""
        if name not in self:
            if default is None:
                raise ValueError(f"it lacks the attribute {name}")
            return default
        try:
            return convert(self._texts[name])
        except (ValueError, KeyError):
            raise ValueError(f"{name} must be {what}, not {self._texts[name][:60]!r}") from None


def _parse_int(word: str) -> int:
    """Parse an integer, which Model Optimizer sometimes writes as `2.0`."""
    number = float(word)
    if not math.isfinite(number) or number % 1 or abs(number) > 2**63:
        raise ValueError(word)
    return int(word) if word.lstrip("-").isdecimal() else int(number)
