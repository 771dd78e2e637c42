"""The JSON that scripts read. Fields may be added, but never renamed or removed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphscope.describe.modules import module_of_ops, origin_report
from graphscope.describe.ops import op_edits
from graphscope.draw.scene.frame import Frame
from graphscope.formats.dot.build import FAR_END, DotNode
from graphscope.ir.decisions import as_merge
from graphscope.ir.facts import DeviceStage
from graphscope.ir.graph import Graph
from graphscope.ir.islands import LiveIsland
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import CodeLocation, Refusal, Step
from graphscope.ops.dialects import is_drawing
from graphscope.trace.lineage.source_layers import source_layers
from graphscope.trace.model import Trace
from graphscope.trace.query import ops_in_step
from graphscope.trace.sections import PassRun

SCHEMA = 1


def graph_report(trace: Trace, frame: Frame, only: set[int] | None = None) -> dict[str, Any]:
    """Build the JSON of `dump`: a graph's ops and islands.

    `only` keeps these ops, and the islands that hold any of them.
    """
    graph, model = frame.graph, frame.model
    ops = graph.ops(ROOT) if only is None else [op for op in graph.ops() if op.id in only]
    islands = model.in_execution_order()
    if only is not None:
        islands = [island for island in islands if any(op.id in only for op in island.ops)]
    listed = [
        _op_report(trace, graph, op, model.island_of.get(graph.outermost(op).id)) for op in ops
    ]
    for op, entry in zip(ops, listed, strict=True):
        if layers := source_layers(trace, op):
            entry["layers"] = [{"name": layer.name, "type": layer.type} for layer in layers]
    if is_drawing(graph) and not trace.header.options.get("compiler"):
        listed = _dot_node_reports(trace, graph, ops, listed, only)
    return {"schema": SCHEMA, "ops": listed, "islands": [_island_report(each) for each in islands]}


def _dot_node_reports(
    trace: Trace, graph: Graph, ops: list[Op], listed: list[dict[str, Any]], only: set[int] | None
) -> list[dict[str, Any]]:
    """Extend the ops' entries to one entry for each node of a DOT file.

    The ops come first, and `role` tells the rest apart.
    """
    io_ops = [op for op in graph.nodes() if not op.computes and FAR_END not in op.attrs]
    io_ops = [op for op in io_ops if only is None or op.id in only]
    entries, merged = [*listed, *(_op_report(trace, graph, op, None) for op in io_ops)], []
    for op, entry in zip([*ops, *io_ops], entries, strict=True):
        entry["role"] = "op" if op.computes else op.kind.lower()
        if loops := [end.attrs[FAR_END] for end in graph.consumers(op) if FAR_END in end.attrs]:
            entry["loops_to"] = loops
        if node := graph.fact(op, DotNode):
            entry |= {"node": node.id, "label": "\n".join(node.label), "cluster": node.cluster}
            for key, role in node.merged:
                report = _op_report(trace, graph, Op(0, key, role), None)
                merged.append(report | {"role": role, "node": key, "of": op.name})
    return [*entries, *merged]


def log_report(
    trace: Trace, passes: Sequence[tuple[PassRun, list[Step]]], timing: bool
) -> dict[str, Any]:
    """Build the JSON of `log`: each pass with these of its steps."""
    listed = [
        {"name": run.name, "stage": run.stage, "inferred": run.inferred}
        | ({"seconds": run.seconds} if timing else {})
        | {"steps": [step_report(trace, step) for step in steps]}
        for run, steps in passes
    ]
    return {"schema": SCHEMA, "status": trace.status, "passes": listed}


def diff_report(trace: Trace, frame: Frame, start: int, stop: int) -> dict[str, Any]:
    """Build the JSON of `diff`: what changed between steps `start` and `stop`."""
    diff = frame.diff

    def brief(op: Op) -> dict[str, Any]:
        return name_and_kind(op) | origin_report(trace, op)

    def edits(old: Op, new: Op) -> list[dict[str, str]]:
        found = op_edits(diff.before, old, diff.after, new)
        return [{"what": what, "before": was, "after": now} for what, was, now in found]

    return {
        "schema": SCHEMA,
        "from": start,
        "to": stop,
        "step": frame.step and step_report(trace, frame.step),
        "removed": [brief(op) for op in diff.removed if op.computes],
        "added": [brief(op) for op in diff.added if op.computes],
        "changed": [brief(new) | {"edits": edits(old, new)} for old, new in diff.changed],
        "merged": [_island_report(island) for island in frame.merged_islands()],
    }


def name_and_kind(op: Op) -> dict[str, Any]:
    """An op as JSON, in brief."""
    return {"name": op.name, "kind": op.kind}


def placed_op_report(op: Op, island: LiveIsland | None) -> dict[str, Any]:
    """An op as JSON, with its backend and island."""
    place = {"backend": island and island.backend, "island": island and island.number}
    return name_and_kind(op) | place


def _op_report(trace: Trace, graph: Graph, op: Op, island: LiveIsland | None) -> dict[str, Any]:
    """An op as JSON, with the ops of its bodies."""

    def names(values: Sequence[int | None]) -> list[str]:
        return ["" if value is None else graph.value(value).name for value in values]

    report = placed_op_report(op, island) | origin_report(trace, op)
    report |= {"inputs": names(op.inputs), "outputs": names(op.outputs)}
    for name, body in op.bodies:
        inner = [_op_report(trace, graph, each, island) for each in graph.ops(body)]
        report.setdefault("bodies", {})[name] = inner
    stage = graph.fact(op, DeviceStage)
    return report | ({"stage": stage.unit} if stage else {})


def _island_report(island: LiveIsland) -> dict[str, Any]:
    """An island as JSON."""
    ops = [op.name for op in island.ops]
    name = {"name": island.tag} if island.tag else {}
    return {"id": island.number, "backend": island.backend, "ops": ops} | name


def step_report(trace: Trace, step: Step) -> dict[str, Any]:
    """A step as JSON."""
    ops = ops_in_step(trace, step)
    return {
        "number": step.number,
        "name": step.name,
        "outcome": step.outcome,
        "ops": [op.name for op in ops],
        "module": module_of_ops(trace, ops) or None,
        "reason": reason_report(step.reason),
        "veto": step.veto,
        "source": place_report(step.source),
    } | ({"sweep": merge.sweep} if (merge := as_merge(step)) and merge.sweep is not None else {})


def reason_report(reason: Refusal | None) -> dict[str, Any] | None:
    """A refusal as JSON: its code, its text and any traceback."""
    if reason is None:
        return None
    traceback = {key: value for key, value in reason.details.items() if key == "traceback"}
    return {"code": reason.code, "text": reason.text} | traceback


def place_report(place: CodeLocation | None) -> dict[str, Any] | None:
    """A place in source code as JSON."""
    return place and place._asdict()
