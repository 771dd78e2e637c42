"""Running a graph that was compiled for one item on a whole batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphscope.ir.facts import PerItem
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.types import Array
from graphscope.ops.own import UNMAP, standard_kind


def split_into_items(graph: Graph, inputs: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Split batched inputs into one set for each item, if the graph runs item by item.

    Otherwise, or if the inputs do not agree on a batch size, they are returned as the only set.
    """
    names = [op.name for op in graph.inputs() if graph.fact(op, PerItem) is not None]
    arrays = {name: inputs[name] for name in names if name in inputs}
    counts = {len(array) if np.ndim(array) else 0 for array in arrays.values()}
    if len(counts) != 1 or not (count := counts.pop()):
        return [inputs]
    return [{**inputs, **{k: x[n : n + 1] for k, x in arrays.items()}} for n in range(count)]


def join_item_outputs(graph: Graph, items: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Combine the outputs of the items' runs into those of the whole batch."""
    results = dict(items[0])
    for op in graph.outputs() if len(items) > 1 else ():
        if fact := graph.fact(op, PerItem):
            parts = [item[op.name] for item in items]
            results[op.name] = _pack_detections(parts) if fact.detections else np.concatenate(parts)
    return results


def find_detection_output(graph: Graph, output: Op) -> Op | None:
    """The DetectionOutput op behind a graph output, through casts and copies, or None."""
    op = graph.producer(output.inputs[0])
    while op.is_a(UNMAP) or op.qualified_kind in ("Cast", "Identity"):
        op = graph.producer(op.inputs[0])
    return op if standard_kind(op) == "DetectionOutput" else None


def valid_detections(result: Array) -> Array:
    """The rows of a DetectionOutput's result that come before its end marker."""
    rows = result.reshape(-1, 7)
    ends = np.flatnonzero(rows[:, 0] < 0)
    return rows[: ends[0]] if ends.size else rows


def _pack_detections(parts: Sequence[Array]) -> Array:
    """Join per-item detections as one DetectionOutput would, with no padding between images."""
    found = [valid_detections(part) for part in parts]
    count = sum(map(len, found))
    result = np.zeros_like(np.concatenate(parts, axis=2))
    result[0, 0, :count] = np.concatenate(found)
    result[0, 0, :count, 0] = np.repeat(range(len(found)), [len(rows) for rows in found])
    result[0, 0, count : count + 1, 0] = -1
    return result
