"""The trace, and the graph as it stood at any step."""

from __future__ import annotations

import bisect
import os
from pathlib import Path

from graphscope.base.display import Displayed
from graphscope.base.errors import GraphscopeError, did_you_mean
from graphscope.base.wording import plural
from graphscope.ir.graph import Graph, Source
from graphscope.ir.steps import CodeLocation, Step
from graphscope.ir.store import GraphStore
from graphscope.trace.file.writer import IncrementalTraceWriter, open_trace_writer
from graphscope.trace.lineage.op_lineage import Lineage
from graphscope.trace.sections import PassRun, Status, TraceHeader


class StepGraph(Graph):
    """The graph after `position` steps of a trace.

    `step` is the last of those, if it was asked for itself, and not as the end of a pass.
    """

    def __init__(self, source: Source, store: GraphStore, position: int, step: Step | None) -> None:
        super().__init__(source, store)
        self.position, self.step = position, step


class Trace(Displayed):
    """A recorded compilation: the first graph and every step.

    `status` is `ok`, `failed` or `unfinished`.
    """

    def __init__(self, first: Graph, header: TraceHeader) -> None:
        self.steps: list[Step] = []
        self.passes: list[PassRun] = []
        self.status: Status = "unfinished"
        self.error: str | None = None
        self.header = header
        self.source = first.source
        self.first = Graph(first.source, first.store.copy(with_caches=False))  # never to be edited
        self._checkpoints = [self.first.store]
        # Copies cost memory in proportion to the graph, so larger graphs get fewer.
        self._spacing = max(256, len(first.store.ops) // 8)
        self.lineage = Lineage(first.store.ops.values())
        self.known_ops = self.lineage.ops  # by id, each as it first appeared

    def at(self, step: int | str) -> Graph:
        """An independent copy of the graph at `start`, at `end`, or after a step: by number, the
        last of a pass (`PASS`), or the Nth of a pass (`PASS:N`)."""
        number = self.position(step)
        while len(self._checkpoints) <= number // self._spacing:
            reached = (len(self._checkpoints) - 1) * self._spacing
            self._checkpoints.append(self._replay(reached, reached + self._spacing, None).store)
        named = self.steps[number - 1] if number and self.names_one_step(step) else None
        return self._replay(number - number % self._spacing, number, named)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a trace file, and any computed weights into the folder `<path>.weights`."""
        with open_trace_writer(Path(path), self.at(0)) as writer:
            self.write_to(IncrementalTraceWriter(writer))

    def __repr__(self) -> str:
        return f"<Trace {self.source.name!r}: {plural(len(self.steps), 'step')}, {self.status}>"

    # The rest, with `header`, `source`, `first`, `lineage` and `known_ops`, is not public.

    def write_to(self, follower: IncrementalTraceWriter) -> None:
        """Write the passes that `follower` has not had yet."""
        follower.catch_up(self.first, self.header, self.passes, self.status, self.error)

    def _replay(self, start: int, stop: int, step: Step | None) -> Graph:
        """Build the graph at position `stop` from the checkpoint at position `start`."""
        store = self._checkpoints[start // self._spacing].copy(with_caches=False)
        graph = StepGraph(self.source, store, stop, step)
        for each in self.steps[start:stop]:
            for change in each.changes:
                graph.store.write(change.table, change.key, change.after)
        return graph

    def position(self, step: int | str) -> int:
        """Resolve a STEP, such as `end` or `PASS:N`, to the number of steps taken by then."""
        text, where, last = str(step), self.source.name, len(self.steps)
        if text in ("start", "end"):
            return 0 if text == "start" else last
        if _is_count(text.removeprefix("-")):
            if not 0 <= int(text) <= last:
                raise GraphscopeError(f"{where}: there is no step {text}; the last is {last}.")
            return int(text)
        if any(run.name == text for run in self.passes) or ":" not in text:
            return self.find_pass(text).end
        name, _, index = text.rpartition(":")
        run = self.find_pass(name)
        if not _is_count(index) or int(index) > len(run.steps):
            count = plural(len(run.steps), "step")
            raise GraphscopeError(f"{where}: there is no step {text}; {name} has {count}.")
        return run.offset + int(index)

    def names_one_step(self, step: int | str) -> bool:
        """Whether a STEP means one step, and not the start, the end or a whole pass."""
        text = str(step)
        if text in ("start", "end") or any(run.name == text for run in self.passes):
            return False
        return int(text.rpartition(":")[2]) > 0

    def find_pass(self, name: str) -> PassRun:
        """Find the first run of the pass with this name, or raise with a suggestion."""
        for run in self.passes:
            if run.name == name:
                return run
        hint = did_you_mean(name, (run.name for run in self.passes))
        raise GraphscopeError(f"{self.source.name}: no pass named {name!r} ran; {hint}")

    def pass_of(self, number: int) -> PassRun:
        """The pass that made the step with this number."""
        return self.passes[bisect.bisect_left(self.passes, number, key=lambda run: run.end)]

    def begin_pass(
        self, name: str, stage: str, doc: str, source: CodeLocation | None, inferred: bool = False
    ) -> None:
        """Start a new pass, to which the next steps will belong."""
        self.passes.append(PassRun(name, stage, doc, source, len(self.steps), inferred))

    def add_step(self, step: Step) -> None:
        """Append a step to the current pass."""
        self.lineage.add(step)  # first, since another thread may look at a step once it is listed
        self.passes[-1].steps.append(step)
        self.steps.append(step)

    def finish(self, error: str | None) -> None:
        """Mark the trace as complete: failed if there is an error, and otherwise ok."""
        self.status, self.error = ("ok" if error is None else "failed"), error


def _is_count(text: str) -> bool:
    """Whether the text is a non-negative decimal integer that fits in 64 bits."""
    return text.isascii() and text.isdigit() and len(text) < 19
