"""What a partition costs, and what stands in the way of a better one."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from graphscope.ir.binding import SizeBinding
from graphscope.ir.graph import Graph
from graphscope.ir.islands import IslandModel, declined_reasons
from graphscope.ir.records import ROOT, Op
from graphscope.ir.types import byte_size


@dataclass
class BackendTraffic:
    """The values that are copied from one backend to another."""

    source: str
    target: str
    values: int = 0
    bytes: int = 0
    unsized: int = 0  # how many of them have a size that is not fixed
    uncounted: int = 0  # of those, how many have one that the inputs' sizes do not decide


@dataclass
class Blocker:
    """Ops that a backend declined for one reason."""

    backend: str
    code: str
    text: str
    ops: list[Op] = field(default_factory=list)


class Partition:
    """A graph's islands, with the copies between their backends and the ops that split them."""

    def __init__(self, graph: Graph, binding: SizeBinding) -> None:
        self.binding = binding
        self.graph, self.model = graph, IslandModel(graph)
        self.count = len(self.model.islands)

    def by_backend(self) -> dict[str, tuple[int, int]]:
        """The (island count, op count) of each backend, the one with the most ops first."""
        islands = Counter(each.backend for each in self.model.islands.values())
        ops = Counter(island.backend for island in self.model.island_of.values())
        return {name: (islands[name], count) for name, count in ops.most_common()}

    @cached_property
    def crossings(self) -> list[BackendTraffic]:
        """The traffic between each pair of backends, the largest first.

        A value is copied once to each other backend that reads it.
        """
        islands, found = self.model.islands, dict[tuple[str, str], BackendTraffic]()
        for slot in self.model.slots.values():
            if slot.writer is None:
                continue
            source, value = islands[slot.writer].backend, self.graph.value(slot.value)
            for target in dict.fromkeys(islands[key].backend for key in slot.readers):
                if target != source:
                    crossing = found.setdefault((source, target), BackendTraffic(source, target))
                    size = self.binding.bytes_of(value.type)
                    crossing.values += 1
                    crossing.bytes += size or 0
                    crossing.uncounted += size is None
                    crossing.unsized += byte_size(value.type) is None
        return sorted(found.values(), key=lambda each: -each.bytes)

    def crossing_bytes(self) -> int:
        """The total number of bytes copied between backends."""
        return sum(each.bytes for each in self.crossings)

    def blockers(self) -> list[Blocker]:
        """The declined ops, grouped by backend and reason, the largest group first."""
        found: dict[tuple[str, str, str], Blocker] = {}
        for op in self.graph.ops(ROOT):
            reasons = declined_reasons(self.graph, op)
            # A pin is one reason, however many backends it passes over.
            for reason in reversed({reason[1:]: reason for reason in reversed(reasons)}.values()):
                found.setdefault(reason, Blocker(*reason)).ops.append(op)
        return sorted(found.values(), key=lambda each: -len(each.ops))
