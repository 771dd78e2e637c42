"""The overlays that need no run of the model, and the form in which a child sends the others."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.overlay import Overlay
from graphscope.ir.binding import SizeBinding
from graphscope.ir.graph import Graph
from graphscope.ir.islands import brief_reason
from graphscope.ir.records import Op
from graphscope.trace.dataflow import Dataflow


def bytes_overlay(frame: Frame, binding: SizeBinding) -> Overlay:
    """The size of the results of each op that depends on an input."""
    flow = frame.table.flow
    edges = np.unique(flow.values, return_index=True)[1]
    sizes = np.maximum(frame.table.edge_bytes(binding)[edges], 0)
    totals = np.bincount(flow.sources[edges], sizes, len(flow.ids))
    title = "bytes written" + f" at {binding.short_text()}" * bool(binding.sizes)
    return Overlay(title, "bytes", dict(zip(flow.ids.tolist(), totals.tolist(), strict=True)))


def cause_overlay(frame: Frame) -> Overlay:
    """The ops that the first backend declined, each with its reason."""
    table = frame.table
    declined = np.flatnonzero(table.reasons >= 0)
    reasons = (table.codes.reasons[code] for code in table.reasons[declined].tolist())
    briefs = (f"✗ {brief_reason(text)}" for text in reasons)
    notes = dict(zip(table.flow.ids[declined].tolist(), briefs, strict=True))
    return Overlay("ops that cut", "ops", dict.fromkeys(notes, 1), notes)


def dataflow_overlay(graph: Graph, op: Op, *, upstream: bool) -> Overlay:
    """An op, and all that feeds it or all that follows it."""
    flow, size = Dataflow(graph), len(graph.store.ops)
    found = flow.ancestors(op.id, size, size) if upstream else flow.descendants(op.id)
    keys = [op.id, *(each.id for each in found if each.computes)]
    title = f"what {'feeds' if upstream else 'follows'} {op.name.rpartition('/')[2]}"
    return Overlay(title, "marks", dict.fromkeys(keys, 1))


def overlay_to_data(overlay: Overlay) -> list[Any]:
    """An overlay without notes, as JSON data."""
    return [overlay.title, overlay.unit, list(overlay.amounts.items()), list(overlay.first_wrong)]


def overlay_from(facts: Mapping[str, Any]) -> Overlay | None:
    """The overlay in a reply's facts, if there is one."""
    if "overlay" not in facts:
        return None
    title, unit, amounts, first_wrong = facts["overlay"]
    return Overlay(title, unit, dict(amounts), first_wrong=first_wrong)
