"""What a partition costs, and what stands in the way of a better one."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from graphscope.explain.work import work_of
from graphscope.external.providers.reasons import BY_DESIGN
from graphscope.ir.binding import SizeBinding
from graphscope.ir.graph import Graph
from graphscope.ir.islands import IslandModel, declined_reasons
from graphscope.ir.records import ROOT, Op
from graphscope.ir.types import byte_size
from graphscope.trace.model import Trace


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
    """A graph's islands, with the copies between their backends and the ops that split them.

    `device` is the preferred backend, and `partitions` counts its islands.
    """

    def __init__(self, graph: Graph, binding: SizeBinding, device: str = "") -> None:
        self.binding, self.device = binding, device
        self.graph, self.model = graph, IslandModel(graph)
        self.count = len(self.model.islands)
        self.partitions = sum(each.backend == device for each in self.model.islands.values())

    @classmethod
    def of(cls, trace: Trace, binding: SizeBinding) -> Partition:
        """The partition at the end of a trace. A provider's own count of partitions is believed."""
        partition = cls(trace.at("end"), binding, next(iter(trace.header.backends), ""))
        if type(count := trace.header.options.get("partitions")) is int:
            partition.partitions = count
        return partition

    @cached_property
    def host_ops(self) -> list[tuple[Op, str, str]]:
        """The ops that the device declined, each with the code and the text of its reason."""
        return [
            (op, code, text)
            for op in self.graph.ops(ROOT)
            for backend, code, text in declined_reasons(self.graph, op)[:1]
            if backend == self.device
        ]

    @cached_property
    def work(self) -> tuple[int, int]:
        """An estimate of the work that the device takes, and of what it declines."""
        declined, totals = {op.id for op, code, _ in self.host_ops if code != BY_DESIGN}, [0, 0]
        for op in self.graph.ops(ROOT):
            totals[op.id in declined] += work_of(self.graph, op, self.binding)
        return totals[0], totals[1]

    @property
    def share_text(self) -> str:
        """The device's share of the work, as `87%`. It is 0% or 100% only if that is exact."""
        taken, declined = self.work
        percent = round(100 * taken / (taken + declined or 1))
        percent = min(max(percent, 1 if taken else 0), 99 if declined else 100)
        return f"{percent if self.partitions else 0}%"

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
