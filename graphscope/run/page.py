"""The results of a run, and what each island cost."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphscope.ir.graph import Graph
from graphscope.ir.names import printable
from graphscope.ir.types import Type, dtype_name, format_bytes, format_type, plural
from graphscope.ops.runtime.batches import detector_of
from graphscope.run.detections import list_detections
from graphscope.run.profile import IslandCost
from graphscope.text.page import Page
from graphscope.text.spans import Line, Span


def explain_run(
    page: Page, graph: Graph, arrays: Mapping[str, Any], costs: Sequence[IslandCost]
) -> None:
    page.lines += _table(arrays)
    for op in (op for op in graph.outputs() if detector_of(graph, op)):
        list_detections(page, op.name, arrays[op.name])
    page.lines += _costs(costs, page.width)


def _table(arrays: Mapping[str, Any]) -> Iterator[Line]:
    rows = [(printable(name), type_of(array), _summary(array)) for name, array in arrays.items()]
    widths = [max((len(row[n]) for row in rows), default=0) + 2 for n in range(2)]
    for name, type_, summary in rows:
        yield [Span(name.ljust(widths[0]), "text!"), Span(type_.ljust(widths[1])), Span(summary)]


def _costs(costs: Sequence[IslandCost], width: int) -> list[Line]:
    if not costs:
        return []
    total, page = sum(cost.seconds for cost in costs), Page(width)
    rows = [["island", "backend", "ops", "first run", "next run", "share", "in", "out"]]
    for cost in costs:
        island, times = cost.island, (cost.first_seconds, cost.seconds)
        rows.append([island.label, island.backend, f"{len(island.ops):,}"])
        rows[-1] += [*(f"{1000 * each:,.2f} ms" for each in times), f"{cost.seconds / total:.0%}"]
        rows[-1] += [format_bytes(cost.bytes_in), format_bytes(cost.bytes_out)]
    page.table(rows, right=range(2, 8))
    page.lines[0] = [span._replace(ink="soft") for span in page.lines[0]]
    held = format_bytes(max(cost.bytes_held for cost in costs))
    page.paragraph(
        f"{1000 * total:,.2f} ms in all; at most {held} is held between islands.", "soft"
    )
    return [[], *page.lines]


def type_of(array: Any) -> str:
    return format_type(Type(dtype_name(array), array.shape))


def _summary(array: Any) -> str:
    if array.size <= 4 or array.dtype.kind in "OUc":
        items = [f"{x:.6g}" if isinstance(x, float) else str(x) for x in array.flat[:4].tolist()]
        return printable(" ".join(items)) + (" …" if array.size > 4 else "")
    numbers = array.astype(np.float64)
    finite = numbers[np.isfinite(numbers)]
    parts = [f"{f.__name__} {f(finite):.6g}" for f in (np.min, np.max, np.mean) if finite.size]
    counts = {"NaN": np.isnan(numbers).sum(), "Inf": np.isinf(numbers).sum()}
    return "  ".join([*parts, *(plural(count, what) for what, count in counts.items() if count)])
