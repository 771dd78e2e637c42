"""Breakpoints, and finding passes, rules, refusals and ops by name.

Both look steps up in the recorded trace, so they work backwards too.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from graphscope.ir.steps import Step
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.lineage.descent import steps_about_op
from graphscope.trace.query import is_rule_step


class Target(NamedTuple):
    """A pass, rule, refusal code or op that can be searched for or given a breakpoint."""

    kind: Literal["pass", "rule", "refusal", "op"]
    name: str
    key: int = 0  # an op's id

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


def steps_of(index: TraceIndex, target: Target) -> Sequence[int]:
    """The numbers of the steps at which a breakpoint on a target stops, in order.

    A pass stops at its first step, and an op at every step in its history.
    """
    if target.kind == "pass":
        runs = (run for run in index.trace.passes if run.name == target.name)
        return [run.offset + 1 for run in runs if run.steps]
    if target.kind == "op":
        return steps_about_op(index, target.key)
    return (index.by_name if target.kind == "rule" else index.by_code).get(target.name, ())


def next_number(numbers: Sequence[int], position: int, direction: int) -> int | None:
    """The nearest of some sorted numbers after `position` (direction 1) or before it (-1)."""
    if direction > 0:
        place = bisect.bisect_right(numbers, position)
        return numbers[place] if place < len(numbers) else None
    place = bisect.bisect_left(numbers, position)
    return numbers[place - 1] if place else None


def first_in_range(numbers: Sequence[int], start: int, stop: int) -> int | None:
    """The first of some sorted numbers that is at least `start` and less than `stop`."""
    number = next_number(numbers, start - 1, 1)
    return number if number is not None and number < stop else None


def target_of(index: TraceIndex, step: Step) -> Target:
    """The most specific target that a step belongs to: its rule, its refusal code or its pass."""
    if is_rule_step(index.trace, step):
        return Target("rule", step.name)
    if step.reason is not None:
        return Target("refusal", step.reason.code)
    return Target("pass", index.trace.pass_of(step.number).name)


def find_targets(index: TraceIndex, text: str) -> Iterator[Target]:
    """Yield the targets whose name or kind contains every word of `text`, exact names first.

    Case is ignored.
    """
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
    yield from (t for t in named if _contains_all(f"{t.name} {t.kind}", words) and t not in exact)
    for op in index.op_names.containing(words):
        if op.name.casefold() != whole:
            yield Target("op", op.name, op.id)
    unused = (rule for rule in rules if rule.name not in index.by_name)  # last: they have no steps
    yield from (rule for rule in unused if _contains_all(f"{rule.name} {rule.kind}", words))


def _contains_all(text: str, words: Iterable[str]) -> bool:
    """Whether a text contains each of some case-folded words, ignoring its own case."""
    return all(map(text.casefold().__contains__, words))


class Breakpoints:
    """The breakpoints that are set in one trace, and the steps at which they stop."""

    def __init__(self, index: TraceIndex, targets: Iterable[Target] = ()) -> None:
        self._index = index
        self.targets = list(targets)
        self._stops: tuple[object, list[int]] = (None, [])

    def toggle(self, target: Target) -> bool:
        """Set or clear a breakpoint, and return True if it is now set.

        Ops that share a name, such as an op and its replacement, share a breakpoint.
        """
        same = [each for each in self.targets if each[:2] == target[:2]]
        self.targets = [each for each in self.targets if each not in same] + [target] * (not same)
        return not same

    @property
    def stops(self) -> list[int]:
        """The sorted numbers of the steps at which any breakpoint stops."""
        state = (self._index.length, *self.targets)
        if self._stops[0] != state:
            steps = {n for target in self.targets for n in steps_of(self._index, target)}
            self._stops = state, sorted(steps)
        return self._stops[1]

    def stops_at(self, position: int) -> bool:
        """Whether any breakpoint stops at this step."""
        return bool(first_in_range(self.stops, position, position + 1))

    def hit_at(self, position: int) -> Target | None:
        """The first breakpoint that stops at this step, if any."""
        for target in self.targets:
            if first_in_range(steps_of(self._index, target), position, position + 1):
                return target
        return None

    def transferred_to(self, index: TraceIndex) -> Breakpoints:
        """The same breakpoints for another recording, whose ops are matched by name."""
        names = {target.name for target in self.targets if target.kind == "op"}
        known = list(index.trace.known_ops.values()) if names else []
        ops = [op for op in known if op.name in names]
        ids = {op.name: op.id for op in sorted(reversed(ops), key=lambda op: op.computes)}
        kept = (t for t in self.targets if t.kind != "op" or t.name in ids)
        return Breakpoints(index, (t._replace(key=ids[t.name]) if t.key else t for t in kept))
