"""Finds the stretches of a sequence that repeat, exactly or nearly, such as a network's blocks.

Each short run of tokens is tried as an anchor that occurs once in a block. Where the stretches
between its occurrences resemble each other, they are repeats.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from os.path import commonprefix
from statistics import median_low

_ANCHOR_LENGTHS = (1, 2, 3, 6)
_MIN_REPEATS = 3
_MIN_LIKENESS = 0.8  # the share of a block that must match its neighbour, at its two ends
_ENOUGH_COVERED = 0.9  # of the sequence, after which no longer anchors are tried


def find_repeats(
    tokens: Sequence[Hashable], cut_costs: Sequence[int] | None = None
) -> list[list[range]]:
    """Return the runs of repeats in order, each as the index ranges of its adjacent blocks.

    A run has three blocks or more, of two tokens or more. `cut_costs[i]` is how unsuitable index
    `i` is as the start of a block, which decides where in their cycle the blocks begin.
    """
    letters: dict[Hashable, str] = {}
    text = "".join(letters.setdefault(token, chr(len(letters))) for token in tokens)
    candidates: list[list[int]] = []
    for length in _ANCHOR_LENGTHS:
        candidates += _anchor_runs(text, length)
        if any(run[-1] - run[0] >= _ENOUGH_COVERED * len(text) for run in candidates):
            break
    taken, runs = bytearray(len(text)), []
    for anchors in sorted(candidates, key=lambda run: run[0] - run[-1]):
        if taken.count(0, anchors[0], anchors[-1]) < (anchors[-1] - anchors[0]) // 2:
            continue
        bounds = _block_bounds(text, anchors, cut_costs or bytes(len(text)), taken)
        for blocks in _untaken_runs(bounds, taken):
            taken[blocks[0].start : blocks[-1].stop] = b"\1" * (blocks[-1].stop - blocks[0].start)
            runs.append(blocks)
    return sorted(runs, key=lambda blocks: blocks[0].start)


def _anchor_runs(text: str, length: int) -> Iterator[list[int]]:
    """For each anchor of this length, yield the runs of its positions with like text between."""
    places: dict[str, list[int]] = {}
    for index in range(len(text) - length + 1):
        places.setdefault(text[index : index + length], []).append(index)
    for positions in places.values():
        run = positions[:2]
        for position in positions[2:]:
            if not _are_alike(text[run[-2] : run[-1]], text[run[-1] : position]):
                yield from [run] * (len(run) >= _MIN_REPEATS)
                run = run[-1:]
            run.append(position)
        yield from [run] * (len(run) >= _MIN_REPEATS)


def _are_alike(a: str, b: str) -> bool:
    """Whether two blocks are equal but for one short stretch."""
    needed = _MIN_LIKENESS * max(len(a), len(b), 2)
    if min(len(a), len(b)) < needed:
        return False
    return a == b or len(commonprefix([a, b])) + len(commonprefix([a[::-1], b[::-1]])) >= needed


def _block_bounds(
    text: str, anchors: Sequence[int], costs: Sequence[int], taken: bytearray
) -> list[int]:
    """Turn a run of anchors into the bounds of blocks: cut most cheaply, then as many as can be."""
    period = min(b - a for a, b in pairwise(anchors))
    free = taken.rfind(1, 0, anchors[0]) + 1
    choices = []
    for shift in range(period):
        starts = [anchor - shift for anchor in anchors if anchor - shift >= free]
        if len(starts) < 2 or 2 * max(Counter(text[n] for n in starts).values()) <= len(starts):
            continue
        # The last anchor begins one more block, if enough of it is there.
        tail = text[starts[-1] : starts[-1] + 2 * period]
        matched = max(len(commonprefix([text[a:b], tail])) for a, b in pairwise(starts[-4:]))
        bounds = [*starts, starts[-1] + matched] if matched >= _MIN_LIKENESS * period else starts
        cost = median_low(costs[start] for start in starts)
        choices.append((len(bounds) <= _MIN_REPEATS, cost, -len(bounds), -matched, bounds))
    return [cheapest_near(bound, period // 4, costs) for bound in min(choices)[-1]]


def cheapest_near(index: int, reach: int, costs: Sequence[int]) -> int:
    """The cheapest cut within reach of an index."""
    near = range(max(0, index - reach), min(len(costs), index + reach + 1))
    return min(near, key=lambda n: (costs[n], abs(n - index))) if index < len(costs) else index


def _untaken_runs(bounds: Sequence[int], taken: bytearray) -> Iterator[list[range]]:
    """Yield the long enough runs of these blocks that no earlier run has any part of."""
    run: list[range] = []
    for start, stop in pairwise(bounds):
        if taken.find(1, start, stop) < 0:
            run.append(range(start, stop))
        else:
            yield from [run] * (len(run) >= _MIN_REPEATS)
            run = []
    yield from [run] * (len(run) >= _MIN_REPEATS)
