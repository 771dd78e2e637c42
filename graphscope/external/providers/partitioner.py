"""The interface of a provider's partitioner, and the one that asks the real provider."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from graphscope.base.files import write_bytes
from graphscope.base.progress import report_progress
from graphscope.external.compiler_process import (
    CompilerProcess,
    require_exportable,
    require_weights,
)
from graphscope.external.providers.adapter import ProviderAdapter
from graphscope.external.providers.answer import ProviderAnswer, answer_from
from graphscope.external.providers.catalogue import CPU
from graphscope.external.providers.log_format import LoggedNode, latest_verdicts, parse_log
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT


class ProviderPartitioner(ABC):
    """Says where a provider puts the ops of one model, as it was loaded or after edits."""

    name: str  # the provider's
    title: str  # its versions, or the log's name; known after the first answer
    is_real: bool  # if not, its answers about an edited model are predictions

    @abstractmethod
    def answer(self, graph: Graph, *, is_edited: bool) -> ProviderAnswer:
        """Partition a graph. Raises ExternalCompilerFailed if the provider fails."""


class LivePartitioner(ProviderPartitioner):
    """Asks the provider in a child process: about the user's own file, where that is possible."""

    is_real = True

    def __init__(self, process: CompilerProcess, loaded: Graph) -> None:
        from graphscope.formats.onnx.edited import SourceFile, WrittenTensors

        assert isinstance(process.adapter, ProviderAdapter)
        self._process, self._provider = process, process.adapter.provider
        self.name, self.title = process.name, ""
        self._source = SourceFile(loaded)
        self._written: WrittenTensors = {}
        require_exportable(loaded, self.name)
        require_weights(loaded)

    def answer(
        self,
        graph: Graph,
        *,
        is_edited: bool,
        in_full: bool = False,
        options: Mapping[str, str] | None = None,
    ) -> ProviderAnswer:
        """Partition a graph, with further `options`; and compile it too, if asked to `in_full`."""
        report_progress(f"{'compiling on' if in_full else 'asking'} {self.name}")
        path = self.file_for(graph, is_edited=is_edited)
        groups, log, failure = self._process.call("partition", path, in_full, dict(options or {}))
        self.title = self._process.version
        own = [[LoggedNode(*node) for node in nodes] for name, nodes in groups if name != CPU]
        left = [LoggedNode(*node) for name, nodes in groups if name == CPU for node in nodes]
        compiles = self._provider.compiles or any(len(nodes) > 1 for nodes in own)
        taken = [(node, n if compiles else None) for n, nodes in enumerate(own) for node in nodes]
        verdicts = [verdict for session in parse_log(log) for verdict in session.verdicts]
        if failure:
            passed, failed = latest_verdicts(verdicts)
            answer = answer_from(graph, self.name, ((n, None) for n in passed), failed, verdicts)
            return replace(answer, failure=failure)
        answer = answer_from(graph, self.name, taken, left, verdicts)
        # The groups of bodies are listed too, and those are not counted.
        has_bodies = any(op.bodies for op in graph.ops(ROOT))
        answer.partitions = len(own) if compiles and not has_bodies else None
        return answer

    def file_for(self, graph: Graph, *, is_edited: bool) -> Path:
        """Return a file of the graph in which every node has its op's name."""
        if not is_edited and self._source.has_our_names():
            return self._process.file_for(self._source.loaded, as_loaded=True)
        path = self._process.folder / "model.onnx"
        try:
            with open(path.with_suffix(".data"), "ab") as data:
                model = self._source.build(graph, (Path(data.name).name, data), self._written)
        except OSError:
            self._process.require_room()
            raise
        write_bytes(path, model.SerializeToString())
        return path
