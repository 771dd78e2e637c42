"""The worklist driver, which applies local rewrites until none applies, in bodies too."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import CodeLocation, Refusal, Step
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import source_location


class MissedRewrite(NamedTuple):
    """A rewrite that nearly applied, to be recorded as a refused step."""

    name: str
    about: Sequence[Op]
    reason: Refusal
    source: CodeLocation | None


class Rewriter(ABC):
    """A local rewrite, which `rewrite_all` tries at each op."""

    reach = 1  # how many ops deep it looks

    def __init__(self, ed: Editor) -> None:
        self.ed, self.graph = ed, ed.graph
        self.source = source_location(self.visit)  # recorded with its steps

    @abstractmethod
    def visit(self, op: Op) -> Iterable[MissedRewrite]:
        """Try the rewrite at an op: apply at most one step, and yield any near misses."""


def rewrite_all(ed: Editor, rewriters: Sequence[Rewriter]) -> None:
    """Apply the rewriters until none applies, then record their near misses as refused steps.

    The misses come last, since a later rewrite may clear the way for one.
    """
    for root, misses in _run_to_fixpoint(ed, rewriters).items():
        for miss in misses if root in ed.graph else ():
            if (miss.name, root) not in ed.reported_misses:
                ed.reported_misses.add((miss.name, root))
                with ed.step(miss.name, *(op for op in miss.about if op in ed.graph)):
                    ed.mutator.step.source = miss.source
                    ed.refuse(miss.reason)


def _run_to_fixpoint(ed: Editor, rewriters: Sequence[Rewriter]) -> dict[int, list[MissedRewrite]]:
    """Visit ops until no rewriter applies, and return the latest near misses by op id."""
    graph, reach = ed.graph, max((each.reach for each in rewriters), default=1)
    queue = deque(op.id for op in ed.ops())
    queued, ops = set(queue), graph.store.ops
    misses: dict[int, list[MissedRewrite]] = {}
    while queue:
        queued.remove(key := queue.popleft())
        if key not in ops:
            continue
        op, last = ops[key], ed.last_applied
        missed: list[MissedRewrite] = []
        for rewriter in rewriters:
            missed += rewriter.visit(op)
            if ed.last_applied is not last and ed.last_applied is not None:
                misses.pop(key, None)
                affected = _affected_ops(graph, ed.last_applied, reach)
                due = [k for k in affected if k not in queued and ops[k].computes]
                # Next in line, so that the steps on one part of the graph stand together.
                queue.extendleft(reversed(due))
                queued.update(due)
                break
        else:
            if missed or key in misses:
                misses[key] = missed
    return misses


def _affected_ops(graph: Graph, step: Step, reach: int) -> list[int]:
    """Return the ids of the ops at which a step may have completed a pattern `reach` ops deep."""
    ops, readers = graph.store.ops, graph.store.links.readers
    wave: dict[int, None] = {}
    for _, _, before, after in step.changes:
        if isinstance(after, Op):
            wave[after.id] = None
        for value in before.inputs if isinstance(before, Op) else ():
            # A value that has lost a reader may now have just one.
            if len(left := readers.get(value or -1, {})) == 1:
                wave |= left
    found, seen = list(wave), set(wave)
    start = 0
    for _ in range(reach - 1):
        last_wave, start = found[start:], len(found)
        for key in last_wave:
            for value in ops[key].outputs:
                for reader in sorted(readers.get(value or -1, ())):
                    if reader not in seen:
                        seen.add(reader)
                        found.append(reader)
    return found
