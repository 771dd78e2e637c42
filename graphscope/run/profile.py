"""Measuring the time and bytes of a run, by island, by op and by module."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graphscope.compiler.island_runner import IslandRunner
from graphscope.compiler.program import Program
from graphscope.ir.graph import Graph
from graphscope.ir.islands import LiveIsland
from graphscope.ir.records import Op
from graphscope.ir.types import Type, byte_size, dtype_name
from graphscope.modules.module_map import module_map
from graphscope.ops.runtime.op_timing import timing_ops
from graphscope.trace.model import Trace


@dataclass
class IslandCost:
    """The time that one island took, and the bytes that it read and wrote."""

    island: LiveIsland
    first_seconds: float  # of the first run, which includes its build
    seconds: float = 0
    bytes_in: int = 0
    bytes_out: int = 0
    bytes_held: int = 0  # of all live values, once it has run


class OpCost(NamedTuple):
    """The time that one op took, by its backend's own measure."""

    op: Op
    module: str | None
    seconds: float


@dataclass
class Profile:
    """The costs of one run, each list with the largest first."""

    islands: list[IslandCost]
    ops: list[OpCost]
    untimed: list[IslandCost]  # the islands of several ops whose backend does not time each
    stand_ins: Mapping[str, str] = field(default_factory=dict)  # each profile in use, with its host

    def by_module(self) -> dict[str, float]:
        """The time of each module's own ops, the largest first."""
        totals: dict[str, float] = {}
        for cost in self.ops:
            if cost.module is not None:
                totals[cost.module] = totals.get(cost.module, 0) + cost.seconds
        return dict(sorted(totals.items(), key=lambda item: -item[1]))


def profile_run(
    program: Program, feeds: Mapping[str, Any], trace: Trace, graph: Graph
) -> tuple[dict[str, Any], Profile]:
    """Run the program of one of a trace's graphs, and return its outputs and its costs.

    It runs three times: to build each island, to time each, and with the backends' profilers.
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
    outputs = program.run_with(feeds, timed)
    with timing_ops() as seconds:
        program.run(feeds)
    islands = sorted(costs.values(), key=lambda cost: -cost.seconds)
    untimed = [cost for cost in islands if not any(op.name in seconds for op in cost.island.ops)]
    seconds |= {c.island.ops[0].name: c.seconds for c in untimed if len(c.island.ops) == 1}
    # Inputs of other sizes compile the model again, so its ops are matched by name.
    modules, named = module_map(trace), {op.name: op for op in graph.ops()}
    ran = (
        named.get(op.name, op) for cost in islands for op in cost.island.ops if op.name in seconds
    )
    ops = [
        OpCost(op, modules.origin(op.id).module if op.name in named else None, seconds[op.name])
        for op in ran
    ]
    used = {cost.island.backend for cost in islands}
    return outputs, Profile(
        islands,
        sorted(ops, key=lambda cost: -cost.seconds),
        [cost for cost in untimed if cost.island.ops[1:]],
        {name: host for name, host in trace.header.backends.items() if host and name in used},
    )


def _total_bytes(values: Iterable[Any]) -> int:
    """Add up the sizes of the arrays among `values`, and of those in sequences."""
    items = (item for each in values for item in (each if isinstance(each, list) else [each]))
    arrays = (item for item in items if isinstance(item, np.ndarray))
    return sum(byte_size(Type(dtype_name(array), array.shape)) or 0 for array in arrays)
