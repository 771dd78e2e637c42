"""Why a model is in so many islands, and why two ops are apart: in words and as JSON."""

from __future__ import annotations

import shlex
from collections import Counter
from dataclasses import asdict
from typing import Any

from graphscope.describe.json_reports import SCHEMA, reason_report
from graphscope.describe.ops import backend_phrase, stage_phrase
from graphscope.ir.decisions import as_merge
from graphscope.ir.facts import Affinity
from graphscope.ir.islands import IslandModel, declined_reasons
from graphscope.ir.names import short_kind
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ir.types import format_bytes, plural
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope.trace.lineage.source_layers import source_layers
from graphscope.trace.model import Trace
from graphscope.why.fixes import Fix, Fixes
from graphscope.why.partition import Partition
from graphscope.why.separation import Separation

_NAMES_WIDTH = 64  # columns for a list of op names


def explain_partition(
    page: Page, trace: Trace, now: Partition, fixes: Fixes | None, *, fixes_first: bool = False
) -> None:
    """On a screen that scrolls down the fixes should come first, and on a terminal last."""
    if not trace.header.backends:
        return _explain_clusters(page, trace, now)
    ops = plural(len(now.model.of_op), "op")
    page.row(Span(trace.source.name, "text!"), Span(f"  {ops} in {plural(now.count, 'island')}"))
    if fixes_first:
        _fixes(page, now, fixes)
    page.heading("islands")
    page.table(
        [
            [
                name,
                plural(islands, "island"),
                plural(count, "op"),
                backend_phrase(trace, name)[len(name) + 1 :],
            ]
            for name, (islands, count) in now.by_backend().items()
        ],
        right=(1, 2),
    )
    if crossings := now.crossings:
        page.heading(f"{format_bytes(now.crossing_bytes())} crosses between backends")
        page.table(
            [
                [f"{c.source} → {c.target}", plural(c.values, "value"), format_bytes(c.bytes)]
                for c in crossings
            ],
            right=(1, 2),
        )
        if unsized := sum(each.unsized for each in crossings):
            text = f"Unknown sizes count as 1, in {plural(unsized, 'value')}; --shape may fix them."
            page.paragraph(text, "soft")
    _causes(page, trace, now)
    if not fixes_first:
        _fixes(page, now, fixes)


def _explain_clusters(page: Page, trace: Trace, now: Partition) -> None:
    """List the islands of a dump, which records no reasons for them."""
    inside, total = len(now.model.of_op), len(now.graph.ops())
    counts = f"  {inside:,} of {plural(total, 'op')} in {plural(now.count, 'cluster')}"
    page.row(Span(trace.source.name, "text!"), Span(counts))
    page.heading("clusters")
    rows = [[i.label, i.tag or "", plural(len(i.ops), "op")] for i in now.model.islands.values()]
    page.table(rows, right=(2,), elastic=1)
    page.gap()
    page.paragraph("A dump shows its clusters, but does not say why they were formed.", "soft")


def _causes(page: Page, trace: Trace, now: Partition) -> None:
    if blockers := now.blockers():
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
        page.paragraph(text, lead=Span(f"{len(blocker.ops):>4} ", "bad!"))
        page.row(Span(f"     {', '.join(names)}", "soft"))
    if refused := _refused_merges(trace):
        page.heading("refused merges")
    for code, count in refused.items():
        reasons = (
            s.reason for s in trace.steps if s.reason and s.reason.code == code and as_merge(s)
        )
        texts = list(dict.fromkeys(map(_merge_cause, reasons)))
        page.paragraph(f"{code}: {'; '.join(texts[:4])}", lead=Span(f"{count:>4} ", "bad!"))
    if tags := dict.fromkeys(each.tag for each in now.model.islands.values() if each.tag):
        page.heading("user islands")
        page.paragraph(f"--island keeps these from merging with the rest: {', '.join(tags)}")


def _merge_cause(reason: Refusal) -> str:
    if reason.code == "cycle":
        return "a path leaves the pair and comes back; `why MODEL A B` shows one"
    if reason.code == "island-too-large" and "limit" in reason.details:
        return f"max_island_ops is {reason.details['limit']}"
    return reason.text


def _refused_merges(trace: Trace) -> dict[str, int]:
    return dict(
        Counter(s.reason.code for s in trace.steps if s.reason and as_merge(s)).most_common()
    )


def _fixes(page: Page, now: Partition, fixes: Fixes | None) -> None:
    if fixes is None:
        page.gap()
        page.paragraph("Fixes are tried by compiling, so give the model for those.", "soft")
    if fixes is None or now.count < 2:
        return
    page.heading("fixes, best first")
    if not fixes.each:
        page.paragraph("No change that was tried gives fewer islands.")
    for number, fix in enumerate(fixes.each, start=1):
        _fix(page, now, fix, f"{number:>2} ")
    if (
        fixes.together
        and fixes.together not in fixes.each
        and fixes.together.island_count < now.count
    ):
        page.heading("all kinds together")
        _fix(page, now, fixes.together, "   ")
    if fixes.untried:
        page.gap()
        page.paragraph(
            f"To save time, {plural(fixes.untried, 'less likely change')} went untried.", "soft"
        )


