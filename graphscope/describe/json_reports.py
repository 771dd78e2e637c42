"""The JSON that scripts read. Fields may be added, but never renamed or removed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphscope.describe.ops import op_edits
from graphscope.draw.scene.frame import Frame
from graphscope.formats.dot.build import FAR_END, DotNode
from graphscope.ir.decisions import as_merge
from graphscope.ir.facts import DeviceStage
from graphscope.ir.graph import Graph
from graphscope.ir.islands import LiveIsland
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import CodePlace, Refusal, Step
from graphscope.ops.dialects import is_drawing
from graphscope.trace.lineage.source_layers import source_layers
from graphscope.trace.model import Trace
from graphscope.trace.query import ops_of
from graphscope.trace.sections import PassRun

SCHEMA = 1


def graph_report(trace: Trace, frame: Frame, only: set[int] | None = None) -> dict[str, Any]:
    """`only` keeps these ops, and the islands that hold any of them."""
    graph, model = frame.graph, frame.model
    ops = graph.ops(ROOT) if only is None else [op for op in graph.ops() if op.id in only]
    islands = model.in_execution_order()
    if only is not None:
        islands = [island for island in islands if any(op.id in only for op in island.ops)]
    listed = [
        _op(graph, op, model.of_op.get(graph.outermost(op).id)) | _origin(trace, op) for op in ops
    ]
    if is_drawing(graph) and not trace.header.options.get("compiler"):
        listed = _dot_nodes(graph, ops, listed, only)
    return {
        "schema": SCHEMA,
        "ops": listed,
        "islands": [_island(island) for island in islands],
    }


def _dot_nodes(
    graph: Graph, ops: list[Op], listed: list[dict[str, Any]], only: set[int] | None
) -> list[dict[str, Any]]:
    """One entry for each node of the file. The ops come first, and `role` tells the rest apart."""
    ends = [op for op in graph.nodes() if not op.computes and FAR_END not in op.attrs]
    ends = [op for op in ends if only is None or op.id in only]
    entries, merged = [*listed, *(_op(graph, op, None) for op in ends)], []
    for op, entry in zip([*ops, *ends], entries, strict=True):
        entry["role"] = "op" if op.computes else op.kind.lower()
        readers = (reader for value in op.outputs for reader in graph.readers(value))
        if loops := [reader.attrs[FAR_END] for reader in readers if FAR_END in reader.attrs]:
            entry["loops_to"] = loops
        if node := graph.fact(op, DotNode):
            entry |= {"node": node.id, "label": "\n".join(node.label), "cluster": node.cluster}
            merged += [
                _op(graph, Op(0, key, role), None) | {"role": role, "node": key, "of": op.name}
                for key, role in node.merged
            ]
    return [*entries, *merged]


def log_report(
    trace: Trace, passes: Sequence[tuple[PassRun, list[Step]]], timing: bool
) -> dict[str, Any]:
    listed = [
        {"name": run.name, "stage": run.stage, "inferred": run.inferred}
        | ({"seconds": run.seconds} if timing else {})
        | {"steps": [step_report(trace, step) for step in steps]}
        for run, steps in passes
    ]
    return {"schema": SCHEMA, "status": trace.status, "passes": listed}


def diff_report(trace: Trace, frame: Frame, start: int, stop: int) -> dict[str, Any]:
    diff = frame.diff

    def brief(op: Op) -> dict[str, Any]:
        return {"name": op.name, "kind": op.kind}

    def edits(old: Op, new: Op) -> list[dict[str, str]]:
        found = op_edits(diff.before, old, diff.after, new)
        return [{"what": what, "before": was, "after": now} for what, was, now in found]

    merged = (frame.model.islands.get(merge.id) for merge in diff.merges)
    return {
        "schema": SCHEMA,
        "from": start,
        "to": stop,
        "step": frame.step and step_report(trace, frame.step),
        "removed": [brief(op) for op in diff.removed if op.computes],
        "added": [brief(op) for op in diff.added if op.computes],
        "changed": [brief(new) | {"edits": edits(old, new)} for old, new in diff.changed],
        "merged": [_island(island) for island in merged if island],
    }


def _op(graph: Graph, op: Op, island: LiveIsland | None) -> dict[str, Any]:
    def names(values: Sequence[int | None]) -> list[str]:
        return ["" if value is None else graph.value(value).name for value in values]

    fields = {
        "name": op.name,
        "kind": op.kind,
        "backend": island and island.backend,
        "island": island and island.number,
        "inputs": names(op.inputs),
        "outputs": names(op.outputs),
    }
    bodies = {name: [_op(graph, inner, island) for inner in graph.ops(b)] for name, b in op.bodies}
    stage = graph.fact(op, DeviceStage)
    return (
        fields | ({"bodies": bodies} if bodies else {}) | ({"stage": stage.unit} if stage else {})
    )


def _origin(trace: Trace, op: Op) -> dict[str, Any]:
    layers = [{"name": each.name, "type": each.type} for each in source_layers(trace, op)]
    return {"layers": layers} if layers else {}


def _island(island: LiveIsland) -> dict[str, Any]:
    ops = [op.name for op in island.ops]
    name = {"name": island.tag} if island.tag else {}
    return {"id": island.number, "backend": island.backend, "ops": ops} | name


def step_report(trace: Trace, step: Step) -> dict[str, Any]:
    return {
        "number": step.number,
        "name": step.name,
        "outcome": step.outcome,
        "ops": [op.name for op in ops_of(trace, step)],
        "reason": reason_report(step.reason),
        "veto": step.veto,
        "source": place_report(step.source),
    } | ({"sweep": merge.sweep} if (merge := as_merge(step)) and merge.sweep is not None else {})


def reason_report(reason: Refusal | None) -> dict[str, Any] | None:
    if reason is None:
        return None
    traceback = {key: value for key, value in reason.details.items() if key == "traceback"}
    return {"code": reason.code, "text": reason.text} | traceback


def place_report(place: CodePlace | None) -> dict[str, Any] | None:
    return place and place._asdict()
