"""A compiled graph: islands in order, each built on its first run."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphscope.backends.hosts import HOSTS
from graphscope.compiler.inputs import bind_inputs
from graphscope.ir.errors import GraphscopeError, RunError, WeightsError
from graphscope.ir.facts import UNSUPPORTED, Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.islands import IslandModel, LiveIsland, slot_name
from graphscope.ir.records import ROOT, Op
from graphscope.ops.interpret import Runner
from graphscope.ops.propagate import infer_graph
from graphscope.passes.assign import assign_backends
from graphscope.passes.fusion import fuse_islands
from graphscope.plugin import Backend
from graphscope.rewrite.editor import Editor


@dataclass(frozen=True)
class ProgramIsland:
    id: int  # the number in its label: 13 for I13
    backend: str
    ops: tuple[Op, ...]


class Program:
    """What `compile` returns. `islands` are in execution order."""

    def __init__(self, graph: Graph, backends: Sequence[Backend]) -> None:
        self.graph = graph
        self._backends = {backend.name: backend for backend in (*HOSTS, *backends)}
        self._model = IslandModel(_with_hosts_for_the_rest(graph))
        self._order = self._model.in_execution_order()
        self.islands = [ProgramIsland(i.number, i.backend, tuple(i.ops)) for i in self._order]
        self._stages: list[_Stage] | None = None

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Inputs by name in, outputs by name out."""
        graph = self._model.graph
        if self._stages is None:
            self._stages = [_Stage(self._model, i, self._backend_of(i)) for i in self._order]
        live = bind_inputs(graph, inputs)
        outputs = {op.name: graph.value(op.inputs[0]).id for op in graph.outputs()}
        unread = Counter([*outputs.values(), *(v for stage in self._stages for v in stage.reads)])
        given = list(live.values())
        for stage in self._stages:
            live |= stage.run(live)
            for value in stage.reads:
                unread[value] -= 1
                if not unread[value]:
                    del live[value]
        results: dict[str, Any] = {}
        for name, value in outputs.items():
            constant = graph.constant(value)
            data = constant.array() if constant else live[value]
            results[name] = _owned(data, [*given, *results.values()])
        return results

    def _backend_of(self, island: LiveIsland) -> Backend:
        if island.backend in self._backends:
            return self._backends[island.backend]
        op, where = island.ops[0], self.graph._source.name
        affinity = self._model.graph.fact(op, Affinity)
        if island.backend != UNSUPPORTED or affinity is None:
            raise GraphscopeError(
                f"{where}: {op.name} is on {island.backend}, which is not loaded."
            )
        reasons = "; ".join(text for _, _, text in affinity.declined)
        raise GraphscopeError(f"{where}: no backend can run {op.name} ({reasons}).")


class _Stage:
    def __init__(self, model: IslandModel, island: LiveIsland, backend: Backend) -> None:
        self.model, self.island, self.backend = model, island, backend
        self.reads, self.writes = model.reads(island), model.writes(island)
        self.runner: Runner | None = None

    def run(self, live: Mapping[int, Any]) -> dict[int, Any]:
        if not self.writes:
            return {}
        try:
            if self.runner is None:
                self.runner = self.backend.build(self.model.extract(self.island))
            results = self.runner({slot_name(value): live[value] for value in self.reads})
        except WeightsError:
            raise
        except GraphscopeError as error:
            where = f"{self.model.graph._source.name}: island {self.island.label}"
            cause = self.invalid_op() or self.with_names(str(error))
            raise RunError(f"{where} on {self.backend.name}: {cause}") from None
        return {value: results[slot_name(value)] for value in self.writes}

    def invalid_op(self) -> str | None:
        """Shape inference says what is wrong in plainer words than a kernel that trips on it."""
        problems = infer_graph(self.model.extract(self.island)).problems
        return next(
            (f"{op.name} does not accept its operands: {why}." for op, why in problems), None
        )

    def with_names(self, text: str) -> str:
        names = {slot_name(v): self.model.graph.value(v).name for v in (*self.reads, *self.writes)}
        return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)


def _with_hosts_for_the_rest(graph: Graph) -> Graph:
    """A graph taken from before the end of `assign` runs its unassigned ops on the hosts."""
    if all(graph.fact(op, Affinity) for op in graph.ops(ROOT)):
        return graph
    editor = Editor(graph._copy(), lambda step: None)
    assign_backends(HOSTS).function(editor)
    fuse_islands(HOSTS).function(editor)
    return editor.graph


def _owned(data: Any, others: Sequence[Any]) -> Any:
    """The caller may write to a result, so it must not be a weight, an input or another result."""
    if not isinstance(data, np.ndarray):
        return data
    shared = any(isinstance(x, np.ndarray) and np.may_share_memory(data, x) for x in others)
    return data.copy() if shared or not data.flags.writeable else data
