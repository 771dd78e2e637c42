"""Identifying a step by names, so that it can be found in another recording of the model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from graphscope.trace.model import Trace
from graphscope.trace.query import subject_names


class Bookmark(NamedTuple):
    """A step, identified by its pass, its name and its ops' names, since numbers and ids shift."""

    passes: Sequence[str] = ()  # the names of the passes up to and including the step's
    place: int = 0  # the step's number in its pass, from 1
    name: str = ""
    subjects: Sequence[str] = ()

    @classmethod
    def at(cls, trace: Trace, position: int) -> Bookmark:
        """Bookmark a position in a trace."""
        if not position:
            return cls()
        run, step = trace.pass_of(position), trace.steps[position - 1]
        passes = [each.name for each in trace.passes if each.offset < position]
        return cls(passes, position - run.offset, step.name, subject_names(trace, step)[:4])

    def position_in(self, trace: Trace) -> int:
        """Find the bookmarked step in a trace, or the nearest position to it.

        That is the step with the same number in its pass or, if the pass is gone, the end of the
        pass before.
        """
        runs = {run.name: run for run in trace.passes}
        name = next((name for name in reversed(self.passes) if name in runs), None)
        if name is None or name != self.passes[-1]:
            return runs[name].end if name else 0
        run = runs[name]
        guess = min(run.offset + self.place, run.end)
        for step in sorted(run.steps, key=lambda step: abs(step.number - guess)):
            if step.name == self.name and subject_names(trace, step)[:4] == list(self.subjects):
                return step.number
        return guess


def step_label(position: int) -> str:
    """Name a position as `--at` takes it: by the step's number, or `start`."""
    return str(position or "start")
