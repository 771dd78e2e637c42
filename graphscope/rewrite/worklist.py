"""The one driver of local rewrites. It goes on until none applies, in bodies too."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from graphscope.ir.records import Op
from graphscope.ir.steps import CodePlace, Refusal, Step
from graphscope.rewrite.editor import Editor


class Miss(NamedTuple):
    name: str
    about: Sequence[Op]
    reason: Refusal
    source: CodePlace | None


class Rewriter:
    """Something to try at each op."""

    reach = 1  # how many ops deep it looks

    def __init__(self, ed: Editor) -> None:
        self.ed, self.graph = ed, ed.graph

    def visit(self, op: Op) -> Iterable[Miss]:
        """Apply at most one step, and give the near misses."""
        raise NotImplementedError


def rewrite_all(ed: Editor, rewriters: Sequence[Rewriter]) -> None:
    """Near misses are recorded last, since a later rewrite may clear the way for one."""
    worklist = _Worklist(ed, rewriters)
    worklist.run()
    for root, misses in worklist.misses.items():
        for miss in misses if root in ed.graph else ():
            if (miss.name, root) not in ed.reported_misses:
                ed.reported_misses.add((miss.name, root))
                with ed.step(miss.name, *(op for op in miss.about if op in ed.graph)):
                    ed.mutator.step.source = miss.source
                    ed.refuse(miss.reason)


class _Worklist:
    def __init__(self, ed: Editor, rewriters: Sequence[Rewriter]) -> None:
        self.ed, self.graph, self.rewriters = ed, ed.graph, rewriters
        self.reach = max((each.reach for each in rewriters), default=1)
        self.queue = deque(op.id for op in ed.ops())
        self.queued = set(self.queue)
        self.misses: dict[int, list[Miss]] = {}

    def run(self) -> None:
        while self.queue:
            key = self.queue.popleft()
            self.queued.remove(key)
            if key in self.graph:
                self.visit(self.graph.op(key))

    def visit(self, op: Op) -> None:
        last = self.ed.last_applied
        misses: list[Miss] = []
        for rewriter in self.rewriters:
            misses += rewriter.visit(op)
            if self.ed.last_applied is not last and self.ed.last_applied is not None:
                self.misses.pop(op.id, None)
                return self.revisit(self.ed.last_applied)
        if misses or op.id in self.misses:
            self.misses[op.id] = misses

    def revisit(self, step: Step) -> None:
        """A change can complete a pattern as far downstream as the deepest pattern reaches."""
        graph = self.graph
        wave: dict[int, Op] = {}
        for _, _, before, after in step.changes:
            if isinstance(after, Op):
                wave[after.id] = after
            for value in before.inputs if isinstance(before, Op) else ():
                # A value that has lost a reader may now have just one.
                if len(graph.store.links.readers.get(value or -1, ())) == 1:
                    wave |= {reader.id: reader for reader in graph.readers(value)}
        seen, due = set(wave), []
        for _ in range(self.reach):
            due += [op for op in wave.values() if op.computes and op.id not in self.queued]
            readers = (r for op in wave.values() for v in op.outputs for r in graph.readers(v))
            wave = {reader.id: reader for reader in readers if reader.id not in seen}
            seen |= wave.keys()
        # Next in line, so that the steps on one part of the graph stand together.
        self.queue.extendleft(op.id for op in reversed(due))
        self.queued.update(op.id for op in due)
