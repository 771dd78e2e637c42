"""The page of one tensor: its statistics, a histogram, a heat map, and its error."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any

import numpy as np

from graphscope.base.wording import plural
from graphscope.ir.types import Array, Type, dtype_name, format_type
from graphscope.numerics.tolerance import Tolerance, compare
from graphscope.text.page import Page
from graphscope.text.spans import Line, Span, clip, crop, justify

BARS, SHADES = " ▁▂▃▄▅▆▇█", "·░▒▓█"
HISTOGRAM_CELLS, HISTOGRAM_ROWS, MAP_CELLS, MAP_ROWS = 30, 7, 40, 9


def slice_count(array: Any) -> int:
    """Count the two-dimensional slices that the heat map can show of an array."""
    shape = _squeeze_shape(array.shape) if isinstance(array, np.ndarray) else []
    return max(1, math.prod(shape[:-2]))


def slice_holding(array: Array, index: tuple[int, ...]) -> int:
    """The number of the heat map's slice that holds an element."""
    return (
        int(np.ravel_multi_index(index, array.shape)) * slice_count(array) // array.size
        if index
        else 0
    )


def explain_operands(
    page: Page,
    result: Array,
    index: tuple[int, ...],
    operands: Sequence[tuple[str, Any, Any]],
    tolerance: Tolerance,
    *,
    is_elementwise: bool,
) -> None:
    """Write whether each (name, data, expected data) operand of a wrong result is wrong too.

    For an elementwise op, add the operand's element that went into the result's at `index`.
    """
    rows = []
    for name, data, expected in operands:
        element = ""
        if is_elementwise and isinstance(data, np.ndarray):
            with suppress(ValueError):
                element = _format(float(np.broadcast_to(data, result.shape)[index]))
        differs = isinstance(expected, np.ndarray) and compare(name, data, expected, tolerance)
        verdict = Span("≠ wrong already", "bad") if differs else Span("= right", "good")
        rows.append(
            [
                Span(name),
                Span(element, "text!"),
                verdict if isinstance(expected, np.ndarray) else Span(""),
            ]
        )
    page.heading(f"operands at {list(index)}" if is_elementwise else "operands")
    page.table(rows, right=(1,), elastic=0)


def explain_tensor(page: Page, array: Any, expected: Any, tolerance: Tolerance) -> Array | None:
    """Describe a tensor on `page`, and compare it with the untouched model's.

    `expected` is that model's tensor, or a sentence on why there is none. Returns the signed
    errors, if they can be had.
    """
    if not isinstance(array, np.ndarray):
        page.paragraph("It is empty." if not array else f"It is a collection of {len(array)}.")
        return None
    page.field("type", format_type(Type(dtype_name(array), array.shape)))
    numeric = array.size > 0 and array.dtype.kind not in "OUc"
    if array.size <= 16 or not numeric:
        items = [_format(x) if isinstance(x, float) else str(x) for x in array.flat[:16].tolist()]
        page.field("values", " ".join(items) + " …" * (array.size > 16) or "none")
    numbers = array.astype(np.float64) if numeric else np.zeros(0)
    if numeric:
        _add_statistics(page, numbers)
    return _add_comparison(page, array, expected, tolerance)


def plot_tensor(page: Page, array: Any, plane: int, noun: str, width: int) -> None:
    """Draw a histogram, and a heat map of one slice: side by side if `width` allows."""
    if not isinstance(array, np.ndarray) or array.size < 2 or array.dtype.kind in "OUc":
        return
    page.gap()
    halves = (
        _histogram(array.astype(np.float64), noun),
        _heat_map(array.astype(np.float64), plane, noun),
    )
    if width < HISTOGRAM_CELLS + 3 + MAP_CELLS:
        return page.figure([*halves[1], [], *halves[0]])
    rows = zip_longest(*halves, fillvalue=list[Span]())
    page.figure([[*crop(left, 0, HISTOGRAM_CELLS + 3), *right] for left, right in rows])


def _add_statistics(page: Page, numbers: Array) -> None:
    """Write the range and the counts of NaN, Inf and zero on `page`."""
    finite = numbers[np.isfinite(numbers)]
    if finite.size > 1:
        with np.errstate(all="ignore"):
            figures = {f.__name__: float(f(finite)) for f in (np.min, np.max, np.mean, np.std)}
        page.field("range", "   ".join(f"{name} {_format(x)}" for name, x in figures.items()))
    counts = {"NaN": np.isnan(numbers).sum(), "Inf": np.isinf(numbers).sum()}
    spans = [Span(f"{n:,} {noun}   ", "bad!" if n else "text") for noun, n in counts.items()]
    zeros = Span(f"{(numbers == 0).sum():,} zero, of {numbers.size:,}")
    page.row(Span("counts   ", "wire"), *spans, zeros)


