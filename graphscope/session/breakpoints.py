"""Breakpoints, and finding things by name. Both search the trace, so they run backwards too."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from graphscope.ir.steps import Step
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.lineage.descent import life_of
from graphscope.trace.query import is_rule_step


class Target(NamedTuple):
    """Something to stop at, or to look for."""

    kind: Literal["pass", "rule", "refusal", "op"]
    name: str
    key: int = 0  # an op's id

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


def steps_of(index: TraceIndex, target: Target) -> Sequence[int]:
    """In order. A pass stops at its first step, and an op at every step of its life."""
    if target.kind == "pass":
        runs = (run for run in index.trace.passes if run.name == target.name)
        return [run.offset + 1 for run in runs if run.steps]
    if target.kind == "op":
        return life_of(index, target.key)
    return (index.by_name if target.kind == "rule" else index.by_code).get(target.name, ())


def beyond(numbers: Sequence[int], position: int, direction: int) -> int | None:
    """Of some sorted numbers, the next after a position, or the last before it."""
    if direction > 0:
        place = bisect.bisect_right(numbers, position)
        return numbers[place] if place < len(numbers) else None
    place = bisect.bisect_left(numbers, position)
    return numbers[place - 1] if place else None


def target_of(index: TraceIndex, step: Step) -> Target:
    """The narrowest thing that a step is an instance of."""
    if is_rule_step(index.trace, step):
        return Target("rule", step.name)
    if step.reason is not None:
        return Target("refusal", step.reason.code)
    return Target("pass", index.trace.pass_of(step.number).name)


def find(index: TraceIndex, text: str) -> Iterator[Target]:
    """Whatever has every word of the text in its name or its kind, in any case."""
    words, trace = text.casefold().split(), index.trace
    rules = [Target("rule", name) for name in trace.header.rules]
    named = [
        *(Target("pass", run.name) for run in trace.passes),
        *(rule for rule in rules if rule.name in index.by_name),
        *(Target("refusal", code) for code in list(index.by_code)),
    ]
    whole = " ".join(words)
    exact = [t for t in named if t.name.casefold() == whole]
    exact += [Target("op", op.name, op.id) for op in index.op_names.named(whole)]
    yield from exact
    yield from (t for t in named if _holds(f"{t.name} {t.kind}", words) and t not in exact)
    for op in index.op_names.holding(words):
        if op.name.casefold() != whole:
            yield Target("op", op.name, op.id)
    idle = (rule for rule in rules if rule.name not in index.by_name)  # they lead nowhere
    yield from (rule for rule in idle if _holds(f"{rule.name} {rule.kind}", words))


def _holds(text: str, words: Iterable[str]) -> bool:
    return all(map(text.casefold().__contains__, words))


class Breakpoints:
    def __init__(self, index: TraceIndex, targets: Iterable[Target] = ()) -> None:
        self._index = index
        self.targets = list(targets)
        self._stops: tuple[object, list[int]] = (None, [])

    def toggle(self, target: Target) -> bool:
        """True if it is now set. An op and what it turns into are one breakpoint."""
        same = [each for each in self.targets if each[:2] == target[:2]]
        self.targets = [each for each in self.targets if each not in same] + [target] * (not same)
        return not same

    @property
    def stops(self) -> list[int]:
        state = (self._index.length, *self.targets)
        if self._stops[0] != state:
            steps = {n for target in self.targets for n in steps_of(self._index, target)}
            self._stops = state, sorted(steps)
        return self._stops[1]

    def stops_at(self, position: int) -> bool:
        return beyond(self.stops, position - 1, 1) == position

    def hit_at(self, position: int) -> Target | None:
        for target in self.targets:
            if beyond(steps_of(self._index, target), position - 1, 1) == position:
                return target
        return None

    def carried_over(self, index: TraceIndex) -> Breakpoints:
        """For a new recording, in which ops have other ids."""
        names = {target.name for target in self.targets if target.kind == "op"}
        ops = (
            [op for op in list(index.trace.known_ops.values()) if op.name in names] if names else []
        )
        ids = {op.name: op.id for op in sorted(reversed(ops), key=lambda op: op.computes)}
        kept = (t for t in self.targets if t.kind != "op" or t.name in ids)
        return Breakpoints(index, (t._replace(key=ids[t.name]) if t.key else t for t in kept))
