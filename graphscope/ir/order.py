"""Topological sorting without recursion, with ties broken by a key."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping, Sequence
from typing import Any


class CycleError(Exception):
    """A cycle prevents the sort. Each node of `cycle` feeds the next, and the last the first."""

    def __init__(self, cycle: list[int]) -> None:
        super().__init__(cycle)
        self.cycle = cycle


def topological_sort(
    predecessors: Mapping[int, Sequence[int]], key: Callable[[int], Any]
) -> list[int]:
    """Sort the nodes so that each follows its predecessors; on a tie the lowest key goes first."""
    successors: dict[int, list[int]] = {node: [] for node in predecessors}
    for node, sources in predecessors.items():
        for source in sources:
            successors[source].append(node)
    waiting = {node: len(sources) for node, sources in predecessors.items()}
    ready = [(key(node), node) for node, count in waiting.items() if not count]
    heapq.heapify(ready)
    order = []
    while ready:
        node = heapq.heappop(ready)[1]
        order.append(node)
        for target in successors[node]:
            waiting[target] -= 1
            if not waiting[target]:
                heapq.heappush(ready, (key(target), target))
    if len(order) < len(predecessors):
        raise CycleError(_find_cycle(predecessors, waiting))
    return order


def _find_cycle(predecessors: Mapping[int, Sequence[int]], waiting: Mapping[int, int]) -> list[int]:
    """One cycle among the nodes that the sort left waiting, in the direction of its edges."""
    # Every node left waiting has a source left waiting, so walking up them must come round.
    node = next(node for node, count in waiting.items() if count)
    walked: dict[int, int] = {}
    while node not in walked:
        walked[node] = len(walked)
        node = next(source for source in predecessors[node] if waiting[source])
    first, *upstream = list(walked)[walked[node] :]
    return [first, *reversed(upstream)]
