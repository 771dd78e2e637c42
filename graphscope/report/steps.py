"""The steps of a report: which are shown, and the page and the picture of each."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from graphscope.describe.ops import hiding_weights
from graphscope.describe.steps import explain_step
from graphscope.describe.summary import OUTCOME_SIGNS, summarize_step
from graphscope.draw.graphviz.dot import scenes_to_dot
from graphscope.draw.render import scene_around_step
from graphscope.draw.scene.frame import Frame
from graphscope.ir.steps import Step
from graphscope.text.page import Page
from graphscope.text.spans import Line, Span
from graphscope.trace.index.trace_index import TraceIndex

MOST_STEPS = 60  # with more, repeated steps are left out; and then the last ones


class ShownStep(NamedTuple):
    """One step as a report has it."""

    number: int
    pass_name: str
    summary: Line
    page: Page
    dot: str  # empty if there is nothing to draw
    is_refused: bool
    repeats: int  # how many steps like it are left out


def choose_steps(index: TraceIndex) -> dict[int, int]:
    """The numbers of the steps to show, each with how many left-out ones it stands for."""
    trace = index.trace
    if len(steps := [step for step in trace.steps if _is_telling(step)]) <= MOST_STEPS:
        return {step.number: 0 for step in steps}
    groups = [
        g
        for run in trace.passes
        for g in index.groups.of_pass(run)
        if _is_telling(trace.steps[g[0] - 1])
    ]
    # Refusals and failures tell the most, and then the steps that stand for many.
    ranked = sorted(
        groups, key=lambda g: (trace.steps[g[0] - 1].outcome == "applied", -len(g), g[0])
    )
    return {group[0]: len(group) - 1 for group in sorted(ranked[:MOST_STEPS], key=lambda g: g[0])}


def count_left_out(index: TraceIndex, shown: Collection[int]) -> int:
    """How many steps that changed something or were refused are not shown."""
    return sum(_is_telling(step) and step.number not in shown for step in index.trace.steps)


def _is_telling(step: Step) -> bool:
    """Whether a step changed more than the types of values, or was refused."""
    return step.reason is not None or any(change.table != "value" for change in step.changes)


def show_step(index: TraceIndex, number: int, repeats: int = 0) -> ShownStep:
    """Explain a step, and draw it in its surroundings."""
    trace, frame, page = index.trace, Frame.at(index, number), Page(list_limit=12)
    step = trace.steps[number - 1]
    with hiding_weights():
        explain_step(page, trace, frame, step)
    summary = summarize_step(trace, step)
    words: Sequence[Span] = [
        Span(f" {summary.action} "),
        Span(f"{summary.subject} ", summary.subject_ink),
    ]
    dot = scenes_to_dot([(scene, None)]) if (scene := scene_around_step(frame)) else ""
    line = [OUTCOME_SIGNS[step.outcome], *words, *summary.result]
    return ShownStep(
        number, trace.pass_of(number).name, line, page, dot, step.reason is not None, repeats
    )
