"""Finding where two compilations first decided differently."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from graphscope.ir.decisions import as_assignment
from graphscope.ir.steps import Step
from graphscope.trace.model import Trace
from graphscope.trace.query import subject_names


class Divergence(NamedTuple):
    """One decision as each of two traces took it; None for a trace in which it never came up."""

    a: Step | None
    b: Step | None
    op: str | None = None  # for an assignment, the first op that went elsewhere


class _KeyedDecision(NamedTuple):
    """A step's decision, in a form that can be compared between traces."""

    topic: Hashable  # what was to be decided, by names, since numbers and ids shift
    answer: Hashable
    step: Step
    op: str | None = None


def first_divergence(a: Trace, b: Trace) -> Divergence | None:
    """Find the earliest decision that only one trace made, or None. Their order is ignored."""
    sides = _list_decisions(a), _list_decisions(b)
    firsts = [_first_unmatched(*sides), _first_unmatched(*sides[::-1])]
    found = [(place, side) for side, place in enumerate(firsts) if place is not None]
    if not found:
        return None
    place, side = min(found)
    topic, answer, step, op = sides[side][place]
    rivals = (d.step for d in sides[1 - side] if d.topic == topic and d.answer != answer)
    other = next(rivals, None)
    return Divergence(other, step, op) if side else Divergence(step, other, op)


def _first_unmatched(first: list[_KeyedDecision], second: list[_KeyedDecision]) -> int | None:
    """The index of the earliest decision in `first` that `second` lacks, counting repeats."""
    spare = Counter((each.topic, each.answer) for each in second)
    for place, each in enumerate(first):
        spare[each.topic, each.answer] -= 1
        if spare[each.topic, each.answer] < 0:
            return place
    return None


def _list_decisions(trace: Trace) -> list[_KeyedDecision]:
    """List a trace's decisions: each op's backend, and each refusal or edit beyond types."""
    found = []
    for step in trace.steps:
        names = subject_names(trace, step)
        if assignment := as_assignment(step):
            taken = names if assignment.accepted else []
            found += [_KeyedDecision(("assign", n), assignment.backend, step, n) for n in taken]
        elif step.reason or any(change.table != "value" for change in step.changes):
            answer = step.outcome, step.reason and step.reason.code
            found.append(_KeyedDecision((step.name, *names), answer, step))
    return found
