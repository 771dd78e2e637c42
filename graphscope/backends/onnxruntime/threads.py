"""Decides which ONNX Runtime sessions get a thread pool.

Each session's pool is its own. The runtime can share one instead, but only across the whole
process, and then it refuses every ordinary session that a caller or a plugin opens.
"""

from __future__ import annotations

import heapq
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from graphscope.ir.islands import LiveIsland

_MAX_POOLS = 16
_MAX_EXTRA_THREADS = 48  # in the pools after the first
_COSTLY_KINDS = ("Attention", "Conv", "Einsum", "GRU", "Gemm", "LSTM", "MatMul", "RNN")
_has_pool = ContextVar("has_pool", default=True)


def islands_with_pools(islands: Sequence[LiveIsland]) -> list[LiveIsland]:
    """Pick the islands of a program that gain most from threads. The rest use the caller's."""
    workers = max(1, (os.cpu_count() or 1) - 1)
    pools = min(_MAX_POOLS, 1 + _MAX_EXTRA_THREADS // workers)
    return heapq.nlargest(pools, islands, key=_cost_key)


def _cost_key(island: LiveIsland) -> tuple[int, int]:
    """Return a sort key for an island's cost: its number of costly ops, then of all ops."""
    costly = (op.bodies or any(kind in op.kind for kind in _COSTLY_KINDS) for op in island.ops)
    return sum(map(bool, costly)), len(island.ops)


@contextmanager
def thread_pool(allowed: bool) -> Iterator[None]:
    """Set whether the sessions of islands built inside the block may have a thread pool."""
    token = _has_pool.set(allowed)
    try:
        yield
    finally:
        _has_pool.reset(token)


def thread_count() -> int:
    """Return `intra_op_num_threads` for the island being built. 0 is one for each core."""
    return 0 if _has_pool.get() else 1
