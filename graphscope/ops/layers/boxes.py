"""Arithmetic that the detection layers share. A box is (x0, y0, x1, y1), on the last axis."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from graphscope.ir.types import Array


def round_away(x: Array) -> Array:
    """Halves go away from zero, as in C. `np.round` takes them to even."""
    return np.asarray(np.trunc(x + np.copysign(0.5, x, dtype=np.float64)), x.dtype)


def best_first(scores: Array, limit: int) -> Array:
    """The indices of the highest scores, the earlier of equals first. A negative limit is none."""
    return np.argsort(-scores, kind="stable")[: limit if limit >= 0 else None]


def shifted(boxes: Array, deltas: Array, pixel: int = 0) -> Array:
    """Moves each centre by a share of the size, and scales the size by an exponential.

    `pixel` is 1 where both corners count as inside the box.
    """
    size = boxes[..., 2:] - boxes[..., :2] + pixel
    centre = boxes[..., :2] + size / 2 + deltas[..., :2] * size
    half = np.exp(deltas[..., 2:]) * size / 2
    return np.concatenate([centre - half, centre + half], axis=-1)


def survivors(boxes: Array, threshold: float, *, eta: float = 1, pixel: int = 0) -> Iterator[int]:
    """Non-maximum suppression of boxes that come best first. Lazy, as callers want only a few.

    Each box that is kept multiplies a threshold above 0.5 by `eta`.
    """
    low, high = (np.ascontiguousarray(half) for half in np.split(boxes.T, 2))
    areas = (high - low + pixel).prod(axis=0)
    worst = np.zeros_like(areas)  # each box's greatest overlap with one that was kept
    at = 0
    while at < len(boxes):
        yield at
        if eta < 1 and threshold > 0.5:
            threshold *= eta
        this, rest = slice(at, at + 1), slice(at + 1, None)
        sides = np.minimum(high[:, this], high[:, rest]) - np.maximum(low[:, this], low[:, rest])
        shared = np.where(sides >= 0, sides + pixel, 0).prod(axis=0)
        union = np.where(shared > 0, areas[this] + areas[rest] - shared, 1)
        worst[rest] = np.fmax(worst[rest], shared / union)
        free = worst[rest] <= threshold
        if not free.any():
            return
        at += 1 + int(free.argmax())