def _add_comparison(page: Page, array: Array, expected: Any, tolerance: Tolerance) -> Array | None:
    """Write how `array` compares with `expected`; return the signed errors, if numeric."""
    lead = Span("original ", "wire")
    if not isinstance(expected, np.ndarray):
        page.paragraph(str(expected), "soft", lead)
        return None
    if array.dtype.kind not in "OUc" and expected.dtype.kind not in "OUc":
        array, expected = (each.astype(np.float64) for each in (array, expected))
    found = compare("it", array, expected, tolerance)
    if found:
        page.paragraph(f"≠ {found.text}", "bad", lead)
    if array.shape != expected.shape or array.dtype != np.float64:
        if not found:
            page.paragraph("= the same in the untouched model", "good", lead)
        return None
    with np.errstate(all="ignore"):
        same = (array == expected) | (np.isnan(array) & np.isnan(expected))
        errors: Array = np.where(same, 0, array - expected)
    if not found:
        close = f"= as in the untouched model, to within {_format(np.abs(errors).max(initial=0))}"
        page.paragraph("= exactly as in the untouched model" if same.all() else close, "good", lead)
    return errors


def _histogram(numbers: Array, noun: str) -> list[Line]:
    """Draw a histogram of the finite numbers as lines of text."""
    finite, title = numbers[np.isfinite(numbers)], _title(f"{noun}s", HISTOGRAM_CELLS)
    if not finite.size:
        return [title, [Span("none is finite", "bad")]]
    low, high = finite.min(), finite.max()
    bins = np.minimum(_normalise(finite, low, high) * HISTOGRAM_CELLS, HISTOGRAM_CELLS - 1)
    counts = np.bincount(bins.astype(int), minlength=HISTOGRAM_CELLS)
    # One spike, such as a Relu's zeros, would flatten all the rest.
    second = np.sort(counts)[-2]
    top = 1.5 * second if 0 < 3 * second < counts.max() else counts.max()
    eighths = np.ceil(np.minimum(counts / top, 1) * 8 * HISTOGRAM_ROWS).astype(int)
    rows = [
        [Span("".join(BARS[min(8, max(0, n - 8 * row))] for n in eighths), "first")]
        for row in reversed(range(HISTOGRAM_ROWS))
    ]
    axis = justify([Span(_format(low), "wire")], [Span(_format(high), "wire")], HISTOGRAM_CELLS)
    cut = f"the tallest bar, {counts.max():,}, is cut short" if top < counts.max() else ""
    return [title, *rows, axis, clip([Span(cut, "wire")], HISTOGRAM_CELLS + 2)]


def _heat_map(numbers: Array, plane: int, noun: str) -> list[Line]:
    """Draw one slice of the last two axes that are longer than 1 as lines of text.

    A cell shows the element of largest magnitude in it.
    """
    shape = _squeeze_shape(numbers.shape)
    planes = numbers.reshape(-1, *shape[-2:]) if len(shape) > 1 else numbers.reshape(1, 1, -1)
    grid = planes[plane % len(planes)]
    rows = np.array_split(grid, min(MAP_ROWS, len(grid)))
    blocks = [np.array_split(row, min(MAP_CELLS, grid.shape[1]), axis=1) for row in rows]
    cells = np.array([[block.flat[np.argmax(np.abs(block))] for block in row] for row in blocks])
    finite = np.abs(cells[np.isfinite(cells)])
    peak, repeat = finite.max(initial=0), max(1, min(4, MAP_CELLS // cells.shape[1]))

    def cell(number: float) -> Span:
        if not math.isfinite(number):
            return Span(("N" if math.isnan(number) else "∞") * repeat, "bad!")
        shade = SHADES[math.ceil(abs(number) / peak * 4) if peak else 0]
        return Span(shade * repeat, "faint" if not number else "changed" if number > 0 else "first")

    place = f"slice {plane % len(planes) + 1:,} of {len(planes):,}, " * (len(planes) > 1)
    size = "×".join(map(str, shape[-2:])) if len(shape) > 1 else plural(grid.size, noun)
    key = [Span("█", "first"), Span(f" {_format(-peak)}  · 0  ", "wire"), Span("█", "changed")]
    lines = [[cell(number) for number in row] for row in cells.tolist()]
    return [_title(place + size, MAP_CELLS), *lines, [*key, Span(f" {_format(peak)}", "wire")]]


def _normalise(numbers: Array, low: float, high: float) -> Array:
    """Map numbers from the range `low` to `high` onto 0 to 1.

    They are halved first, since the span of float64 can itself overflow.
    """
    return (numbers / 2 - low / 2) / ((high / 2 - low / 2) or 1)


def _squeeze_shape(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _title(text: str, cells: int) -> Line:
    """Draw a title followed by a rule, `cells` wide in all."""
    return [Span(f"{text} ", "soft"), Span("─" * (cells - len(text) - 1), "faint")]


def _format(number: float) -> str:
    """Format a number to four digits, with no sign on zero."""
    return f"{number + 0.0:.4g}"
