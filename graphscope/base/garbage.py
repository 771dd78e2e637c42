"""Keeping Python's collector of cycles out of the way.

Imports, readers and passes make many objects that live on and form no cycles. At its usual pace the
collector would scan them again and again, which on a large graph takes half the time.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

FEW_COLLECTIONS = 500_000  # new objects, before a collection


@contextmanager
def fewer_collections() -> Iterator[None]:
    """Make the collector run less often for the duration."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], FEW_COLLECTIONS))
    try:
        yield
    finally:
        gc.set_threshold(*usual)
