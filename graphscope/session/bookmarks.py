"""A place in a trace that can be found again in another recording of the same model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from graphscope.ir.steps import Step
from graphscope.trace.model import Trace
from graphscope.trace.query import subject_ids


class Bookmark(NamedTuple):
    """By names, since numbers and ids shift."""

    passes: Sequence[str] = ()  # up to its own
    place: int = 0  # in that pass, from 1
    name: str = ""
    subjects: Sequence[str] = ()

    @classmethod
    def at(cls, trace: Trace, position: int) -> Bookmark:
        if not position:
            return cls()
        run, step = trace.pass_of(position), trace.steps[position - 1]
        passes = [each.name for each in trace.passes if each.offset < position]
        return cls(passes, position - run.offset, step.name, _subjects(trace, step))

    def find(self, trace: Trace) -> int:
        """The same decision; or else the same row of its pass, or the end of the one before."""
        runs = {run.name: run for run in trace.passes}
        name = next((name for name in reversed(self.passes) if name in runs), None)
        if name is None or name != self.passes[-1]:
            return runs[name].end if name else 0
        run = runs[name]
        guess = min(run.offset + self.place, run.end)
        for step in sorted(run.steps, key=lambda step: abs(step.number - guess)):
            if step.name == self.name and _subjects(trace, step) == list(self.subjects):
                return step.number
        return guess


def _subjects(trace: Trace, step: Step) -> list[str]:
    return [trace.known_ops[key].name for key in subject_ids(step)[:4] if key in trace.known_ops]


def step_word(trace: Trace, position: int) -> str:
    """What `--at` takes."""
    if not position:
        return "start"
    run = trace.pass_of(position)
    return f"{run.name}:{position - run.offset}"
