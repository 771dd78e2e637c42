"""Arithmetic that the detection layers share. A box is (x0, y0, x1, y1), on the last axis."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from graphscope.ir.types import Array


def round_half_away(x: Array) -> Array:
    """Round to integers, with halves going away from zero as in C, and not to even."""
    return np.asarray(np.trunc(x + np.copysign(0.5, x, dtype=np.float64)), x.dtype)


def top_indices(scores: Array, limit: int) -> Array:
    """The indices of the `limit` highest scores, or of all if it is negative, best first.

    Of equal scores the earlier comes first.
    """
    return np.argsort(-scores, kind="stable")[: limit if limit >= 0 else None]


def apply_deltas(boxes: Array, deltas: Array, pixel: int = 0) -> Array:
    """Apply regression deltas to boxes: move each centre, and scale each size exponentially.

    `pixel` is 1 where both corners count as inside the box.
    """
    size = boxes[..., 2:] - boxes[..., :2] + pixel
    centre = boxes[..., :2] + size / 2 + deltas[..., :2] * size
    half = np.exp(deltas[..., 2:]) * size / 2
    return np.concatenate([centre - half, centre + half], axis=-1)


def greedy_nms(boxes: Array, threshold: float, *, eta: float = 1, pixel: int = 0) -> Iterator[int]:
    """Yield the indices that non-maximum suppression keeps, of boxes that come best first.

    It is lazy, as callers want only a few. Each box that is kept multiplies a threshold above 0.5
    by `eta`.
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
