"""Pictures of a conversion: its error against depth, and a tensor against its format's range."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphscope.ir.records import Op
from graphscope.ir.types import Array, numpy_dtype
from graphscope.numerics.tensor_page import BARS
from graphscope.numerics.tolerance import is_float
from graphscope.ops.kernels.table import dtype_limits
from graphscope.precision.analysis import ConversionAnalysis
from graphscope.precision.causes import SMALLEST_NORMAL, format_figure, quantised_tensors
from graphscope.precision.conversions import NARROW_FLOATS
from graphscope.precision.encodings import Encoding
from graphscope.precision.output_error import tensor_error
from graphscope.precision.verdict import percent
from graphscope.text.page import Page
from graphscope.text.spans import Line, Span, justify

_ROWS = 6
_MOST_CELLS = 72
_AXIS_CELLS = 7


def errors_so_far(analysis: ConversionAnalysis) -> dict[int, float]:
    """The relative error of each op's result in the converted model, by id and in order."""
    pair, errors = analysis.pair, dict[int, float]()
    slots = pair.first.slots({each.op.id for each in analysis.candidates}, with_ends=True)
    for slot, data in slots.items():
        unit = pair.units[slot]
        if (op := pair.original.graph.producer(unit.value)).computes:
            errors[op.id] = tensor_error(data, pair.first.data[unit.value])
    return {op.id: errors[op.id] for op in pair.original.order if op.id in errors}


