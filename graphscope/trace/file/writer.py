"""Writing a trace as JSON Lines, a line at a time, so that any prefix is a trace too."""

from __future__ import annotations

import gzip
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from graphscope.base.errors import GraphscopeError, brief_error
from graphscope.base.files import atomic_write, refuse_overwrite, undo_on_failure
from graphscope.compiler.observer import Observer
from graphscope.compiler.pipeline import Pipeline
from graphscope.ir.graph import Graph
from graphscope.ir.steps import CodeLocation, Step
from graphscope.ir.tensor import Tensor
from graphscope.rewrite.passes import GraphPass
from graphscope.trace.file.codec import FORMAT, VERSION, RecordEncoder, dumps
from graphscope.trace.file.fingerprint import Fingerprinter
from graphscope.trace.file.weights import WeightsWriter, describe_tensor
from graphscope.trace.sections import PassRun, Status, TraceHeader


class TraceWriter(Observer):
    """An observer that writes each event of a compilation as a line of a trace file.

    `tensor` encodes tensors. Without it the trace is for viewing only: nothing large is hashed or
    stored.
    """

    def __init__(self, file: IO[bytes], tensor: Callable[[Tensor], Any] | None = None) -> None:
        self._file = file
        self._encoder = RecordEncoder(tensor or partial(describe_tensor, hashed=False))
        self._fingerprint = Fingerprinter() if tensor else None
        self._steps = 0
        self._source: CodeLocation | None = None

    def start(self, graph: Graph, pipeline: Pipeline) -> None:
        self.start_with(graph, TraceHeader.of(pipeline))

    def start_with(self, graph: Graph, header: TraceHeader) -> None:
        """Write the header and the first graph."""
        self._write(
            t="header",
            format=FORMAT,
            version=VERSION,
            options=dict(header.options),
            sources=[{"path": graph.source.name, "sha256": graph.source.sha256}],
            backends=[{"name": name, "runs_on": host} for name, host in header.backends.items()],
            rules=[{"name": name, "doc": doc} for name, doc in header.rules.items()],
        )
        self._write(t="graph", set=[self._encoder.entry(*entry) for entry in graph.store.records()])

    def begin_pass(self, graph_pass: GraphPass | PassRun) -> None:
        self._source = graph_pass.source
        name, stage, doc = graph_pass.name, graph_pass.stage, graph_pass.doc
        inferred = {"inferred": True} if getattr(graph_pass, "inferred", False) else {}
        self._write(t="begin", name=name, stage=stage, doc=doc, source=self._source, **inferred)

    def step(self, step: Step) -> None:
        encoder, self._steps = self._encoder, step.number
        fields: dict[str, Any] = {"name": step.name, "outcome": step.outcome, "about": step.about}
        if step.changes:
            fields["set"] = [encoder.entry(c.table, c.key, c.after) for c in step.changes]
        if reason := step.reason:
            fields["reason"] = {"code": reason.code, "text": reason.text}
            if reason.details:
                fields["reason"]["details"] = encoder.fields(reason.details)
        if step.details:
            fields["details"] = encoder.fields(step.details)
        if step.veto is not None:
            fields["veto"] = step.veto
        if step.source != self._source:
            fields["source"] = step.source
        self._write(t="step", **fields)

    def end_pass(self, graph: Graph) -> None:
        fingerprint = self._fingerprint and self._fingerprint(graph)
        self._write(t="end", steps=self._steps, fingerprint=fingerprint)

    def done(self, error: str | None) -> None:
        self._write(t="done", status="ok" if error is None else "failed", error=error)

    def _write(self, **fields: Any) -> None:
        self._file.write(dumps(fields).encode() + b"\n")
        if not isinstance(self._file, gzip.GzipFile):
            self._file.flush()  # a pass that kills the process must not take its steps along


@contextmanager
def open_trace_writer(path: Path, graph: Graph) -> Iterator[TraceWriter]:
    """Open a trace file and its weights folder for writing.

    A new file grows line by line, so that a pass which hangs or crashes leaves its steps. An
    existing one is replaced only by a finished trace. One that cannot be written is removed.
    """
    refuse_overwrite(path, graph.source.files)
    weights, is_new = WeightsWriter(path), not os.path.lexists(path)
    try:
        with ExitStack() as stack:
            if not is_new:
                stack.enter_context(undo_on_failure(weights.discard))
            file: IO[bytes] = stack.enter_context(path.open("xb") if is_new else atomic_write(path))
            if path.suffix == ".gz":
                zipped = gzip.GzipFile("", "wb", 6, file, mtime=0)
                file = cast(IO[bytes], stack.enter_context(zipped))
            yield TraceWriter(file, weights)
    except (OSError, GraphscopeError) as error:
        if is_new and not isinstance(error, FileExistsError):
            weights.discard()
            with suppress(OSError):
                path.unlink()
        if isinstance(error, OSError):
            raise GraphscopeError(f"{path}: cannot write it ({brief_error(error)}).") from None
        raise
    with suppress(OSError):
        weights.remove_stale()


class IncrementalTraceWriter:
    """Writes a trace that is in memory: all at once, or as it gains whole passes."""

    def __init__(self, writer: TraceWriter) -> None:
        self._writer, self._passes_written = writer, 0
        self._graph: Graph | None = None

    def catch_up(
        self,
        first: Graph,
        header: TraceHeader,
        passes: Sequence[PassRun],
        status: Status,
        error: str | None,
    ) -> None:
        """Write the passes that have not been written yet, and the end if the trace has one."""
        writer = self._writer
        if self._graph is None:
            self._graph = first.copy()
            writer.start_with(self._graph, header)
        for run in passes[self._passes_written :]:
            if self._passes_written:
                writer.end_pass(self._graph)
            writer.begin_pass(run)
            self._passes_written += 1
            for step in run.steps:
                writer.step(step)
                for change in step.changes:
                    self._graph.store.write(change.table, change.key, change.after)
        if status != "unfinished":
            if self._passes_written:
                writer.end_pass(self._graph)
            writer.done(error)
