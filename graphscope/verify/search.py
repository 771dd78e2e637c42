"""Two searches, for tests that are slow."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def first_bad(items: Sequence[T], is_bad: Callable[[T], bool]) -> T:
    """One that is bad where the one before it is not. The last is known to be bad."""
    return items[bisect_left(range(len(items) - 1), True, key=lambda n: is_bad(items[n]))]


def smallest(items: Sequence[T], fails: Callable[[list[T]], bool]) -> list[T]:
    """A part that still fails, and from which no single item can go. All together fail."""
    kept, size = list(items), len(items)
    while kept:
        count = len(kept)
        for start in reversed(range(0, len(kept), size)):
            if fails(rest := kept[:start] + kept[start + size :]):
                kept = rest
        if size == 1 and len(kept) == count:
            break
        size = max(1, min(size, len(kept) + 1) // 2)
    return kept
