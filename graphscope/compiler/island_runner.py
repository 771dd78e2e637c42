"""One island of a program: built on its first run, and blamed by name when it fails."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from graphscope.backends.onnxruntime.threads import thread_pool
from graphscope.base.errors import (
    BuildError,
    CompileError,
    DataDependentError,
    GraphscopeError,
    InvariantError,
    RunError,
    WeightsError,
)
from graphscope.compiler.builds import Build, Builds
from graphscope.ir.islands import IslandModel, LiveIsland, slot_name
from graphscope.ir.records import ROOT
from graphscope.ir.types import static_shape
from graphscope.ops.inference.whole_graph import infer_graph
from graphscope.plugin import Backend
from graphscope.rewrite.failures import describe_plugin_error
from graphscope.rewrite.passes import place_of

_OUT_OF_MEMORY = re.compile(r"(?i)bad_alloc|(failed|unable) to allocate|out of memory")


class IslandRunner:
    def __init__(
        self,
        model: IslandModel,
        island: LiveIsland,
        backend: Backend,
        builds: Builds,
        has_pool: bool,
    ) -> None:
        self.model, self.island, self.backend, self.builds = model, island, backend, builds
        self.reads, self.writes = model.reads(island), model.writes(island)
        self.build: Build | None = None
        self._has_pool = has_pool

    def run(self, live: Mapping[int, Any]) -> dict[int, Any]:
        if not self.writes:
            return {}
        try:
            if self.build is None:
                with thread_pool(self._has_pool):
                    self.build = self.builds.get(self.backend, self.model.extract(self.island))
            results = self.build.run([live[value] for value in self.reads])
        except WeightsError:
            raise
        except (Exception, SystemExit) as error:
            raise self._blame(error) from error
        return dict(zip(self.writes, results, strict=True))

    def _blame(self, error: BaseException) -> GraphscopeError:
        """A backend reports bad data with a GraphscopeError. Anything else is its own fault."""
        where = f"{self.model.graph.source.name}: island {self.island.label} on {self.backend.name}"
        if isinstance(error, GraphscopeError) and not isinstance(error, InvariantError):
            invalid = self._invalid_op()
            cause = (invalid or self._with_names(str(error))).removesuffix(".")
            was_running = self.build is not None and not isinstance(error, BuildError)
            on_data = was_running and not invalid and self._depends_on_data(cause)
            return (DataDependentError if on_data else RunError)(f"{where}: {cause}.")
        cause = self._with_names(describe_plugin_error(error, place_of(self.backend.build)))
        return CompileError(f"{where} failed: {cause}.")

    def _depends_on_data(self, cause: str) -> bool:
        """Whether other inputs could cure a failure: they set a size, an index or a condition."""
        graph = self.model.graph
        if _OUT_OF_MEMORY.search(cause):
            return False
        upstream, varying = {op.id for op in self.island.ops}, set[int | None]()
        for op in reversed(graph.ops(ROOT)):
            if op.id in upstream:
                upstream.update(graph.producer(v).id for v in op.inputs if v is not None)
        for op in (*graph.inputs(), *graph.ops(ROOT)):
            from_inputs = not op.computes or not varying.isdisjoint(op.inputs)
            # Were its operand's shape not fixed, that would have been found already.
            if op.id in upstream and from_inputs and op.kind not in ("Shape", "Size"):
                varying.update(value for value in op.outputs if value is not None)
        values = map(graph.value, varying)
        return any(static_shape(v.shape) is None or "float" not in str(v.dtype) for v in values)

    def _invalid_op(self) -> str | None:
        """Shape inference says what is wrong in plainer words than a kernel that trips on it."""
        problems = infer_graph(self.model.extract(self.island)).problems
        return next(
            (f"{op.name} does not accept its operands: {why}" for op, why in problems), None
        )

    def _with_names(self, text: str) -> str:
        names = {slot_name(v): self.model.graph.value(v).name for v in (*self.reads, *self.writes)}
        return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)
