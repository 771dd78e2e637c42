"""The figures by which two compilations are compared."""

from __future__ import annotations

from dataclasses import dataclass

from graphscope.explain.partition import Partition
from graphscope.ir.binding import SizeBinding
from graphscope.trace.model import Trace


@dataclass
class CompileSummary:
    """The op, island and byte counts of a finished compilation, and whether it runs right."""

    ops: int
    islands: int
    by_backend: dict[str, tuple[int, int]]
    crossing_bytes: int
    sizes: str  # at which those bytes are counted
    error: str | None
    outputs: str = "…"  # a verdict, once the model has been run
    detail: str = ""

    @classmethod
    def of(cls, trace: Trace, binding: SizeBinding) -> CompileSummary:
        end = Partition(trace.at("end"), binding)
        ops = len(end.graph.ops())
        return cls(
            ops,
            end.count,
            end.by_backend(),
            end.crossing_bytes(),
            binding.short_text(),
            trace.error,
        )
