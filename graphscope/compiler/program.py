"""A compiled graph: islands in order, each built on its first run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from graphscope.backends.hosts import HOSTS
from graphscope.backends.onnxruntime import ONNXRUNTIME
from graphscope.backends.onnxruntime.threads import islands_with_pools
from graphscope.base.errors import GraphscopeError, ShapeError
from graphscope.compiler.builds import Builds
from graphscope.compiler.inputs import bind_inputs, shapes_wanted
from graphscope.compiler.island_runner import IslandRunner
from graphscope.ir.facts import UNSUPPORTED, Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.islands import IslandModel, LiveIsland
from graphscope.ir.records import ROOT, Op
from graphscope.ir.types import Shape, format_shape
from graphscope.ops.dialects import require_model
from graphscope.ops.runtime.batches import join_items, split_items
from graphscope.ops.schema import schema_of
from graphscope.passes.assign import assign_backends
from graphscope.passes.fusion import fuse_islands
from graphscope.plugin import Backend
from graphscope.rewrite.editor import Editor

Reshape = Callable[[Mapping[str, Shape]], "Program"]
_RunIsland = Callable[[IslandRunner, Mapping[int, Any]], dict[int, Any]]
_MAX_VARIANTS = 8
_MAX_COMPARED = 100  # arrays; past that a copy is cheaper than comparing each pair


@dataclass(frozen=True)
class ProgramIsland:
    id: int  # the number in its label: 13 for I13
    backend: str
    ops: tuple[Op, ...]


class Program:
    """What `compile` returns. `islands` are in execution order."""

    def __init__(
        self, graph: Graph, backends: Sequence[Backend], reshape: Reshape | None = None
    ) -> None:
        require_model(graph)
        self.graph = graph
        self._backends = {backend.name: backend for backend in (*HOSTS, *backends)}
        self._model = IslandModel(_with_hosts_for_the_rest(graph))
        self._order = self._model.in_execution_order()
        self.islands = [ProgramIsland(i.number, i.backend, tuple(i.ops)) for i in self._order]
        self._runners: list[IslandRunner] | None = None
        self._builds = Builds(len(self._order))
        self._reshape = reshape
        self._takes_bytes: Sequence[str] = ()
        self._for_bytes: Callable[[Sequence[str]], Program] | None = None
        self._variants: dict[Hashable, Program] = {}

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Inputs by name in, outputs by name out.

        If an input has other sizes than those compiled for, the model is compiled again for them,
        and only the islands that differ are built again. `graph` and `islands` stay as they are.
        """
        return self._run(inputs, IslandRunner.run)

    def _run(self, inputs: Mapping[str, Any], run: _RunIsland) -> dict[str, Any]:
        graph, given = self._model.graph, inputs if isinstance(inputs, Mapping) else {}
        names = tuple(n for n in self._takes_bytes if getattr(given.get(n), "dtype", "") == "uint8")
        if names and self._for_bytes:
            return self._variant(names, partial(self._for_bytes, names))._run(inputs, run)
        whole = bind_inputs(graph, inputs)
        items = [bind_inputs(graph, item) for item in split_items(graph, inputs)]
        if shapes_wanted(graph, items[0]) and (shapes := shapes_wanted(graph, whole)):
            variant = self._variant(tuple(shapes.items()), partial(self._compile_for, shapes))
            return variant._run(inputs, run)
        return join_items(graph, [self._run_item(live, run) for live in items])

    def _run_item(self, live: dict[int, Any], run: _RunIsland) -> dict[str, Any]:
        """Each value is let go as soon as its last reader has run."""
        graph = self._model.graph
        if self._runners is None:
            on_onnxruntime = [each for each in self._order if self._may_use_threads(each)]
            pooled = set(islands_with_pools(on_onnxruntime))
            self._runners = [
                IslandRunner(
                    self._model, each, self._backend_of(each), self._builds, each in pooled
                )
                for each in self._order
            ]
        outputs = {op.name: graph.value(op.inputs[0]).id for op in graph.outputs()}
        unread = Counter(
            [*outputs.values(), *(v for runner in self._runners for v in runner.reads)]
        )
        given = list(live.values())
        for runner in self._runners:
            live |= run(runner, live)
            for value in runner.reads:
                unread[value] -= 1
                if not unread[value]:
                    del live[value]
        results: dict[str, Any] = {}
        for name, value in outputs.items():
            constant = graph.constant(value)
            data = constant.array() if constant else live[value]
            results[name] = _owned(data, given)
            given.append(results[name])
        return results

    def _variant(self, key: Hashable, compile_it: Callable[[], Program]) -> Program:
        variant = self._variants.pop(key, None) or compile_it()
        self._variants[key] = variant
        if len(self._variants) > _MAX_VARIANTS:
            del self._variants[next(iter(self._variants))]
        return variant

    def _compile_for(self, shapes: Mapping[str, Shape]) -> Program:
        own = {op.name: self.graph.value(op.outputs[0]).shape for op in self.graph.inputs()}
        name = next(name for name in shapes if shapes[name] != own[name])
        misfit = (
            f"{self.graph.source.name}: input {name!r} has shape {format_shape(shapes[name])}, "
            f"not {format_shape(own[name])}"
        )
        if self._reshape is None:
            raise GraphscopeError(f"{misfit}; for new sizes, compile the model with --shape.")
        try:
            variant = self._reshape(shapes)
        except ShapeError as error:
            raise GraphscopeError(f"{misfit}, and then {error}.") from None
        self._builds.start_comparing()
        variant._builds, variant._reshape = self._builds, None
        return variant

    def _may_use_threads(self, island: LiveIsland) -> bool:
        backend = self._backend_of(island)
        return ONNXRUNTIME.name in (backend.name, backend.runs_on)

    def _backend_of(self, island: LiveIsland) -> Backend:
        if island.backend in self._backends:
            return self._backends[island.backend]
        op, where = island.ops[0], self.graph.source.name
        affinity = self._model.graph.fact(op, Affinity)
        if island.backend != UNSUPPORTED or affinity is None:
            raise GraphscopeError(
                f"{where}: {op.name} is on {island.backend}, which is not loaded; give --plugin."
            )
        reasons = "; ".join(text for _, _, text in affinity.declined)
        hint = "; --plugin can give it a kernel, or --output cut the model before it"
        known = schema_of(self.graph, op) is not None
        raise GraphscopeError(
            f"{where}: no backend can run {op.name} ({reasons}){hint * (not known)}."
        )


def _with_hosts_for_the_rest(graph: Graph) -> Graph:
    """A graph taken from before the end of `assign` runs its unassigned ops on the hosts."""
    if all((op.id, Affinity.__name__) in graph.store.facts for op in graph.ops(ROOT)):
        return graph
    editor = Editor(graph.copy(), lambda step: None)
    assign_backends(HOSTS).function(editor)
    fuse_islands(HOSTS).function(editor)
    return editor.graph


def _owned(data: Any, others: Sequence[Any]) -> Any:
    """The caller may write to a result, so it must not be a weight, an input or another result."""
    if not isinstance(data, np.ndarray):
        return data
    shared = len(others) > _MAX_COMPARED or any(
        isinstance(x, np.ndarray) and np.may_share_memory(data, x) for x in others
    )
    return data.copy() if shared or not data.flags.writeable else data
