"""The Program: a compiled graph that runs its islands in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from graphscope.backends.hosts import HOSTS
from graphscope.backends.numpy import NUMPY
from graphscope.backends.onnxruntime import ONNXRUNTIME
from graphscope.backends.onnxruntime.threads import islands_with_pools
from graphscope.base.display import Displayed
from graphscope.base.errors import GraphscopeError, ShapeError
from graphscope.compiler.builds import BuildCache
from graphscope.compiler.inputs import bind_inputs, new_shapes
from graphscope.compiler.island_runner import IslandRunner
from graphscope.ir.facts import UNSUPPORTED, Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.islands import IslandModel, LiveIsland
from graphscope.ir.records import ROOT, Op
from graphscope.ir.types import Shape, format_shape
from graphscope.ops.dialects import require_model
from graphscope.ops.runtime.batches import join_item_outputs, split_into_items
from graphscope.ops.schema import schema_of
from graphscope.passes.assign import assign_backends
from graphscope.passes.fusion import fuse_islands
from graphscope.plugin import Backend
from graphscope.rewrite.editor import Editor

_RunIsland = Callable[[IslandRunner, Mapping[int, Any]], dict[int, Any]]
_MAX_VARIANTS = 8
_MAX_COMPARED = 100  # arrays; past that a copy is cheaper than comparing each pair


@dataclass(frozen=True)
class ProgramIsland:
    """One island of a Program, as users see it."""

    id: int  # the number in its label: 13 for I13
    backend: str
    ops: tuple[Op, ...]


class Program(Displayed):
    """A compiled graph that can be run, as `compile` returns it.

    `islands` are in execution order, and each is built on its first run.
    """

    def __init__(
        self,
        graph: Graph,
        backends: Sequence[Backend],
        *,
        reshape: Callable[[Mapping[str, Shape], BuildCache], Program] | None = None,
        uint8_inputs: Sequence[str] = (),
        compile_for_uint8: Callable[[Sequence[str]], Program] | None = None,
        builds: BuildCache | None = None,
        on_numpy: Sequence[str] = (),
    ) -> None:
        """`reshape` compiles the source model for other input shapes, sharing a build cache.
        `compile_for_uint8` compiles it to take uint8 for some of `uint8_inputs`.
        `on_numpy` has globs of ops that are to run on numpy, if they have no backend yet."""
        require_model(graph)
        self.graph = graph
        self._backends = {backend.name: backend for backend in (*HOSTS, *backends)}
        self._model = IslandModel(_assign_rest_to_hosts(graph, on_numpy))
        self._order = self._model.in_execution_order()
        self.islands = [ProgramIsland(i.number, i.backend, tuple(i.ops)) for i in self._order]
        self._builds = builds or BuildCache(len(self._order))
        self._reshape = reshape
        self._uint8_inputs, self._for_uint8 = uint8_inputs, compile_for_uint8
        self._variants: dict[Hashable, Program] = {}

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Run the model on inputs by name, and return its outputs by name.

        If an input has other sizes than those compiled for, the model is compiled again for them,
        and only the islands that differ are built again. `graph` and `islands` stay as they are.
        """
        return self.run_with(inputs, IslandRunner.run)

    def run_with(self, inputs: Mapping[str, Any], run: _RunIsland) -> dict[str, Any]:
        """Like `run`, but call `run(runner, live_values)` to run each island. Not public API."""
        graph, given = self._model.graph, inputs if isinstance(inputs, Mapping) else {}
        names = tuple(n for n in self._uint8_inputs if getattr(given.get(n), "dtype", 0) == "uint8")
        if names and self._for_uint8:
            return self._variant(names, partial(self._for_uint8, names)).run_with(inputs, run)
        whole = bind_inputs(graph, inputs)
        items = [bind_inputs(graph, item) for item in split_into_items(graph, inputs)]
        if new_shapes(graph, items[0]) and (shapes := new_shapes(graph, whole)):
            variant = self._variant(tuple(shapes.items()), partial(self._recompile, shapes))
            return variant.run_with(inputs, run)
        return join_item_outputs(graph, [self._run_item(live, run) for live in items])

    @cached_property
    def _runners(self) -> list[IslandRunner]:
        """A runner for each island, in execution order. Raises if an island has no backend."""
        backends = {each: self._backend_of(each) for each in self._order}
        threaded = [i for i, on in backends.items() if ONNXRUNTIME.name in (on.name, on.runs_on)]
        pooled = set(islands_with_pools(threaded))
        return [
            IslandRunner(self._model, island, backend, self._builds, island in pooled)
            for island, backend in backends.items()
        ]

    def _run_item(self, live: dict[int, Any], run: _RunIsland) -> dict[str, Any]:
        """Run every island once, on a whole batch or on one item of a split batch.

        Each value is freed as soon as its last reader has run.
        """
        graph = self._model.graph
        outputs = {op.name: graph.value(op.inputs[0]).id for op in graph.outputs()}
        unread = Counter([*outputs.values(), *(v for each in self._runners for v in each.reads)])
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
            results[name] = _copy_if_shared(data, given)
            given.append(results[name])
        return results

    def _variant(self, key: Hashable, compile_new: Callable[[], Program]) -> Program:
        """Return the cached recompilation for `key`, compiling it if it is not among the recent."""
        variant = self._variants.pop(key, None) or compile_new()
        self._variants[key] = variant
        if len(self._variants) > _MAX_VARIANTS:
            del self._variants[next(iter(self._variants))]
        return variant

    def _recompile(self, shapes: Mapping[str, Shape]) -> Program:
        """Compile a variant for these input shapes, or raise an error that names the input."""
        own = {op.name: self.graph.value(op.outputs[0]).shape for op in self.graph.inputs()}
        name = next(name for name in shapes if shapes[name] != own[name])
        mismatch = (
            f"{self.graph.source.name}: input {name!r} has shape {format_shape(shapes[name])}, "
            f"not {format_shape(own[name])}"
        )
        if self._reshape is None:
            raise GraphscopeError(f"{mismatch}; for new sizes, compile the model with --shape.")
        try:
            variant = self._reshape(shapes, self._builds)
        except ShapeError as error:
            raise GraphscopeError(f"{mismatch}, and then {error}.") from None
        self._builds.enable_reuse()
        return variant

    def _backend_of(self, island: LiveIsland) -> Backend:
        """Return an island's backend, or raise if it is not loaded or no backend took the op."""
        if island.backend in self._backends:
            return self._backends[island.backend]
        op, where = island.ops[0], self.graph.source.name
        affinity = self._model.graph.fact(op, Affinity)
        if island.backend != UNSUPPORTED or affinity is None:
            raise GraphscopeError(
                f"{where}: {op.name} is on {island.backend}, which is not loaded; give --plugin."
            )
        reasons = "; ".join(text for _, _, text in affinity.declined)
        advice = "; --plugin can give it a kernel, or --output cut the model before it"
        hint = advice if schema_of(self.graph, op) is None else ""
        raise GraphscopeError(f"{where}: no backend can run {op.name} ({reasons}){hint}.")


def _assign_rest_to_hosts(graph: Graph, on_numpy: Sequence[str]) -> Graph:
    """Return the graph with any unassigned ops put on the host backends, in a copy.

    A graph taken from a trace before the end of `assign` has such ops.
    """
    if all((op.id, Affinity.__name__) in graph.store.facts for op in graph.ops(ROOT)):
        return graph
    editor = Editor(graph.copy(), lambda step: None)
    assign_backends(HOSTS, dict.fromkeys(on_numpy, NUMPY)).function(editor)
    fuse_islands(HOSTS).function(editor)
    return editor.graph


def _copy_if_shared(data: Any, others: Sequence[Any]) -> Any:
    """Copy an output that is read-only or may share memory with one of `others`.

    The caller may write to it, so it must not be a weight, an input or another output.
    """
    if not isinstance(data, np.ndarray):
        return data
    shared = len(others) > _MAX_COMPARED or any(
        isinstance(x, np.ndarray) and np.may_share_memory(data, x) for x in others
    )
    return data.copy() if shared or not data.flags.writeable else data
