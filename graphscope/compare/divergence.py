"""Where two compilations first decided differently."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from graphscope.ir.decisions import as_assignment
from graphscope.ir.steps import Step
from graphscope.trace.model import Trace
from graphscope.trace.query import subject_names


@dataclass(frozen=True)
class Divergence:
    """One decision as each side took it. None for a side on which it never came up."""

    a: Step | None
    b: Step | None
    op: str | None = None  # for an assignment, the first op that went elsewhere


@dataclass(frozen=True)
class _Decision:
    topic: Hashable  # what was to be decided, by names, since numbers and ids shift
    answer: Hashable
    step: Step
    op: str | None = None


def first_divergence(a: Trace, b: Trace) -> Divergence | None:
    """The same decisions in another order are no difference."""
    sides = _decisions(a), _decisions(b)
    firsts = [_first_unmatched(*sides), _first_unmatched(*sides[::-1])]
    found = [(place, side) for side, place in enumerate(firsts) if place is not None]
    if not found:
        return None
    place, side = min(found)
    mine = sides[side][place]
    twins = (d for d in sides[1 - side] if d.topic == mine.topic and d.answer != mine.answer)
    twin = next((each.step for each in twins), None)
    return Divergence(twin, mine.step, mine.op) if side else Divergence(mine.step, twin, mine.op)


def _first_unmatched(mine: list[_Decision], theirs: list[_Decision]) -> int | None:
    spare = Counter((each.topic, each.answer) for each in theirs)
    for place, each in enumerate(mine):
        spare[each.topic, each.answer] -= 1
        if spare[each.topic, each.answer] < 0:
            return place
    return None


def _decisions(trace: Trace) -> list[_Decision]:
    found = []
    for step in trace.steps:
        names = subject_names(trace, step)
        if assignment := as_assignment(step):
            taken = names if assignment.accepted else []
            found += [_Decision(("assign", n), assignment.backend, step, n) for n in taken]
        elif step.reason or any(change.table != "value" for change in step.changes):
            answer = step.outcome, step.reason and step.reason.code
            found.append(_Decision((step.name, *names), answer, step))
    return found
