"""Where an op runs, and why two ops are apart: in words and as JSON."""

from __future__ import annotations

from typing import Any

from graphscope.base.wording import plural
from graphscope.describe.json_reports import SCHEMA, placed_op_report, reason_report
from graphscope.describe.ops import backend_phrase, stage_phrase
from graphscope.explain.separation import Separation
from graphscope.ir.facts import Affinity
from graphscope.ir.island_paths import ops_along
from graphscope.ir.islands import IslandModel, declined_reasons
from graphscope.ir.names import short_kind
from graphscope.ir.records import Op
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope.trace.model import Trace


def explain_placement(page: Page, trace: Trace, model: IslandModel, op: Op) -> None:
    """Write an op's island and backend, and why each preferred backend declined it."""
    island, affinity = model.island_of.get(op.id), model.graph.fact(op, Affinity)
    if island is None or affinity is None:
        return
    name = f"{island.label} ({island.tag})" if island.tag else island.label
    where = f"{name}, {plural(len(island.ops), 'op')}, on {backend_phrase(trace, island.backend)}"
    page.paragraph(f"{op.name} is in {where}")
    if stage := stage_phrase(model.graph, op):
        page.paragraph(f"stage: {stage}", lead=Span("  "))
    for backend, _, text in affinity.declined:
        page.paragraph(text if backend in text else f"{backend}: {text}", lead=Span("  ✗ ", "bad"))


def placement_report(model: IslandModel, op: Op) -> dict[str, Any]:
    """An op's island and backend, and the backends that declined it, as JSON data."""
    declined = [declined_report(*reason) for reason in declined_reasons(model.graph, op)]
    return placed_op_report(op, model.island_of.get(op.id)) | {"declined": declined}


def declined_report(backend: str, code: str, text: str) -> dict[str, Any]:
    """One backend's reason for declining an op, as JSON data."""
    return {"backend": backend, "reason": {"code": code, "text": text}}


def explain_separation(
    page: Page, trace: Trace, model: IslandModel, a: Op, b: Op, separation: Separation
) -> None:
    """Write where two ops run, why they are apart, and the path between them."""
    for op in (a, b):
        explain_placement(page, trace, model, op)
    page.gap()
    if separation.reason is None:
        page.paragraph("They are in the same island.", lead=Span("✓ ", "good"))
        return
    page.paragraph(f"{separation.reason.code}: {separation.reason.text}.", lead=Span("✗ ", "bad"))
    if separation.step:
        page.paragraph(f"A merge was refused at step {separation.step.number}.", "soft", Span("  "))
    if separation.hops:
        page.heading("the path")
        rows = []
        for op in ops_along(separation.hops):
            island = model.island_of[op.id]
            note = "◄ the cause" if separation.cause and op.id == separation.cause.id else ""
            rows.append([op.name, short_kind(op.kind), island.label, island.backend, note])
        shown = rows if len(rows) <= 24 else [*rows[:16], ["…", "", "", "", ""], *rows[-6:]]
        links = [("op", op.id) for op in ops_along(separation.hops)] * (shown is rows)
        page.table(shown, elastic=0, links=links)
    if separation.cause and separation.cause.id not in (a.id, b.id):
        page.heading("cause")
        explain_placement(page, trace, model, separation.cause)


def separation_report(model: IslandModel, a: Op, b: Op, separation: Separation) -> dict[str, Any]:
    """Why two ops are in different islands, as JSON data."""
    return {
        "schema": SCHEMA,
        "ops": [placement_report(model, op) for op in (a, b)],
        "same_island": separation.reason is None,
        "reason": reason_report(separation.reason),
        "path": [op.name for op in ops_along(separation.hops)],
        "cause": separation.cause and placement_report(model, separation.cause),
        "step": separation.step and separation.step.number,
    }
