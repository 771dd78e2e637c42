"""The IslandRunner, which builds and runs one island of a program."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from graphscope.backends.onnxruntime.threads import thread_pool
from graphscope.base.errors import (
    CompileError,
    GraphscopeError,
    InvariantError,
    RunError,
    WeightsError,
)
from graphscope.compiler.builds import BuildCache, IslandBuild
from graphscope.ir.islands import IslandModel, LiveIsland, slot_name
from graphscope.ops.inference.whole_graph import infer_graph
from graphscope.plugin import Backend
from graphscope.rewrite.failures import describe_plugin_error
from graphscope.rewrite.passes import source_location


@dataclass
class IslandRunner:
    """Runs one island, building it on first use and naming it in any error."""

    model: IslandModel
    island: LiveIsland
    backend: Backend
    builds: BuildCache
    has_pool: bool  # whether its ONNX Runtime session may have a thread pool
    build: IslandBuild | None = None

    def __post_init__(self) -> None:
        self.reads, self.writes = (
            self.model.inputs_of(self.island),
            self.model.outputs_of(self.island),
        )

    def run(self, live: Mapping[int, Any]) -> dict[int, Any]:
        """Run the island on the live values, and return those that it writes. Both are by id."""
        if not self.writes:
            return {}
        try:
            if self.build is None:
                with thread_pool(self.has_pool):
                    self.build = self.builds.get(self.backend, self.model.extract(self.island))
            results = self.build.run([live[value] for value in self.reads])
        except WeightsError:
            raise
        except (Exception, SystemExit) as error:
            raise self._explain(error) from error
        return dict(zip(self.writes, results, strict=True))

    def _explain(self, error: BaseException) -> GraphscopeError:
        """Turn a backend's exception into an error that names the island.

        A GraphscopeError means bad data, and becomes a RunError. Anything else is the backend's
        fault.
        """
        where = f"{self.model.graph.source.name}: island {self.island.label} on {self.backend.name}"
        if isinstance(error, GraphscopeError) and not isinstance(error, InvariantError):
            cause = self._describe_invalid_op() or self._restore_names(str(error))
            return RunError(f"{where}: {cause.removesuffix('.')}.")
        cause = describe_plugin_error(error, source_location(self.backend.build))
        return CompileError(f"{where} failed: {self._restore_names(cause)}.")

    def _describe_invalid_op(self) -> str | None:
        """Describe the island's first op that fails shape inference, if there is one.

        Inference says what is wrong in plainer words than a kernel that trips on it.
        """
        problems = infer_graph(self.model.extract(self.island)).problems
        texts = (f"{op.name} does not accept its operands: {why}" for op, why in problems)
        return next(texts, None)

    def _restore_names(self, text: str) -> str:
        """Replace the island's slot names in a message by the model's names for those values."""
        names = {slot_name(v): self.model.graph.value(v).name for v in (*self.reads, *self.writes)}
        return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)
