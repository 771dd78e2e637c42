"""The page of a run: its outputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphscope.base.wording import plural
from graphscope.ir.graph import Graph
from graphscope.ir.types import Array, Type, dtype_name, format_type
from graphscope.ops.runtime.batches import find_detection_output, valid_detections
from graphscope.text.page import Page
from graphscope.text.spans import Span

_MAX_DETECTIONS = 20


def explain_run(page: Page, graph: Graph, arrays: Mapping[str, Any]) -> None:
    """Write a summary of each output on `page`, and then any detections."""
    rows = [
        [Span(k, "text!"), Span(format_array_type(y)), Span(_summarise(y))]
        for k, y in arrays.items()
    ]
    page.table(rows)
    for op in (op for op in graph.outputs() if find_detection_output(graph, op)):
        _list_detections(page, op.name, arrays[op.name])


def _list_detections(page: Page, name: str, result: Array) -> None:
    """Write a DetectionOutput's result as a table.

    It takes the best scores of all images, since the rows come by label.
    """
    found = valid_detections(result).astype(float)
    page.heading(f"{name}: {plural(len(found), 'detection') if len(found) else 'nothing found'}")
    best = found[np.argsort(-found[:, 2], kind="stable")[:_MAX_DETECTIONS]]
    rows = [
        [f"{image:.0f}", f"{label:.0f}", *(f"{number:.3f}" for number in rest)]
        for image, label, *rest in best[np.argsort(best[:, 0], kind="stable")].tolist()
    ]
    if rows:
        page.table(rows, range(7), header=("image", "label", "score", "x0", "y0", "x1", "y1"))
    if len(found) > len(rows):
        page.paragraph(f"… and {len(found) - len(rows):,} with lower scores; -o saves all.", "wire")


def format_array_type(array: Any) -> str:
    """Format an array's dtype and shape."""
    return format_type(Type(dtype_name(array), array.shape))


def _summarise(array: Any) -> str:
    """Describe an array in a line: its first elements, or its range, NaNs and Infs."""
    if array.size <= 4 or array.dtype.kind in "OUc":
        items = [f"{x:.6g}" if isinstance(x, float) else str(x) for x in array.flat[:4].tolist()]
        return " ".join(items) + (" …" if array.size > 4 else "")
    numbers = array.astype(np.float64)
    finite = numbers[np.isfinite(numbers)]
    parts = [f"{f.__name__} {f(finite):.6g}" for f in (np.min, np.max, np.mean) if finite.size]
    counts = {"NaN": np.isnan(numbers).sum(), "Inf": np.isinf(numbers).sum()}
    return "  ".join([*parts, *(plural(count, what) for what, count in counts.items() if count)])
