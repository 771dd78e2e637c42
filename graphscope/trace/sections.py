"""The parts of a trace around its steps: the header, and the run of each pass."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from graphscope.compiler.pipeline import Pipeline
from graphscope.ir.steps import CodeLocation, Step

Status = Literal["ok", "failed", "unfinished"]


@dataclass(frozen=True)
class TraceHeader:
    """The options, backends and rules that a compilation ran with."""

    options: Mapping[str, Any]
    backends: Mapping[str, str | None]  # in priority order, each with the host that it runs on
    rules: Mapping[str, str]  # what each rule does

    @classmethod
    def of(cls, pipeline: Pipeline) -> TraceHeader:
        backends = {backend.name: backend.runs_on for backend in pipeline.backends}
        rules = {rule.name: rule.doc for rule in pipeline.rules}
        return cls(pipeline.options.summary(), backends, rules)


@dataclass
class PassRun:
    """One run of a pass, with the steps that it took."""

    name: str
    stage: str
    doc: str
    source: CodeLocation | None
    offset: int  # how many steps came before it
    inferred: bool = False  # from snapshots, so the steps are our reading of what it did
    steps: list[Step] = field(default_factory=list)
    seconds: float | None = None  # known only to the process that compiled
    fingerprint: str | None = None  # of the graph at its end; known only to a trace file

    @property
    def end(self) -> int:
        """The number of steps taken by the end of this pass."""
        return self.offset + len(self.steps)
