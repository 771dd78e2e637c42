"""Why a model is in so many islands, and why two ops are apart: in words and as JSON."""

from __future__ import annotations

import shlex
from dataclasses import asdict
from typing import Any

from graphscope.base.wording import format_bytes, plural
from graphscope.describe.json_reports import SCHEMA, placed_op_report, reason_report
from graphscope.describe.modules import modules_phrase
from graphscope.describe.ops import backend_phrase, stage_phrase
from graphscope.ir.decisions import as_merge
from graphscope.ir.facts import Affinity
from graphscope.ir.island_paths import ops_along
from graphscope.ir.islands import IslandModel, declined_reasons
from graphscope.ir.names import short_kind
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope.trace.lineage.source_layers import source_layers
from graphscope.trace.model import Trace
from graphscope.why.fixes import Fix, FixResults
from graphscope.why.partition import Partition
from graphscope.why.separation import Separation

_NAMES_WIDTH = 64  # columns for a list of op names


def explain_partition(
    page: Page, trace: Trace, partition: Partition, fixes: FixResults | None, *, fixes_first: bool
) -> None:
    """Write a model's islands, the copies between backends, their causes and the fixes.

    On a screen that scrolls down the fixes should come first, and on a terminal last.
    """
    if not trace.header.backends:
        return _explain_clusters(page, trace, partition)
    ops, islands = plural(len(partition.model.island_of), "op"), plural(partition.count, "island")
    page.row(Span(trace.source.name, "text!"), Span(f"  {ops} in {islands}"))
    if partition.binding.sizes and partition.crossings:
        page.paragraph(
            f"Bytes are counted at {partition.binding}; --shape NAME=N sets a size.", "changed"
        )
    if fixes_first:
        _explain_fixes(page, partition, fixes)
    page.heading("islands")
    rows = []
    for name, (island_count, op_count) in partition.by_backend().items():
        host = backend_phrase(trace, name)[len(name) + 1 :]
        rows.append([name, plural(island_count, "island"), plural(op_count, "op"), host])
    page.table(rows, right=(1, 2))
    if partition.crossings:
        page.heading(
            f"{format_bytes(partition.crossing_bytes())} copied between backends{_at(partition)}"
        )
        rows = [
            [f"{c.source} → {c.target}", plural(c.values, "value"), format_bytes(c.bytes)]
            for c in partition.crossings
        ]
        page.table(rows, right=(1, 2))
        if uncounted := sum(each.uncounted for each in partition.crossings):
            page.paragraph(f"That leaves out {plural(uncounted, 'value')} of unknown size.", "soft")
    _explain_causes(page, trace, partition)
    if not fixes_first:
        _explain_fixes(page, partition, fixes)


def _at(partition: Partition) -> str:
    """The sizes at which bytes are counted, to follow a count; empty for a static model."""
    return f" at {partition.binding.short_text()}" * bool(partition.binding.sizes)


def _explain_clusters(page: Page, trace: Trace, partition: Partition) -> None:
    """List the islands of a dump, which records no reasons for them."""
    inside, total = len(partition.model.island_of), len(partition.graph.ops())
    counts = f"  {inside:,} of {plural(total, 'op')} in {plural(partition.count, 'cluster')}"
    page.row(Span(trace.source.name, "text!"), Span(counts))
    page.heading("clusters")
    clusters = partition.model.islands.values()
    rows = [[each.label, each.tag or "", plural(len(each.ops), "op")] for each in clusters]
    page.table(rows, right=(2,), elastic=1)
    page.gap()
    page.paragraph("A dump shows its clusters, but does not say why they were formed.", "soft")


def _explain_causes(page: Page, trace: Trace, partition: Partition) -> None:
    """Write what splits the model: declined ops, refused merges and user islands."""
    if blockers := partition.blockers():
        page.heading("blocking ops")
    for blocker in page.limited(blockers):
        names = [blocker.ops[0].name]  # whole, so that they can be pasted
        for op in blocker.ops[1:]:
            if len(", ".join([*names, op.name])) > _NAMES_WIDTH:
                break
            names.append(op.name)
        names += ["…"] * (len(names) < len(blocker.ops))
        layers = (layer for op in blocker.ops for layer in source_layers(trace, op))
        types = dict.fromkeys(layer.type for layer in layers)
        same = {each.casefold() for each in types} <= {op.kind.casefold() for op in blocker.ops}
        text = blocker.text + ("" if same else f" (for {', '.join(types)} layers)")
        with page.link("ops", [op.id for op in blocker.ops]):
            page.paragraph(text, lead=Span(f"{len(blocker.ops):>4} ", "bad!"))
            if modules := modules_phrase(trace, blocker.ops):
                page.paragraph(f"in {modules}", "wire", Span("     "))
            page.row(Span(f"     {', '.join(names)}", "soft"))
    if refused := _refused_merges(trace):
        page.heading("refused merges")
    for code, reasons in refused.items():
        texts = list(dict.fromkeys(map(_describe_refused_merge, reasons)))
        page.paragraph(f"{code}: {'; '.join(texts[:4])}", lead=Span(f"{len(reasons):>4} ", "bad!"))
    if tags := dict.fromkeys(each.tag for each in partition.model.islands.values() if each.tag):
        page.heading("user islands")
        page.paragraph(f"--island keeps these from merging with the rest: {', '.join(tags)}")


