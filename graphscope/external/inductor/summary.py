"""What a script's run comes to as a whole. The trace of each of its graphs carries a copy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from graphscope.base.errors import reraise
from graphscope.external.inductor.events import (
    LIBRARY,
    Emitted,
    Fusion,
    GraphBreak,
    GraphEvent,
    Lowered,
    Recompile,
)
from graphscope.external.inductor.script import ScriptRun
from graphscope.trace.model import Trace


class GraphCounts(NamedTuple):
    """How many kernels a graph became."""

    id: str
    loop_nests: int
    functions: int  # calls of generated functions, each of which holds some loop nests
    library_calls: int


class ScriptSummary(NamedTuple):
    """A script's graphs, with the breaks and recompiles that made them several."""

    graph: str  # of the trace that carries it
    graphs: Sequence[GraphCounts]
    breaks: Sequence[GraphBreak]
    recompiles: Sequence[Recompile]
    problem: str

    @classmethod
    def of_run(cls, run: ScriptRun, graph: str) -> ScriptSummary:
        counts = [_count(name, events) for name, events in run.graphs.items()]
        return cls(graph, counts, run.breaks, run.recompiles, run.problem)

    @classmethod
    def of_trace(cls, trace: Trace) -> ScriptSummary:
        """Read the summary in a trace's header, which may come from any file."""
        with reraise(
            f"{trace.source.name}: the trace's header is malformed", KeyError, TypeError, ValueError
        ):
            data = trace.header.options["script"]
            counts = [
                GraphCounts(
                    str(e["id"]), int(e["loop_nests"]), int(e["functions"]), int(e["library_calls"])
                )
                for e in data["graphs"]
            ]
            breaks = [
                GraphBreak(
                    str(e["graph"]),
                    str(e["reason"]),
                    str(e["advice"]),
                    str(e["file"]),
                    int(e["line"]),
                )
                for e in data["breaks"]
            ]
            recompiles = [
                Recompile(
                    str(e["graph"]), list(map(str, e["reasons"])), str(e["file"]), int(e["line"])
                )
                for e in data["recompiles"]
            ]
            return cls(str(data["graph"]), counts, breaks, recompiles, str(data["problem"]))

    def to_data(self) -> dict[str, Any]:
        """The form in which a trace's header holds it."""
        lists: dict[str, Sequence[GraphCounts | GraphBreak | Recompile]] = {
            "graphs": self.graphs,
            "breaks": self.breaks,
            "recompiles": self.recompiles,
        }
        return self._asdict() | {
            key: [each._asdict() for each in items] for key, items in lists.items()
        }


def _count(name: str, events: Sequence[GraphEvent]) -> GraphCounts:
    backends = [
        store.backend for each in events if isinstance(each, Lowered) for store in each.stores
    ]
    merges = sum(isinstance(each, Fusion) and not each.refusal for each in events)
    functions, calls = sum(isinstance(each, Emitted) for each in events), backends.count(LIBRARY)
    return GraphCounts(name, len(backends) - calls - merges, functions, calls)
