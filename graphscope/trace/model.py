"""The trace, and the graph as it stood at any step."""

from __future__ import annotations

import bisect
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from graphscope.base.errors import GraphscopeError, suggestion
from graphscope.ir.graph import Graph, Source
from graphscope.ir.records import Op
from graphscope.ir.steps import CodePlace, Step
from graphscope.ir.types import plural


@dataclass(frozen=True)
class Header:
    """What was asked of the compiler."""

    options: Mapping[str, Any]
    backends: Mapping[str, str | None]  # in priority order, each with the host that it runs on
    rules: Mapping[str, str]  # what each rule does


@dataclass
class PassRun:
    """One pass as it ran."""

    name: str
    stage: str
    doc: str
    source: CodePlace | None
    offset: int  # how many steps came before it
    inferred: bool = False  # from snapshots, so the steps are our reading of what it did
    steps: list[Step] = field(default_factory=list)
    seconds: float | None = None  # known only to the process that compiled
    fingerprint: str | None = None  # of the graph at its end; known only to a trace file

    @property
    def end(self) -> int:
        return self.offset + len(self.steps)


class Snapshot(Graph):
    """The graph at one position of a trace. If that was one step by name, it knows the step."""

    def __init__(self, source: Source, step: Step | None) -> None:
        super().__init__(source)
        self._step = step


class Trace:
    """The first graph and every step. `status` is `ok`, `failed` or `unfinished`."""

    def __init__(self, first: Graph, header: Header) -> None:
        self.steps: list[Step] = []
        self.passes: list[PassRun] = []
        self.status: Literal["ok", "failed", "unfinished"] = "unfinished"
        self.error: str | None = None
        self._header = header
        self._source = first._source
        self._checkpoints = [first._copy()._tables]
        # Copies cost memory in proportion to the graph, so larger graphs get fewer.
        self._spacing = max(256, len(first._tables["op"]) // 8)
        self._ops: dict[int, Op] = dict(first._tables["op"])  # each op as it first appeared

    def at(self, step: int | str) -> Graph:
        """An independent copy of the graph at `start`, at `end`, or after a step: by number, the
        last of a pass (`PASS`), or the Nth of a pass (`PASS:N`)."""
        number = self._position(step)
        while len(self._checkpoints) <= number // self._spacing:
            reached = (len(self._checkpoints) - 1) * self._spacing
            self._checkpoints.append(self._replay(reached, reached + self._spacing, None)._tables)
        named = self.steps[number - 1] if number and self._names_one_step(step) else None
        return self._replay(number - number % self._spacing, number, named)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a trace file, and any computed weights into the folder `<path>.weights`."""
        from graphscope.trace.file.writer import save_trace

        save_trace(self, path)

    def __repr__(self) -> str:
        return f"<Trace {self._source.name!r}: {plural(len(self.steps), 'step')}, {self.status}>"

    # The rest is for graphscope's own layers, and is not promised to anyone else.

    def _replay(self, start: int, stop: int, step: Step | None) -> Graph:
        graph = Snapshot(self._source, step)._fill_from(self._checkpoints[start // self._spacing])
        for each in self.steps[start:stop]:
            for change in each.changes:
                graph._write(change.table, change.key, change.after)
        return graph

    def _position(self, step: int | str) -> int:
        """How many steps have been taken at this place."""
        text, where = str(step), self._source.name
        if text in ("start", "end"):
            return 0 if text == "start" else len(self.steps)
        if _is_count(text.removeprefix("-")):
            if not 0 <= int(text) <= len(self.steps):
                raise GraphscopeError(
                    f"{where}: there is no step {text}; the last is {len(self.steps)}."
                )
            return int(text)
        if any(run.name == text for run in self.passes) or ":" not in text:
            return self._pass(text).end
        name, _, index = text.rpartition(":")
        run = self._pass(name)
        if not _is_count(index) or int(index) > len(run.steps):
            count = plural(len(run.steps), "step")
            raise GraphscopeError(f"{where}: there is no step {text}; {name} has {count}.")
        return run.offset + int(index)

    def _names_one_step(self, step: int | str) -> bool:
        text = str(step)
        if text in ("start", "end") or any(run.name == text for run in self.passes):
            return False
        return int(text.rpartition(":")[2]) > 0

    def _pass(self, name: str) -> PassRun:
        for run in self.passes:
            if run.name == name:
                return run
        hint = suggestion(name, (run.name for run in self.passes))
        raise GraphscopeError(f"{self._source.name}: no pass named {name!r} ran; {hint}")

    def _pass_of(self, number: int) -> PassRun:
        return self.passes[bisect.bisect_left(self.passes, number, key=lambda run: run.end)]

    def _begin(
        self, name: str, stage: str, doc: str, source: CodePlace | None, inferred: bool = False
    ) -> None:
        self.passes.append(PassRun(name, stage, doc, source, len(self.steps), inferred))

    def _add(self, step: Step) -> None:
        self.passes[-1].steps.append(step)
        self.steps.append(step)
        for change in step.changes:
            if change.before is None and isinstance(change.after, Op):
                self._ops[change.after.id] = change.after

    def _finish(self, error: str | None) -> None:
        self.status, self.error = ("ok" if error is None else "failed"), error


def _is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 19
