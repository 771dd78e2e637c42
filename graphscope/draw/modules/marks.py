"""What a step did, as marks on ops and on the modules that hold them."""

from __future__ import annotations

from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.scene import Mark
from graphscope.ir.records import ROOT, Op
from graphscope.modules.tree import Module


def step_marks(frame: Frame) -> dict[int | Module, Mark]:
    """Mark the root body's ops by id, and each module with the highest mark inside it."""
    graph, diff, step, link = frame.graph, frame.diff, frame.step, frame.merge_link
    marked: list[tuple[Op, Mark]] = [(op, Mark.REMOVED) for op in diff.removed]
    marked += [(op, Mark.CHANGED) for _, op in diff.changed]
    marked += [(op, Mark.ADDED) for op in diff.added]
    if step is not None and link is not None:
        mark = Mark.JOINED if step.outcome == "applied" else Mark.REFUSED
        marked += [(link.source, mark), (link.target, mark)]
        marked += [(op, Mark.REFUSED) for h in frame.hops for op in (h.link.source, h.link.target)]
    elif step is not None and step.outcome != "applied":
        marked += [(graph.op(key), Mark.REFUSED) for key in step.about if key in graph]
    marks: dict[int | Module, Mark] = {}
    for op, mark in (pair for pair in marked if pair[0].computes):
        marks[op.id] = mark
        if op.body != ROOT and op in graph:
            marks[graph.outermost(op).id] = mark if mark == Mark.REFUSED else Mark.CHANGED
        shown = mark if mark >= Mark.JOINED else Mark.CHANGED
        for module in frame.modules.home(op.id).lineage():
            if marks.get(module, Mark.PLAIN) >= shown:
                break
            marks[module] = shown
    return marks
