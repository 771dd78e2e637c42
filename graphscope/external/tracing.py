"""Recording an external compiler's run as a trace."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, cast

from graphscope.base.errors import GraphscopeError, InvariantError, brief_error
from graphscope.base.garbage import fewer_collections
from graphscope.base.progress import report_progress
from graphscope.compiler.driver import apply_io_options
from graphscope.compiler.options import Options
from graphscope.external.compiler_process import (
    CompilerProcess,
    CompilerSettings,
    ExternalCompilerFailed,
)
from graphscope.external.events import CompilerEvent, DecisionEvent, Snapshot
from graphscope.external.inferred_trace import TraceBuilder
from graphscope.external.providers.adapter import ProviderAdapter
from graphscope.external.providers.compilation import ProviderCompiler
from graphscope.external.providers.partitioner import LivePartitioner
from graphscope.formats.dot import read_dot
from graphscope.ir.facts import SourceModule
from graphscope.ir.graph import Graph, Source
from graphscope.trace.model import Trace
from graphscope.trace.sections import TraceHeader

if TYPE_CHECKING:
    from graphscope.external.shared_weights import SharedWeights


def trace_compiler(
    name: str,
    graph: Graph,
    options: Options,
    all_passes: bool = False,
    on_pass: Callable[[Trace], object] = id,
    settings: CompilerSettings | None = None,
) -> Trace:
    """Start the external compiler with this name, and trace its run on `graph`."""
    with CompilerProcess(name, settings) as process:
        if isinstance(process.adapter, ProviderAdapter):
            return ProviderCompiler(LivePartitioner(process, graph), graph).trace(options)
        return trace_process(
            process, *prepare_model_file(process, graph, options), all_passes, on_pass
        )


def prepare_model_file(
    process: CompilerProcess, graph: Graph, options: Options
) -> tuple[Graph, Path]:
    """Apply the input and output options, and return the graph and a file of it to compile."""
    options.refuse_for(f"--with {process.name}")
    prepared = apply_io_options(graph, options)
    return prepared, process.file_for(prepared, as_loaded=prepared is graph)


@fewer_collections()
def trace_process(
    process: CompilerProcess,
    graph: Graph,
    model: Path,
    all_passes: bool = False,
    on_pass: Callable[[Trace], object] = id,
) -> Trace:
    """Trace a running compiler on `model`, the file of `graph`, with `on_pass` after each pass.

    Passes that changed nothing are kept only with `all_passes`. A failure ends the trace.
    """
    if isinstance(process.adapter, ProviderAdapter):
        fileless = Graph(Source(graph.source.name), graph.store)  # as its own may not be `model`
        return ProviderCompiler(LivePartitioner(process, fileless), fileless).trace(Options())
    from graphscope.external.shared_weights import SharedWeights  # which imports onnx

    builder: TraceBuilder | None = None
    weights = SharedWeights(process, graph, model)
    reader = _SnapshotReader(process, graph.source, weights)

    def builder_from(first: Graph) -> TraceBuilder:
        """The builder, begun with this graph if there is none yet."""
        options = {"compiler": process.name, "compiler_version": process.version}
        backends = dict.fromkeys(process.adapter.backends)
        header = TraceHeader(options | process.adapter.header_options(), backends, {})
        return builder or TraceBuilder(first, header)

    try:
        for _, group in groupby(process.events(weights.model), _pass_key):
            event = next(group)
            report_progress(name := event.pass_name)
            if isinstance(event, Snapshot):
                snapshot = reader.read(event)
                builder = builder_from(
                    _with_modules_of(graph, snapshot) if snapshot and not name else graph
                )
                if name:
                    builder.add_snapshot(
                        name,
                        snapshot,
                        event.note,
                        event.misses,
                        keep=all_passes and name != "remaining",
                    )
            else:
                builder = builder_from(graph)
                decisions = cast(Iterator[DecisionEvent], chain([event], group))  # noqa: B031
                try:
                    builder.add_decisions(name, decisions)
                except InvariantError as error:
                    raise ExternalCompilerFailed(str(error), name) from None
            on_pass(builder.trace)
    except ExternalCompilerFailed as failure:
        if failure.pass_name == "loading":
            text = f"{process.name} does not load it, even unoptimised: {failure}"
            raise GraphscopeError(f"{graph.source.name}: {text}.") from None
        builder = builder_from(graph)
        builder.fail(failure.pass_name or process.name, str(failure))
    return builder_from(graph).finish()


def _with_modules_of(source: Graph, snapshot: Graph) -> Graph:
    """Give a compiler's first snapshot the modules and lines of the source's ops, by name."""
    kind, facts = SourceModule.__name__, source.store.facts
    noted = {op.name: facts[op.id, kind] for op in source.ops() if (op.id, kind) in facts}
    for op in snapshot.ops() if noted else ():
        if op.name in noted:
            snapshot.store.write("fact", (op.id, kind), noted[op.name])
    return snapshot


def _pass_key(event: CompilerEvent) -> object:
    """A key that the decisions of one pass share, and that is unique for a snapshot."""
    return object() if isinstance(event, Snapshot) else event.pass_name


class _SnapshotReader:
    """Reads each snapshot's file wholly into memory, since the file is about to go."""

    def __init__(self, process: CompilerProcess, source: Source, weights: SharedWeights) -> None:
        self._process, self._weights = process, weights
        self._source = Source(source.name)  # no source file has its weights
        self._last = b""

    def read(self, snapshot: Snapshot) -> Graph | None:
        """The snapshot's graph; None if it has no file, or the same as the last."""
        if not snapshot.file:
            return None
        path, name = Path(snapshot.file), self._source.name
        data = path.read_bytes()
        try:
            if path.suffix == ".dot":
                return read_dot(data, self._source, labels=False)
            from graphscope.formats.onnx.parse import parse_model
            from graphscope.formats.onnx.reader import graph_from_model

            path.unlink()
            if data == self._last:
                return None
            self._last, model = data, parse_model(data, name)
            graph = graph_from_model(model, self._source, self._weights.model.parent)
            return self._weights.restore(model, graph)
        except GraphscopeError as error:
            self._process.require_room()
            cause = brief_error(error).removeprefix(f"{name}: ")
            raise ExternalCompilerFailed(
                f"it left an invalid model ({cause})", snapshot.pass_name
            ) from None
