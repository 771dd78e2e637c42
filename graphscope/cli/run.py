"""`graphscope run`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from graphscope.cli import options as shared
from graphscope.cli.output import deliver, note, page_width, text_bytes, working
from graphscope.debug.profile import IslandCost, profile
from graphscope.ir.errors import GraphscopeError, RunError
from graphscope.ir.files import refuse_overwrite
from graphscope.ir.names import printable
from graphscope.ir.types import Type, dtype_name, format_bytes, format_type, plural
from graphscope.ops.batches import detector_of
from graphscope.views.detections import list_detections
from graphscope.views.page import Page
from graphscope.views.text import Line, Span
from graphscope.workspace.feeds import files_of, flattened, read_feeds, save_arrays, seeded_feeds
from graphscope.workspace.sources import Request


@shared.compiles()
def run(
    request: Request,
    inputs: shared.Inputs = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output-file", metavar="F.npz", help="Save the outputs here."),
    ] = None,
    at: Annotated[str, typer.Option(metavar="STEP", help=shared.STEP_HELP)] = "end",
    profiled: Annotated[
        bool, typer.Option("--profile", help="Show the time and the bytes of each island.")
    ] = False,
) -> None:
    """Compile a model and run it."""
    with working(f"Compiling {request.source}"):
        program = request.program(at)
    graph = program.graph
    if output is not None:
        refuse_overwrite(output, [*graph._source.files, *files_of(inputs or ())])
    feeds = read_feeds(graph, inputs) if inputs else seeded_feeds(graph)
    if feeds and not inputs:
        described = ", ".join(f"{name} ({_type_of(data)})" for name, data in feeds.items())
        note(f"no --inputs were given, so these are seeded: {described}.")
    with working(f"Running {request.source}"):
        try:
            results, costs = profile(program, feeds) if profiled else (program.run(feeds), [])
        except RunError as error:
            if inputs or not feeds or request.options.shapes:
                raise
            hint = "If the seeded inputs do not suit it, give real ones with --inputs."
            raise GraphscopeError(f"{error} {hint}") from None
    flat = dict(flattened(results))
    if output is not None:
        save_arrays(flat, output)
    page = Page(page_width())
    page.lines += _table(flat)
    for op in (op for op in graph.outputs() if detector_of(graph, op)):
        list_detections(page, op.name, results[op.name])
    deliver(text_bytes([*page.lines, *_costs(costs)]))
    for name, data in results.items():
        if data is None or (isinstance(data, list | dict) and not data):
            note(f"output {name!r} is empty.")


def _table(arrays: Mapping[str, Any]) -> Iterator[Line]:
    rows = [(printable(name), _type_of(array), _summary(array)) for name, array in arrays.items()]
    widths = [max((len(row[n]) for row in rows), default=0) + 2 for n in range(2)]
    for name, type_, summary in rows:
        yield [Span(name.ljust(widths[0]), "text!"), Span(type_.ljust(widths[1])), Span(summary)]


def _costs(costs: Sequence[IslandCost]) -> list[Line]:
    if not costs:
        return []
    total, page = sum(cost.seconds for cost in costs), Page(page_width())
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


def _type_of(array: Any) -> str:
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