def _describe_refused_merge(reason: Refusal) -> str:
    """Word a merge's refusal without its particulars, so that like refusals read the same."""
    if reason.code == "cycle":
        return "a path leaves the pair and comes back; `why MODEL A B` shows one"
    if reason.code == "island-too-large" and "limit" in reason.details:
        return f"max_island_ops is {reason.details['limit']}"
    return reason.text


def _refused_merges(trace: Trace) -> dict[str, list[Refusal]]:
    """The reasons for which merges were refused, by code, with the commonest code first."""
    by_code: dict[str, list[Refusal]] = {}
    for reason in (step.reason for step in trace.steps if step.reason and as_merge(step)):
        by_code.setdefault(reason.code, []).append(reason)
    return dict(sorted(by_code.items(), key=lambda item: -len(item[1])))


def _explain_fixes(page: Page, partition: Partition, fixes: FixResults | None) -> None:
    """Write the fixes that were found, or why there are none."""
    if fixes is None:
        page.gap()
        page.paragraph("Fixes are tried by compiling, so give the model for those.", "soft")
    if fixes is None or partition.count < 2:
        return
    page.heading("fixes, best first")
    if not fixes.ranked:
        page.paragraph("No change that was tried gives fewer islands.")
    for number, fix in enumerate(fixes.ranked, start=1):
        _explain_fix(page, partition, fix, f"{number:>2} ")
    together = fixes.together
    if together and together not in fixes.ranked and together.island_count < partition.count:
        page.heading("all kinds together")
        _explain_fix(page, partition, together, "   ")
    if fixes.untried:
        page.gap()
        untried = plural(fixes.untried, "less likely change")
        page.paragraph(f"To save time, {untried} went untried.", "soft")


def _explain_fix(page: Page, partition: Partition, fix: Fix, lead: str) -> None:
    """Write one fix and its options, as a link that tries it."""
    with page.link("try", [fix.candidate.options, fix.candidate.changes]):
        page.paragraph(_describe_fix(partition, fix), lead=Span(lead, "good!"))
        page.command(shlex.join(fix.candidate.options), label_width=3)


def _describe_fix(partition: Partition, fix: Fix) -> str:
    """Say what a fix changes, and how it affects the island count and the bytes copied."""
    saved = partition.crossing_bytes() - fix.crossing_bytes
    before, after = partition.count, fix.island_count
    text = f"still {before} islands" if after == before else f"{before} islands → {after}"
    if saved:
        change = "less" if saved > 0 else "more"
        text += f"; {format_bytes(abs(saved))} {change} copied between backends{_at(partition)}"
    return f"{fix.candidate.text}: {text}"


def partition_report(
    trace: Trace, partition: Partition, fixes: FixResults | None
) -> dict[str, Any]:
    """A model's islands, their causes and the fixes, as JSON data."""

    def report(fix: Fix) -> dict[str, Any]:
        return {
            "text": _describe_fix(partition, fix),
            "options": list(fix.candidate.options),
            "island_count": fix.island_count,
            "crossing_bytes": fix.crossing_bytes,
        }

    return {
        "schema": SCHEMA,
        "island_count": partition.count,
        "backends": [
            {"name": name, "islands": islands, "ops": ops}
            for name, (islands, ops) in partition.by_backend().items()
        ],
        "crossing_bytes": partition.crossing_bytes(),
        "sizes": dict(partition.binding.sizes),
        "crossings": [asdict(each) for each in partition.crossings],
        "blockers": [
            _declined_report(b.backend, b.code, b.text) | {"ops": [op.name for op in b.ops]}
            for b in partition.blockers()
        ],
        "refused_merges": {code: len(each) for code, each in _refused_merges(trace).items()},
        "fixes": [report(fix) for fix in fixes.ranked] if fixes else [],
        "together": report(fixes.together) if fixes and fixes.together else None,
    }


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
    declined = [_declined_report(*reason) for reason in declined_reasons(model.graph, op)]
    return placed_op_report(op, model.island_of.get(op.id)) | {"declined": declined}


def _declined_report(backend: str, code: str, text: str) -> dict[str, Any]:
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
