"""Turning an external compiler's assignments, merges and refusals into our own kinds of step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

from graphscope.base.errors import InvariantError
from graphscope.external.events import AssignEvent, DecisionEvent, MergeEvent
from graphscope.ir.decisions import ASSIGN, MERGE, MergeAttempt
from graphscope.ir.facts import Affinity, fact_fields, to_plain_data
from graphscope.ir.graph import Graph
from graphscope.ir.island_paths import find_indirect_path, links_between
from graphscope.ir.islands import IslandModel, LiveIsland
from graphscope.ir.records import ROOT, Change, Island, Op
from graphscope.ir.steps import Refusal, Step


class DecisionApplier:
    """Applies decisions to a graph in place. `ids` gives the ids of new islands."""

    def __init__(self, graph: Graph, ids: Iterator[int]) -> None:
        self._graph, self._ids = graph, ids
        self._ops = {op.name: op for op in graph.ops(ROOT)}
        self._declined: dict[int, tuple[tuple[str, str, str], ...]] = {}  # for each op's Affinity
        self._model: IslandModel | None = None  # merges keep its `of_op` current

    def apply(self, event: DecisionEvent, number: int) -> Step | None:
        """Apply a decision and return it as step `number`, or None if it decides nothing.

        Raises InvariantError if it does not fit the graph.
        """
        if unknown := [name for name in event.ops if name not in self._ops]:
            raise InvariantError(f"it names an op that the graph does not have, {unknown[0]!r}")
        if not (ops := [self._ops[name] for name in dict.fromkeys(event.ops)]):
            return None
        about = tuple(op.id for op in ops)
        if isinstance(event, MergeEvent):
            return self._merge(Step(number, MERGE, "applied", about), ops)
        details = to_plain_data({"backend": event.backend})
        if isinstance(event, AssignEvent):
            changes = tuple(self._assign(op, event.backend) for op in ops)
            return Step(number, ASSIGN, "applied", about, changes, details=details)
        reason = Refusal(event.code, event.text)
        if not event.backend:
            return self._merge(Step(number, MERGE, "refused", about, (), reason), ops)
        for key in about:
            entry = event.backend, event.code, event.text
            self._declined[key] = (*self._declined.get(key, ()), entry)
        return Step(number, ASSIGN, "refused", about, (), reason, details)

    def island_number(self, op: str) -> int:
        """The number of the island that the op with this name is in."""
        self._model = self._model or IslandModel(self._graph)
        return self._model.island_of[self._ops[op].id].number

    def _assign(self, op: Op, backend: str) -> Change:
        """Give an op its backend, with the refusals of those that were asked before."""
        if self._graph.fact(op, Affinity):
            raise InvariantError(f"it assigns {op.name} twice")
        self._model = None
        fields = fact_fields(Affinity(backend, None, self._declined.get(op.id, ())))
        return self._graph.store.write("fact", (op.id, Affinity.__name__), fields)

    def _merge(self, step: Step, ops: Sequence[Op]) -> Step | None:
        """Complete a merge step about `ops`, and merge their islands unless it is refused."""
        model = self._model = self._model or IslandModel(self._graph)
        if loose := [op.name for op in ops if op.id not in model.island_of]:
            raise InvariantError(f"it tries to merge {loose[0]}, which has no backend")
        islands = list(dict.fromkeys(model.island_of[op.id] for op in ops))
        if len(islands) < 2:
            return None
        for pair in permutations(islands) if len(islands) == 2 else ():
            if links := links_between(model, *pair):  # so it is shown as our own merges are
                (a, b), link = pair, links[0]
                via = link.value, link.source.id, link.target.id
                sizes = len(a.ops), len(b.ops)
                attempt = MergeAttempt(a.backend, (a.number, b.number), sizes, *via)
                islands, step = [a, b], replace(step, about=(a.id, b.id), details=attempt.details())
                break
        if step.reason is None:
            return replace(step, changes=(self._join(model, islands),))
        if step.reason.code == "cycle":
            path = [
                each.id for each in find_indirect_path(IslandModel(self._graph), *islands[:2]) or ()
            ]
            return replace(step, reason=Refusal("cycle", step.reason.text, path=path))
        return step

    def _join(self, model: IslandModel, islands: Sequence[LiveIsland]) -> Change:
        """Make the islands one, with the largest one's number, in the graph and in `model`."""
        largest = max(islands, key=lambda island: len(island.ops))
        if not all(map(largest.same_affinity, islands)):
            raise InvariantError("it merges islands that are on different backends")
        merged = Island(next(self._ids), largest.number, tuple(each.id for each in islands))
        moved = [op for each in islands if each is not largest for op in each.ops]
        model.island_of.update((op.id, largest) for op in moved)
        largest.id = merged.id
        largest.ops += moved
        return self._graph.store.write("island", merged.id, merged)
