"""Groups the steps of a long pass that do the same thing, as each layer of a model makes them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from graphscope.ir.decisions import as_assignment, placing_backend
from graphscope.ir.records import created_ops
from graphscope.ir.steps import Step
from graphscope.trace.sections import PassRun

_MIN_PASS, _MIN_GROUP = 24, 4  # steps; fewer are better listed one by one


class StepGroups:
    """The numbers of the steps that are alike, by pass. One thread may add as another reads."""

    def __init__(self) -> None:
        self._by_pass: dict[int, dict[Hashable, list[int]]] = {}

    def add(self, run: PassRun, step: Step) -> None:
        groups = self._by_pass.setdefault(run.offset, {})
        groups.setdefault(_likeness(run, step), []).append(step.number)

    def of_step(self, run: PassRun, step: Step) -> Sequence[int]:
        """The steps that are folded with this one, or else this one alone."""
        group = self._by_pass.get(run.offset, {}).get(_likeness(run, step), ())
        return group if _is_folded(run, group) else [step.number]

    def of_pass(self, run: PassRun) -> list[Sequence[int]]:
        """All of a pass's steps, folded or alone, in the order of each group's first."""
        found: list[Sequence[int]] = []
        for group in list(self._by_pass.get(run.offset, {}).values()):
            found += [group] if _is_folded(run, group) else [[number] for number in group]
        return sorted(found, key=lambda group: group[0])


def _is_folded(run: PassRun, group: Sequence[int]) -> bool:
    return len(run.steps) >= _MIN_PASS and len(group) >= _MIN_GROUP


def _likeness(run: PassRun, step: Step) -> Hashable:
    """What steps must share to be folded: their name and outcome, and the reason or the result."""
    reason = step.reason and (step.reason.text if as_assignment(step) else step.reason.code)
    made = run.inferred and frozenset(op.kind for op in created_ops(step.changes) if op.computes)
    return step.name, step.outcome, reason, placing_backend(step), made
