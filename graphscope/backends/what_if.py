"""Implements --support: a backend as it would be if it took more kinds of op."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from graphscope.backends.hosts import modelled_device
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ops.runtime.interpret import Runner
from graphscope.plugin import Backend


def with_extra_kinds(backend: Backend, kinds: Collection[str]) -> Backend:
    """Return a copy of a backend that also takes these kinds of op.

    An island that needs one of them is computed whole by a host.
    """

    def is_added(op: Op) -> bool:
        return op.kind in kinds or op.qualified_kind in kinds

    def check(graph: Graph, op: Op) -> Refusal | None:
        return None if is_added(op) else backend.check(graph, op)

    def build(island: Graph) -> Runner:
        if any(backend.check(island, op) for op in island.ops() if is_added(op)):
            return modelled_device(backend.name, backend.runs_on).build(island)
        return backend.build(island)

    return replace(backend, check=check, build=backend.build if backend.runs_on else build)
