"""Measuring the time and bytes of a run, island by island."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphscope.compiler.island_runner import IslandRunner
from graphscope.compiler.program import Program
from graphscope.ir.islands import LiveIsland
from graphscope.ir.types import Type, byte_size, dtype_name


@dataclass
class IslandCost:
    """The time that one island took, and the bytes that it read and wrote."""

    island: LiveIsland
    first_seconds: float  # of the first run, which includes its build
    seconds: float = 0
    bytes_in: int = 0
    bytes_out: int = 0
    bytes_held: int = 0  # of all live values, once it has run


def profile_islands(
    program: Program, feeds: Mapping[str, Any]
) -> tuple[dict[str, Any], list[IslandCost]]:
    """Run a program, and return its outputs and the cost of each island.

    It runs twice, since the first run builds each island.
    """
    costs: dict[int, IslandCost] = {}

    def timed(runner: IslandRunner, live: Mapping[int, Any]) -> dict[int, Any]:
        start = time.perf_counter()
        results = runner.run(live)
        seconds = time.perf_counter() - start
        cost = costs.setdefault(runner.island.id, IslandCost(runner.island, seconds))
        cost.seconds, cost.bytes_in = seconds, _total_bytes(live[value] for value in runner.reads)
        cost.bytes_out = _total_bytes(results.values())
        cost.bytes_held = _total_bytes(live.values()) + cost.bytes_out
        return results

    program.run_with(feeds, timed)
    return program.run_with(feeds, timed), list(costs.values())


def _total_bytes(values: Iterable[Any]) -> int:
    """Add up the sizes of the arrays among `values`, and of those in sequences."""
    items = (item for each in values for item in (each if isinstance(each, list) else [each]))
    arrays = (item for item in items if isinstance(item, np.ndarray))
    return sum(byte_size(Type(dtype_name(array), array.shape)) or 0 for array in arrays)
