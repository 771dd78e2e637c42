"""Turns a provider's answer into islands: its partitions, and the CPU's ops between them."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from contextlib import suppress

from graphscope.backends.hosts import HOSTS
from graphscope.external.events import AssignEvent, DecisionEvent, MergeEvent, RefusalEvent
from graphscope.external.providers.answer import ProviderAnswer
from graphscope.ir.graph import Graph
from graphscope.ir.order import CycleError, topological_sort
from graphscope.ir.records import INPUT, ROOT, Op

HOST = HOSTS[0].name
ASSIGN_PASS, PARTITION_PASS = "assign-nodes", "partition"


def decisions(graph: Graph, answer: ProviderAnswer, provider: str) -> Iterator[DecisionEvent]:
    """Yield the assignments, refusals and merges that put a graph's ops where the answer does."""
    ops, turns = graph.ops(ROOT), _Turns(graph, answer).assign()
    yield AssignEvent(ASSIGN_PASS, [op.name for op in ops if turns[op.id] % 2], provider)
    alike: dict[tuple[str, str], list[str]] = {}
    for op in (op for op in ops if op.id in answer.refused):
        alike.setdefault((answer.refused[op.id].code, answer.refused[op.id].text), []).append(
            op.name
        )
    for (code, text), names in alike.items():
        yield RefusalEvent(ASSIGN_PASS, names, code, text, provider)
    yield AssignEvent(ASSIGN_PASS, [op.name for op in ops if not turns[op.id] % 2], HOST)
    together: dict[int, list[str]] = {}
    for op in ops:
        together.setdefault(turns[op.id], []).append(op.name)
    for turn in sorted(together):
        yield MergeEvent(PARTITION_PASS, together[turn])


class _Turns:
    """Numbers the turns in which a graph runs: even ones on the CPU, and odd ones on the device.

    A provider puts unconnected nodes in one partition, so a partition is a turn. Where its own are
    not known, each op takes the earliest turn that it can, which gives the fewest.
    """

    def __init__(self, graph: Graph, answer: ProviderAnswer) -> None:
        self._graph, self._answer, self._ops = graph, answer, graph.ops(ROOT)
        self._sources = {
            op.id: [p.id for p in graph.producers(op) if p.computes] for op in self._ops
        }
        self._at_run_time: set[int] = set()  # the ops that depend on an input
        for op in self._ops:
            if any(p.is_a(INPUT) or p.id in self._at_run_time for p in graph.producers(op)):
                self._at_run_time.add(op.id)

    def assign(self) -> dict[int, int]:
        """Return each op's turn, by its id."""
        turns, fixed = dict[int, int](), self._turns_of_partitions()
        last = max(fixed.values(), default=0)
        feeds_device = self._feeding(self._answer.taken) - self._feeding(self._answer.refused)
        for op in self._ops:
            earliest = max((turns[key] for key in self._sources[op.id]), default=0)
            if op.id in self._answer.refused:
                turns[op.id] = earliest + earliest % 2
            elif op.id in self._answer.taken:
                turns[op.id] = fixed.get(op.id, earliest | 1)
            else:  # a part of some fused node, which must bring no partition of its own
                joins = op.id in feeds_device and (not fixed or earliest < last)
                turns[op.id] = earliest | 1 if joins else earliest
        for op in reversed(self._ops):  # what prepares a weight runs just before its reader
            readers = [turns[r.id] for r in self._graph.consumers(op) if r.computes]
            if readers and op.id not in self._at_run_time:
                first = min(readers)
                moved = first - (first - turns[op.id]) % 2 if self._answer.mentions(op) else first
                turns[op.id] = moved if op.id not in fixed else turns[op.id]
        return turns

    def _feeding(self, readers: Container[int]) -> set[int]:
        """The ops that these read from, directly or through others that are not mentioned."""
        found: set[int] = set()
        for op in reversed(self._ops):
            if op.id in readers or (op.id in found and not self._answer.mentions(op)):
                found.update(self._sources[op.id])
        return found

    def _turns_of_partitions(self) -> Mapping[int, int]:
        """The turn of each op in a known partition; none if those do not fit our graph."""
        taken = self._answer.taken
        groups = {op.id: -1 - n for op in self._ops if (n := taken.get(op.id)) is not None}
        sources: dict[int, list[int]] = {}
        for op in self._ops:
            own = groups.get(op.id, op.id)
            before = (groups.get(key, key) for key in self._effective_sources(op))
            sources.setdefault(own, []).extend(key for key in before if key != own)
        with suppress(CycleError):
            order = [key for key in topological_sort(sources, abs) if key < 0]
            turns = {group: 2 * place + 1 for place, group in enumerate(order)}
            return {key: turns[group] for key, group in groups.items()}
        return {}

    def _effective_sources(self, op: Op) -> list[int]:
        """An op's producers, looking through the unmentioned ones, which may join any partition."""
        if not self._answer.mentions(op):
            return []
        found, seen = list(self._sources[op.id]), set(self._sources[op.id])
        for key in found:
            if not self._answer.mentions(self._graph.op(key)):
                fresh = [each for each in self._sources[key] if each not in seen]
                seen.update(fresh)
                found += fresh
        return found
