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
from graphscope.passes.globs import match_globs
from graphscope.passes.user_islands import check_user_islands
from graphscope.plugin import Backend
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass, graph_pass


def assign_backends(
    backends: Sequence[Backend],
    place: Mapping[str, Backend] | None = None,
    islands: Mapping[str, str] | None = None,
) -> GraphPass:
    """Make the pass that gives each op a backend.

    `place` and `islands` map globs of op names to a backend and to a user island's name.
    """

    placed = place or {}

    @graph_pass("assign-backends", stage="assign")
    def assign(ed: Editor) -> None:
        """Offer the ops to each backend in turn, and record each reason for saying no."""
        assigner = _Assigner(ed, match_globs(ed, "--island", islands or {}))
        pinned = match_globs(ed, "--place", {glob: each.name for glob, each in placed.items()})
        for backend in {each.name: each for each in placed.values()}.values():
            assigner.pin([key for key in pinned if pinned[key] == backend.name], backend, backends)
        for backend in backends:
            assigner.offer(backend)
        assigner.assign(list(assigner.unassigned.values()), UNSUPPORTED)
        if islands:
            check_user_islands(ed.graph)

    return assign


class _Assigner:
    """Assigns ops to backends, and collects each backend's reasons for declining an op."""

    def __init__(self, ed: Editor, tags: Mapping[int, str]) -> None:
        self.ed, self.graph, self.tags = ed, ed.graph, tags
        ops = ed.graph.ops(ROOT)
        self.unassigned = {op.id: op for op in ops if ed.graph.fact(op, Affinity) is None}
        self.declined: dict[int, tuple[tuple[str, str, str], ...]] = {}

    def pin(self, keys: Sequence[int], backend: Backend, offered: Sequence[Backend]) -> None:
        """Assign the ops that --place names to their backend, or raise if it declines one."""
        ops = [self.unassigned[key] for key in sorted(keys) if key in self.unassigned]
        preferred = list(takewhile(lambda each: each.name != backend.name, offered))
        for op in ops:
            if refusal := check_op(backend, self.graph, op):
                raise OptionError(
                    f"--place puts {op.name} on {backend.name}, but {refusal.text}; to try it "
                    f"anyway, add --support {backend.name}:{op.kind}."
                )
            text = f"--place puts it on {backend.name}"
            self.declined[op.id] = tuple((each.name, "placed", text) for each in preferred)
        self.assign(ops, backend.name)

    def offer(self, backend: Backend) -> None:
        """Assign to a backend the unassigned ops that it takes, and record why it declines the
        rest.
        """
        verdicts = [(op, check_op(backend, self.graph, op)) for op in self.unassigned.values()]
        self.assign([op for op, refusal in verdicts if refusal is None], backend.name)
        alike: dict[tuple[str, str], tuple[Refusal, list[Op]]] = {}
        for op, refusal in verdicts:
            if refusal is not None:
                entry = (backend.name, refusal.code, refusal.text)
                self.declined[op.id] = (*self.declined.get(op.id, ()), entry)
                alike.setdefault(entry[1:], (refusal, []))[1].append(op)
        for refusal, ops in alike.values():
            self.ed.record_refusal(ASSIGN, refusal, *ops, backend=backend.name)

    def assign(self, ops: Sequence[Op], backend: str) -> None:
        """Assign ops to a backend, in one step."""
        if not ops:
            return
        shared = cache(fact_fields)  # most ops have the same few, and there may be 100,000
        with self.ed.step(ASSIGN, *ops, backend=backend):
            for op in ops:
                del self.unassigned[op.id]
                affinity = Affinity(backend, self.tags.get(op.id), self.declined.get(op.id, ()))
                self.ed.mutator.set_fact_fields(op, Affinity.__name__, shared(affinity))


def check_op(backend: Backend, graph: Graph, op: Op) -> Refusal | None:
    """Return why a backend declines an op or an op in its bodies, or None if it takes them all."""
    if (refusal := backend.check(graph, op)) is not None:
        if not isinstance(refusal, Refusal):
            raise TypeError(f"check of {backend.name} returns None or a Refusal, not {refusal!r}")
        return refusal
    for inner in graph.nested_nodes(op) if op.bodies else ():
        if inner.computes and (refusal := backend.check(graph, inner)):
            text = f"{refusal.text}, and {op.name} holds one: {inner.name}"
            return Refusal(refusal.code, text, **refusal.details)
    return None
