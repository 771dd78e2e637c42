"""Bisection and delta debugging, for predicates that are slow."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def bisect_first_bad(items: Sequence[T], is_bad: Callable[[T], bool]) -> T:
    """Find by bisection a bad item that follows a good one, or is the first.

    The last item must be known to be bad, and is not tested.
    """
    return items[bisect_left(range(len(items) - 1), True, key=lambda n: is_bad(items[n]))]


def minimise(items: Sequence[T], fails: Callable[[list[T]], bool]) -> list[T]:
    """Find by delta debugging a subset that still fails, and from which no one item can go.

    All the items together must be known to fail.
    """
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