def _fix(page: Page, now: Partition, fix: Fix, lead: str) -> None:
    with page.link("try", [fix.idea.options, fix.idea.changes]):
        page.paragraph(_fix_text(now, fix), lead=Span(lead, "good!"))
        page.command(shlex.join(fix.idea.options), label_width=3)


def _fix_text(now: Partition, fix: Fix) -> str:
    saved = now.crossing_bytes() - fix.crossing_bytes
    islands = f"{now.count} islands become {fix.island_count}"
    parts = [islands if fix.island_count != now.count else f"still {now.count} islands"]
    parts += [f"{format_bytes(abs(saved))} {'less' if saved > 0 else 'more'} crosses"] * bool(saved)
    return f"{fix.idea.text}: {', '.join(parts)}"


def partition_report(trace: Trace, now: Partition, fixes: Fixes | None) -> dict[str, Any]:
    def report(fix: Fix) -> dict[str, Any]:
        return {
            "text": _fix_text(now, fix),
            "options": list(fix.idea.options),
            "island_count": fix.island_count,
            "crossing_bytes": fix.crossing_bytes,
        }

    return {
        "schema": SCHEMA,
        "island_count": now.count,
        "backends": [
            {"name": name, "islands": islands, "ops": ops}
            for name, (islands, ops) in now.by_backend().items()
        ],
        "crossing_bytes": now.crossing_bytes(),
        "crossings": [asdict(each) for each in now.crossings],
        "blockers": [
            {
                "backend": b.backend,
                "reason": {"code": b.code, "text": b.text},
                "ops": [op.name for op in b.ops],
            }
            for b in now.blockers()
        ],
        "refused_merges": _refused_merges(trace),
        "fixes": [report(fix) for fix in fixes.each] if fixes else [],
        "together": report(fixes.together) if fixes and fixes.together else None,
    }


def explain_place(page: Page, trace: Trace, model: IslandModel, op: Op) -> None:
    """Where an op runs, and what each backend that was asked before said."""
    island, affinity = model.of_op.get(op.id), model.graph.fact(op, Affinity)
    if island is None or affinity is None:
        return
    name = f"{island.label} ({island.tag})" if island.tag else island.label
    where = f"{name}, {plural(len(island.ops), 'op')}, on {backend_phrase(trace, island.backend)}"
    page.paragraph(f"{op.name} is in {where}")
    if stage := stage_phrase(model.graph, op):
        page.paragraph(f"stage: {stage}", lead=Span("  "))
    for backend, _, text in affinity.declined:
        page.paragraph(text if backend in text else f"{backend}: {text}", lead=Span("  ✗ ", "bad"))


def op_place_report(model: IslandModel, op: Op) -> dict[str, Any]:
    island, declined = model.of_op.get(op.id), declined_reasons(model.graph, op)
    return {
        "name": op.name,
        "kind": op.kind,
        "backend": island and island.backend,
        "island": island and island.number,
        "declined": [{"backend": b, "reason": {"code": c, "text": t}} for b, c, t in declined],
    }


def explain_apart(
    page: Page, trace: Trace, model: IslandModel, a: Op, b: Op, why: Separation
) -> None:
    for op in (a, b):
        explain_place(page, trace, model, op)
    page.gap()
    if why.reason is None:
        page.paragraph("They are in the same island.", lead=Span("✓ ", "good"))
        return
    page.paragraph(f"{why.reason.code}: {why.reason.text}.", lead=Span("✗ ", "bad"))
    if why.step:
        page.paragraph(f"A merge was refused at step {why.step.number}.", "soft", Span("  "))
    if why.hops:
        page.heading("the path")
        rows = []
        for op in _path_ops(why):
            island = model.of_op[op.id]
            note = "◄ the cause" if why.foreign and op.id == why.foreign.id else ""
            rows.append([op.name, short_kind(op.kind), island.label, island.backend, note])
        shown = rows if len(rows) <= 24 else [*rows[:16], ["…", "", "", "", ""], *rows[-6:]]
        page.table(shown, elastic=0)
    if why.foreign and why.foreign.id not in (a.id, b.id):
        page.heading("cause")
        explain_place(page, trace, model, why.foreign)


def _path_ops(why: Separation) -> list[Op]:
    ends = (op for hop in why.hops for op in (hop.link.source, hop.link.target))
    return list({op.id: op for op in ends}.values())


def apart_report(model: IslandModel, a: Op, b: Op, why: Separation) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "ops": [op_place_report(model, op) for op in (a, b)],
        "same_island": why.reason is None,
        "reason": reason_report(why.reason),
        "path": [op.name for op in _path_ops(why)],
        "cause": why.foreign and op_place_report(model, why.foreign),
        "step": why.step and why.step.number,
    }
