"""Topological sorting without recursion, with ties broken by a key."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping, Sequence
from typing import Any


class CycleError(Exception):
    """The nodes cannot be ordered. Each node of `cycle` feeds the next, and the last the first."""

    def __init__(self, cycle: list[int]) -> None:
        super().__init__(cycle)
        self.cycle = cycle


def topological(sources: Mapping[int, Sequence[int]], key: Callable[[int], Any]) -> list[int]:
    """The nodes of `sources`, each after those that it lists; the lowest key goes first."""
    targets: dict[int, list[int]] = {node: [] for node in sources}
    for node, feeders in sources.items():
        for feeder in feeders:
            targets[feeder].append(node)
    waiting = {node: len(feeders) for node, feeders in sources.items()}
    ready = [(key(node), node) for node, count in waiting.items() if not count]
    heapq.heapify(ready)
    order = []
    while ready:
        node = heapq.heappop(ready)[1]
        order.append(node)
        for target in targets[node]:
            waiting[target] -= 1
            if not waiting[target]:
                heapq.heappush(ready, (key(target), target))
    if len(order) < len(sources):
        raise CycleError(_find_cycle(sources, waiting))
    return order


def _find_cycle(sources: Mapping[int, Sequence[int]], waiting: Mapping[int, int]) -> list[int]:
    # Every node left waiting has a source left waiting, so walking up them must come round.
    node = next(node for node, count in waiting.items() if count)
    walked: dict[int, int] = {}
    while node not in walked:
        walked[node] = len(walked)
        node = next(feeder for feeder in sources[node] if waiting[feeder])
    first, *upstream = list(walked)[walked[node] :]
    return [first, *reversed(upstream)]