def plot_error_by_depth(page: Page, analysis: ConversionAnalysis, width: int) -> None:
    """Draw the error of each op's result, from the inputs to the outputs, on a scale of decades."""
    errors = {key: error for key, error in errors_so_far(analysis).items() if error}
    if len(errors) < 2:
        return
    cells = max(8, min(_MOST_CELLS, width - _AXIS_CELLS))
    groups = np.array_split(np.array(list(errors)), min(cells, len(errors)))
    repeat = cells // len(groups)
    peaks = [max(errors[int(key)] for key in group) for group in groups]
    top = min(1, max(math.ceil(math.log10(max(analysis.tolerance, min(max(peaks), 1), 1e-6))), -3))
    bottom = top - _ROWS // 2 - (analysis.conversion.method == "float")
    heights = [
        (math.log10(min(max(peak, 1e-30), 1e30)) - bottom) / (top - bottom) for peak in peaks
    ]
    inks = ["bad" if peak > analysis.tolerance else "first" for peak in peaks]
    labels = {0: percent(10.0**top), _ROWS - 1: percent(10.0**bottom)}
    lines = [
        [Span(f"{labels.get(row, ''):>{_AXIS_CELLS - 1}} ", "wire"), *bars]
        for row, bars in enumerate(_bars(heights, inks, repeat))
    ]
    indent = Span(" " * _AXIS_CELLS)
    if culprit := analysis.culprit:
        at = repeat * next((n for n, group in enumerate(groups) if culprit.op.id in group), 0)
        name = culprit.op.name[: cells // 2 - 2]
        mark = f"{' ' * at}▲ {name}" if at < cells // 2 else f"{name} ▲".rjust(at + 1)
        lines.append([indent, Span(mark, "bad!")])
    ends = justify([Span("inputs", "wire")], [Span("outputs", "wire")], repeat * len(groups))
    page.heading("error against depth")
    page.figure([*lines, [indent, *ends]])
    page.gap()


def plot_against_range(
    page: Page, analysis: ConversionAnalysis, op: Op, value: int, width: int
) -> None:
    """Draw a histogram of an op's tensor, against the range that the conversion gives it."""
    pair = analysis.pair
    data = pair.original.data(value, pair.first.data)
    if not isinstance(data, np.ndarray) or not is_float(data) or not np.isfinite(data).any():
        return
    cells, form = max(16, min(_MOST_CELLS, width)), analysis.conversion.format
    if form in NARROW_FLOATS:
        page.heading(f"sizes, against {form}")
        return _plot_magnitudes(page, data, form, cells)
    near = [
        c for c in analysis.candidates if op in c.ops or pair.original.graph.producer(value) == c.op
    ]
    found = (t for each in near for t in quantised_tensors(pair.first, each) if t.data is data)
    if (tensor := next(found, None)) is None:
        return page.paragraph("This tensor is not quantised.", "soft")
    page.heading("values, against the quantiser")
    _plot_levels(page, data[np.isfinite(data)].astype(float), tensor.encoding, form, cells)


def _plot_magnitudes(page: Page, data: Array, form: str, cells: int) -> None:
    """Draw magnitudes on a scale of decades, with those that the format cannot hold in red."""
    sizes = np.abs(data[np.isfinite(data) & (data != 0)].astype(float))
    low, high = SMALLEST_NORMAL[form], dtype_limits(numpy_dtype(form))[1]
    start, end = math.log10(low) - 4, math.log10(high) + 3
    counts, edges = np.histogram(np.clip(np.log10(sizes), start, end), cells, (start, end))
    _draw_histogram(
        page,
        counts,
        edges,
        (math.log10(low), math.log10(high)),
        (format_figure(low), format_figure(high)),
    )
    over, under = int((sizes > high).sum()), int((sizes < low).sum())
    page.paragraph(
        f"{over:,} overflow, and {under:,} lose digits, of {data.size:,}; the largest is "
        f"{format_figure(sizes.max(initial=0))}.",
        "bad" if over else "soft",
    )


def _plot_levels(
    page: Page, numbers: Array, encoding: Encoding | None, form: str, cells: int
) -> None:
    """Draw values with the quantiser's ends, and say how many of its levels most of them get."""
    if encoding is not None and encoding.scale is not None:
        (low, high), step = encoding.range, float(encoding.scale.max())
    else:  # a scale that follows from the data
        low, high = min(float(numbers.min()), 0), max(float(numbers.max()), 0)
        step = (high - low) / (15 if form == "int4" else 255)
    start, end = min(low, float(numbers.min())), max(high, float(numbers.max()))
    counts, edges = np.histogram(numbers, cells, (start, end if end > start else start + 1))
    _draw_histogram(
        page, counts, edges, (low - step, high + step), (format_figure(low), format_figure(high))
    )
    outside = int(((numbers < low - step) | (numbers > high + step)).sum())
    levels = 1 + round(float(np.ptp(np.percentile(numbers, [5, 95]))) / (step or 1))
    scale = "" if encoding else "With one scale for all of it, "
    text = (
        f"{scale}90% of it would get {levels:,} levels"
        if scale
        else f"90% of it gets {levels:,} levels"
    )
    page.paragraph(
        f"{text}; {outside:,} of {numbers.size:,} are clipped.", "bad" if outside else "soft"
    )


def _draw_histogram(
    page: Page, counts: Array, edges: Array, bounds: tuple[float, float], labels: tuple[str, str]
) -> None:
    """Draw counts on a scale of decades, so that a lone outlier shows, over a bar of the range."""
    inside = (edges[1:] > bounds[0]) & (edges[:-1] < bounds[1])
    heights = np.log1p(counts) / np.log1p(max(int(counts.max()), 1))
    first, last = np.flatnonzero(inside)[[0, -1]] if inside.any() else (0, 0)
    bracket = f"{' ' * first}└{'─' * max(last - first - 1, 0)}┘"
    ends = justify(
        [Span(" " * first + labels[0], "good")],
        [Span(labels[1], "good")],
        max(last + 1, first + len("".join(labels)) + 1),
    )
    rows = _bars(heights.tolist(), ["first" if each else "bad" for each in inside], 1)
    page.figure([*rows, [Span(bracket, "good")], ends])


def _bars(heights: Sequence[float], inks: Sequence[str], repeat: int) -> list[Line]:
    """Draw bars whose heights are shares of the whole, from the top row down."""
    eighths: list[Any] = [math.ceil(min(max(height, 0), 1) * 8 * _ROWS) for height in heights]
    return [
        [
            Span(BARS[min(8, max(0, n - 8 * row))] * repeat, ink)
            for n, ink in zip(eighths, inks, strict=True)
        ]
        for row in reversed(range(_ROWS))
    ]
