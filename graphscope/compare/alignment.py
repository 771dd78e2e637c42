"""Aligning two sequences with few edits, in time proportional to their length."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

_HORIZON = 32  # edits; past that many we settle for the path that got furthest, and go on from it


def align(a: Sequence[int], b: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of equal items that a short edit script from `a` to `b` keeps."""
    i = j = 0
    while i < len(a) and j < len(b):
        i, j, trail = _furthest_path(a, b, i, j)
        while trail:
            x, y, length, trail = trail
            yield from ((x + n, y + n) for n in range(length))


def _furthest_path(a: Sequence[int], b: Sequence[int], i: int, j: int) -> tuple[int, int, Any]:
    """Search from (i, j) for up to `_HORIZON` edits, and return the path that gets furthest.

    The result is where it ends, and a linked list of the runs of equal items on the way. Only the
    best path on each diagonal is kept.
    """
    starts: dict[int, tuple[int, Any]] = {j - i: (i, None)}
    for _ in range(_HORIZON):
        ends = []
        for shift, (start, trail) in starts.items():
            x = start
            while x < len(a) and x + shift < len(b) and a[x] == b[x + shift]:
                x += 1
            ends.append((x, x + shift, (start, start + shift, x - start, trail)))
            if (x, x + shift) == (len(a), len(b)):
                return ends[-1]
        starts = {}
        for down, across in ((1, 1), (1, 0), (0, 1)):
            for x, y, trail in ((x + down, y + across, trail) for x, y, trail in ends):
                if x <= len(a) and y <= len(b) and x > starts.get(y - x, (-1, None))[0]:
                    starts[y - x] = x, trail
    return max(ends, key=lambda end: end[0] + end[1])
