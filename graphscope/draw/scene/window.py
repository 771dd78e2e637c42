"""Chooses which ops of a long or a wide graph to draw: those near the focus, along its wires."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from graphscope.draw.scene.frame import Frame
from graphscope.ir.graph import Graph
from graphscope.ir.order import topological_sort
from graphscope.ir.records import Op
from graphscope.trace.index.places import OpLocations

MAX_DRAWN_OPS = 200
MAX_LEVELS = 60  # a level is the ops at one depth
MAX_WIDTH = 20  # the most ops to draw of one level
_FORK_BRANCHES = 3  # how many branches of a wide fork are drawn
MAX_EXTRAS = 40  # ops that are drawn outside the window, because the step is about them


class OpWindow(NamedTuple):
    """The ids of the ops to draw of a large graph."""

    keys: frozenset[int]
    core: frozenset[int]  # those far enough from its edges to be selected without moving it


def is_wide(graph: Graph, body: int, places: OpLocations) -> bool:
    """Whether a body has more ops at one depth than can be drawn side by side."""
    depths = Counter(places.depths.get(op.id) for op in graph.nodes(body))
    return any(count > MAX_WIDTH for depth, count in depths.items() if depth is not None)


def window_around(graph: Graph, anchor: Op, places: OpLocations) -> OpWindow:
    """Choose the ops to draw around `anchor`, by following wires in both directions.

    The nearest levels come first, so that a long skip connection does not pull its far end in.
    """
    depths, rows = places.depths, places.rows
    origin = _first_runtime_op(graph, anchor, places)
    depth, row = depths.get(origin.id, 0), rows[origin.id]

    def distance(key: int) -> tuple[int, int, int]:
        """The sort key that puts ops nearest the origin first. It ends in the op's id."""
        return abs(depths.get(key, depth) - depth), abs(rows[key] - row), key

    taken: dict[int, int] = {}  # each op, with how many levels had been reached when it was taken
    levels, frontier = Counter[int](), [distance(origin.id)]
    while frontier and len(levels) < MAX_LEVELS and levels.total() < MAX_DRAWN_OPS:
        key = heapq.heappop(frontier)[2]
        if key in taken or levels[depths.get(key, depth)] >= MAX_WIDTH:
            continue
        levels[depths.get(key, depth)] += 1
        taken[key] = len(levels)
        op = graph.op(key)
        for side in (_producers(graph, op), _readers(graph, op)):
            near = [distance(other) for other in side if other in depths]
            for each in heapq.nsmallest(
                _FORK_BRANCHES if len(near) > MAX_WIDTH else MAX_WIDTH, near
            ):
                heapq.heappush(frontier, each)
    limit = len(levels) // 2 + 1 if any(key not in taken for *_, key in frontier) else len(levels)
    core = [key for key, reached in taken.items() if reached <= limit]
    return OpWindow(
        frozenset(_with_inputs_and_weights(graph, [anchor.id, *taken], places)),
        frozenset(_with_inputs_and_weights(graph, [anchor.id, *core], places)),
    )


def lane_window(graph: Graph, anchor: Op, places: OpLocations, reach: int) -> OpWindow:
    """Choose the `reach` ops on either side of `anchor`, in the order of the lanes view."""

    def walk(rows: range) -> list[int]:
        """The ids of the first `reach` ops of the anchor's body in these rows."""
        keys = (key for row in rows for key in places.by_row[row][:: rows.step] if key in graph)
        ops = (op for op in map(graph.op, keys) if op.body == anchor.body)
        return list(islice((op.id for op in ops if op.computes or op.id in places.depths), reach))

    row = places.rows[anchor.id]
    sides = walk(range(row - 1, -1, -1)), walk(range(row, len(places.by_row)))
    core = (key for side in sides for key in (side[: reach // 2] if len(side) == reach else side))
    return OpWindow(frozenset([anchor.id, *sides[0], *sides[1]]), frozenset([anchor.id, *core]))


def ops_to_draw(frame: Frame, body: int, window: OpWindow, places: OpLocations) -> list[Op]:
    """List the window's ops and those that the step is about, in topological order."""
    graph, diff = frame.graph, frame.diff
    links = [link for hop in frame.hops for link in (hop.link, *hop.through[:1])]
    extras = [
        op.id for link in (frame.merge_link, *links) if link for op in (link.target, link.source)
    ]
    extras += [op.id for op in diff.added[:MAX_EXTRAS] if op.id not in places.depths or op.computes]
    extras += [new.id for _, new in diff.changed[: 2 * _FORK_BRANCHES]]
    ops = [graph.op(key) for key in {*window.keys, *extras[: 2 * MAX_EXTRAS]}]
    chosen = {op.id: op for op in ops if op.body == body}
    sources = {key: [p for p in _producers(graph, op) if p in chosen] for key, op in chosen.items()}
    order = topological_sort(sources, lambda key: (chosen[key].computes, chosen[key].rank))
    return [chosen[key] for key in order]


def _producers(graph: Graph, op: Op) -> list[int]:
    """The ids of the ops that make an op's inputs, each once."""
    producer = graph.store.links.producer
    return list(dict.fromkeys(producer[value] for value in op.inputs if value is not None))


def _readers(graph: Graph, op: Op) -> list[int]:
    """The ids of the ops that read an op's outputs."""
    readers = graph.store.links.readers
    return [key for value in op.outputs if value is not None for key in readers.get(value, ())]


def _first_runtime_op(graph: Graph, op: Op, places: OpLocations) -> Op:
    """Follow an op's readers to the first op that depends on a graph input.

    An op that prepares a weight is shown beside the op that uses it.
    """
    here = op
    while here.id not in places.depths:
        if not (readers := _readers(graph, here)):
            return op
        here = graph.op(readers[0])
    return here


def _with_inputs_and_weights(graph: Graph, keys: Iterable[int], places: OpLocations) -> list[int]:
    """Add to these op ids the inputs that they read and the ops that make their weights."""
    found = list(dict.fromkeys(keys))
    seen = set(found)
    for key in found:
        sources = [graph.op(source) for source in _producers(graph, graph.op(key))[:MAX_WIDTH]]
        for op in sources if len(found) < 8 * MAX_DRAWN_OPS else ():
            if op.id not in seen and not (op.computes and op.id in places.depths):
                seen.add(op.id)
                found.append(op.id)
    return found
