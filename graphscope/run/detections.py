"""A DetectionOutput's result as a table."""

from __future__ import annotations

import numpy as np

from graphscope.ir.types import Array, plural
from graphscope.ops.runtime.batches import detections_in
from graphscope.text.page import Page

_MAX_ROWS = 20


def list_detections(page: Page, name: str, result: Array) -> None:
    """The best of all images, since the rows come by label."""
    found = detections_in(result).astype(float)
    page.heading(f"{name}: {plural(len(found), 'detection') if len(found) else 'nothing found'}")
    best = found[np.argsort(-found[:, 2], kind="stable")[:_MAX_ROWS]]
    rows = [
        [f"{image:.0f}", f"{label:.0f}", *(f"{number:.3f}" for number in rest)]
        for image, label, *rest in best[np.argsort(best[:, 0], kind="stable")].tolist()
    ]
    if rows:
        page.table(rows, range(7), header=("image", "label", "score", "x0", "y0", "x1", "y1"))
    if len(found) > len(rows):
        page.paragraph(f"… and {len(found) - len(rows):,} with lower scores; -o saves all.", "wire")
