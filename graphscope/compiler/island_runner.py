"""One island of a program: built on its first run, and blamed by name when it fails."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from graphscope.backends.onnxruntime.threads import thread_pool
from graphscope.base.errors import (
    CompileError,
    GraphscopeError,
    InvariantError,
    RunError,
    WeightsError,
)
from graphscope.compiler.builds import Build, Builds
from graphscope.ir.islands import IslandModel, LiveIsland, slot_name
from graphscope.ops.inference.whole_graph import infer_graph
from graphscope.plugin import Backend
from graphscope.rewrite.failures import describe_plugin_error
from graphscope.rewrite.passes import place_of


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
            cause = self._invalid_op() or self._with_names(str(error))
            return RunError(f"{where}: {cause.removesuffix('.')}.")
        cause = self._with_names(describe_plugin_error(error, place_of(self.backend.build)))
        return CompileError(f"{where} failed: {cause}.")

    def _invalid_op(self) -> str | None:
        """Shape inference says what is wrong in plainer words than a kernel that trips on it."""
        problems = infer_graph(self.model.extract(self.island)).problems
        return next(
            (f"{op.name} does not accept its operands: {why}" for op, why in problems), None
        )

    def _with_names(self, text: str) -> str:
        names = {slot_name(v): self.model.graph.value(v).name for v in (*self.reads, *self.writes)}
        return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)
