"""What a compilation came to, in the figures by which two are compared."""

from __future__ import annotations

from dataclasses import dataclass

from graphscope.trace.model import Trace
from graphscope.why.partition import Partition


@dataclass
class Outcome:
    ops: int
    islands: int
    by_backend: dict[str, tuple[int, int]]
    crossing_bytes: int
    error: str | None
    outputs: str = "…"  # a verdict, once the model has been run
    detail: str = ""

    @classmethod
    def of(cls, trace: Trace) -> Outcome:
        now = Partition(trace.at("end"))
        return cls(
            len(now.graph.ops()), now.count, now.by_backend(), now.crossing_bytes(), trace.error
        )
