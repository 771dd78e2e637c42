"""The `assign` stage: each op goes to the first backend that takes it."""

from __future__ import annotations

from collections.abc import Sequence

from graphscope.ir.facts import UNSUPPORTED, Affinity
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Refusal
from graphscope.plugin import Backend
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass, graph_pass


def assign_backends(backends: Sequence[Backend]) -> GraphPass:
    @graph_pass("assign-backends", stage="assign")
    def assign(ed: Editor) -> None:
        """Offer the ops to each backend in turn, and record each reason for saying no."""
        graph = ed.graph
        left = [op for op in graph.ops(ROOT) if graph.fact(op, Affinity) is None]
        declined: dict[int, list[tuple[str, str, str]]] = {op.id: [] for op in left}

        def give(ops: list[Op], backend: str) -> None:
            if ops:
                with ed.step("assign", *ops, backend=backend):
                    for op in ops:
                        ed.set_fact(op, Affinity(backend, declined=tuple(declined[op.id])))

        for backend in backends:
            verdicts = [(op, ask(backend, graph, op)) for op in left]
            give([op for op, refusal in verdicts if refusal is None], backend.name)
            left = [op for op, refusal in verdicts if refusal is not None]
            alike: dict[tuple[str, str], tuple[Refusal, list[Op]]] = {}
            for op, refusal in verdicts:
                if refusal is not None:
                    declined[op.id].append((backend.name, refusal.code, refusal.text))
                    alike.setdefault((refusal.code, refusal.text), (refusal, []))[1].append(op)
            for refusal, ops in alike.values():
                with ed.step("assign", *ops, backend=backend.name):
                    ed.refuse(refusal)
        give(left, UNSUPPORTED)

    return assign


def ask(backend: Backend, graph: Graph, op: Op) -> Refusal | None:
    """An op's bodies run where it does, so the backend must take every op in them too."""
    if refusal := backend.check(graph, op):
        return refusal
    for _, body in op.bodies:
        for inner in graph._all_nodes(body):
            if inner.computes and (refusal := backend.check(graph, inner)):
                text = f"{refusal.text}, and {op.name} holds one: {inner.name}"
                return Refusal(refusal.code, text, **refusal.details)
    return None
