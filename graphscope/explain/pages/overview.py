"""How many islands a model is in, and what is copied between them: in words and as JSON."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from graphscope.base.wording import format_bytes, plural
from graphscope.describe.json_reports import SCHEMA
from graphscope.describe.ops import backend_phrase
from graphscope.explain.partition import Partition
from graphscope.text.page import Page
from graphscope.text.spans import Span
from graphscope.trace.model import Trace
from graphscope.trace.query import is_of_provider


def explain_title(page: Page, trace: Trace, partition: Partition) -> None:
    """Write the model's name and its count of islands, or of a provider's partitions."""
    ops, options = plural(len(partition.model.island_of), "op"), trace.header.options
    if not is_of_provider(trace):
        page.row(
            Span(trace.source.name, "text!"),
            Span(f"  {ops} in {plural(partition.count, 'island')}"),
        )
    else:
        count = f"{plural(partition.partitions, 'partition')} on {partition.device}"
        version = str(options.get("compiler_version")) + ", predicted" * bool(
            options.get("predicted")
        )
        page.row(
            Span(trace.source.name, "text!"),
            Span(f"  {ops} in {count}"),
            Span(f"  {version}", "soft"),
            elastic=2,
        )
        left = plural(len(partition.host_ops), "op")
        page.paragraph(
            f"{partition.device} has {partition.share_text} of the work, and refuses {left}."
        )
        if trace.error is not None:
            page.paragraph(f"It then fails to load: {trace.error.partition(' failed: ')[2]}", "bad")
        drawn = partition.by_backend().get(partition.device, (0, 0))[0]
        if drawn != partition.partitions:
            page.paragraph(
                f"{partition.device} counts {plural(partition.partitions, 'partition')}. "
                f"Its refusals account for {drawn:,}, which are the islands shown.",
                "changed",
            )
        if type(size_ops := options.get("size_ops_on_cpu")) is int and size_ops:
            page.paragraph(
                f"It leaves {plural(size_ops, 'op')} on sizes to the CPU on purpose: no cut.",
                "soft",
            )
    if partition.binding.sizes and partition.crossings:
        page.paragraph(
            f"Bytes are counted at {partition.binding}; --shape NAME=N sets a size.", "changed"
        )


def explain_totals(page: Page, trace: Trace, partition: Partition) -> None:
    """Write each backend's islands, and the copies between backends."""
    page.heading("islands")
    rows = []
    for name, (island_count, op_count) in partition.by_backend().items():
        host = "" if is_of_provider(trace) else backend_phrase(trace, name)[len(name) + 1 :]
        rows.append([name, plural(island_count, "island"), plural(op_count, "op"), host])
    page.table(rows, right=(1, 2))
    if partition.crossings:
        total = format_bytes(partition.crossing_bytes())
        page.heading(f"{total} copied between backends{at_sizes(partition)}")
        rows = [
            [f"{c.source} → {c.target}", plural(c.values, "value"), format_bytes(c.bytes)]
            for c in partition.crossings
        ]
        page.table(rows, right=(1, 2))
        if uncounted := sum(each.uncounted for each in partition.crossings):
            page.paragraph(f"That leaves out {plural(uncounted, 'value')} of unknown size.", "soft")


def at_sizes(partition: Partition) -> str:
    """The sizes at which bytes are counted, to follow a count; empty for a static model."""
    return f" at {partition.binding.short_text()}" * bool(partition.binding.sizes)


def explain_clusters(page: Page, trace: Trace, partition: Partition) -> None:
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


def totals_report(partition: Partition) -> dict[str, Any]:
    """A model's islands and copies, as JSON data."""
    return {
        "schema": SCHEMA,
        "island_count": partition.count,
        "partitions": partition.partitions,
        "backends": [
            {"name": name, "islands": islands, "ops": ops}
            for name, (islands, ops) in partition.by_backend().items()
        ],
        "crossing_bytes": partition.crossing_bytes(),
        "sizes": dict(partition.binding.sizes),
        "crossings": [asdict(each) for each in partition.crossings],
    }
