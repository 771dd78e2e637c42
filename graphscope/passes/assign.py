"""The `assign` stage: each op goes to the first backend that takes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import takewhile

from graphscope.base.errors import OptionError
from graphscope.ir.decisions import ASSIGN
from graphscope.ir.facts import UNSUPPORTED, Affinity, fact_fields
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Refusal
from graphscope.passes.globs import pick
from graphscope.passes.user_islands import check_user_islands
from graphscope.plugin import Backend
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass, graph_pass


def assign_backends(
    backends: Sequence[Backend],
    place: Mapping[str, Backend] | None = None,
    islands: Mapping[str, str] | None = None,
) -> GraphPass:
    """`place` and `islands` are by glob."""

    @graph_pass("assign-backends", stage="assign")
    def assign(ed: Editor) -> None:
        """Offer the ops to each backend in turn, and record each reason for saying no."""
        assigner = _Assigner(ed, pick(ed, "--island", islands or {}))
        pinned = pick(ed, "--place", {glob: each.name for glob, each in (place or {}).items()})
        for backend in {each.name: each for each in (place or {}).values()}.values():
            assigner.pin([key for key in pinned if pinned[key] == backend.name], backend, backends)
        for backend in backends:
            assigner.offer(backend)
        assigner.give(list(assigner.left.values()), UNSUPPORTED)
        if islands:
            check_user_islands(ed.graph)

    return assign


class _Assigner:
    def __init__(self, ed: Editor, tags: Mapping[int, str]) -> None:
        self.ed, self.graph, self.tags = ed, ed.graph, tags
        self.left = {op.id: op for op in ed.graph.ops(ROOT) if ed.graph.fact(op, Affinity) is None}
        self.declined: dict[int, tuple[tuple[str, str, str], ...]] = {}

    def pin(self, keys: Sequence[int], backend: Backend, offered: Sequence[Backend]) -> None:
        ops = [self.left[key] for key in sorted(keys) if key in self.left]
        preferred = list(takewhile(lambda each: each.name != backend.name, offered))
        for op in ops:
            if refusal := ask(backend, self.graph, op):
                raise OptionError(
                    f"--place puts {op.name} on {backend.name}, but {refusal.text}; to try it "
                    f"anyway, add --support {backend.name}:{op.kind}."
                )
            text = f"--place puts it on {backend.name}"
            self.declined[op.id] = tuple((each.name, "placed", text) for each in preferred)
        self.give(ops, backend.name)

    def offer(self, backend: Backend) -> None:
        verdicts = [(op, ask(backend, self.graph, op)) for op in self.left.values()]
        self.give([op for op, refusal in verdicts if refusal is None], backend.name)
        alike: dict[tuple[str, str], tuple[Refusal, list[Op]]] = {}
        for op, refusal in verdicts:
            if refusal is not None:
                entry = (backend.name, refusal.code, refusal.text)
                self.declined[op.id] = (*self.declined.get(op.id, ()), entry)
                alike.setdefault(entry[1:], (refusal, []))[1].append(op)
        for refusal, ops in alike.values():
            with self.ed.step(ASSIGN, *ops, backend=backend.name):
                self.ed.refuse(refusal)

    def give(self, ops: Sequence[Op], backend: str) -> None:
        if not ops:
            return
        shared = cache(fact_fields)  # most ops have the same few, and there may be 100,000
        with self.ed.step(ASSIGN, *ops, backend=backend):
            for op in ops:
                del self.left[op.id]
                affinity = Affinity(backend, self.tags.get(op.id), self.declined.get(op.id, ()))
                self.ed.mutator.set_fact_fields(op, Affinity.__name__, shared(affinity))


def ask(backend: Backend, graph: Graph, op: Op) -> Refusal | None:
    """An op's bodies run where it does, so the backend must take every op in them too."""
    if (refusal := backend.check(graph, op)) is not None:
        if not isinstance(refusal, Refusal):
            raise TypeError(f"check of {backend.name} returns None or a Refusal, not {refusal!r}")
        return refusal
    for _, body in op.bodies:
        for inner in graph.all_nodes(body):
            if inner.computes and (refusal := backend.check(graph, inner)):
                text = f"{refusal.text}, and {op.name} holds one: {inner.name}"
                return Refusal(refusal.code, text, **refusal.details)
    return None
