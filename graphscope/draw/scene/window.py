"""Which ops of a long or a wide graph to draw: those near the focus, along its wires."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from graphscope.draw.scene.frame import Frame
from graphscope.ir.graph import Graph
from graphscope.ir.order import topological
from graphscope.ir.records import Op
from graphscope.trace.index.places import Places

MAX_DRAWN_OPS = 200
MAX_LEVELS = 60
WIDE = 20  # ops side by side
FEW = 3  # how many branches of a wide fork are drawn
MAX_EXTRAS = 40


class Window(NamedTuple):
    keys: frozenset[int]
    core: frozenset[int]  # far enough from its edges to be looked at


def is_wide(graph: Graph, body: int, places: Places) -> bool:
    depths = Counter(places.depths.get(op.id) for op in graph.nodes(body))
    return any(count > WIDE for depth, count in depths.items() if depth is not None)


def grow(graph: Graph, anchor: Op, places: Places, most_levels: int) -> Window:
    """The nearest levels first, so that a long skip does not pull its far end in."""
    depths, rows = places.depths, places.rows
    origin = _first_in_the_flow(graph, anchor, places)
    depth, row = depths.get(origin.id, 0), rows[origin.id]

    def distance(key: int) -> tuple[int, int, int]:
        return abs(depths.get(key, depth) - depth), abs(rows[key] - row), key

    taken: dict[int, int] = {}  # with how many levels had been reached by then
    levels, frontier = Counter[int](), [distance(origin.id)]
    while frontier and len(levels) < most_levels and levels.total() < MAX_DRAWN_OPS:
        key = heapq.heappop(frontier)[2]
        if key in taken or levels[depths.get(key, depth)] >= WIDE:
            continue
        levels[depths.get(key, depth)] += 1
        taken[key] = len(levels)
        for side in _neighbours(graph, graph.op(key)):
            flow = [other for other in side if other in depths]
            for near in heapq.nsmallest(FEW if len(flow) > WIDE else WIDE, map(distance, flow)):
                heapq.heappush(frontier, near)
    limit = len(levels) // 2 + 1 if any(key not in taken for *_, key in frontier) else len(levels)
    core = [key for key, reached in taken.items() if reached <= limit]
    return Window(
        frozenset(_with_feeders(graph, [anchor.id, *taken], places)),
        frozenset(_with_feeders(graph, [anchor.id, *core], places)),
    )


def stretch(graph: Graph, anchor: Op, places: Places, reach: int) -> Window:
    """The ops before and after one in the order of the lane view."""

    def walk(rows: range) -> list[int]:
        keys = (key for row in rows for key in places.by_row[row][:: rows.step] if key in graph)
        ops = (op for op in map(graph.op, keys) if op.body == anchor.body)
        return list(islice((op.id for op in ops if op.computes or op.id in places.depths), reach))

    row = places.rows[anchor.id]
    sides = walk(range(row - 1, -1, -1)), walk(range(row, len(places.by_row)))
    core = (key for side in sides for key in (side[: reach // 2] if len(side) == reach else side))
    return Window(frozenset([anchor.id, *sides[0], *sides[1]]), frozenset([anchor.id, *core]))


def ops_to_draw(frame: Frame, body: int, window: Window, places: Places) -> list[Op]:
    """The window's ops and those that the step is about, wherever they are, in order."""
    graph, diff = frame.graph, frame.diff
    links = [link for hop in frame.hops for link in (hop.link, *hop.through[:1])]
    extras = [
        op.id for link in filter(None, [frame.via, *links]) for op in (link.target, link.source)
    ]
    extras += [op.id for op in diff.added[:MAX_EXTRAS] if op.id not in places.depths or op.computes]
    extras += [new.id for _, new in diff.changed[: 2 * FEW]]
    ops = [graph.op(key) for key in {*window.keys, *extras[: 2 * MAX_EXTRAS]}]
    chosen = {op.id: op for op in ops if op.body == body}
    sources = {
        key: [source for source in _sources(graph, op) if source in chosen]
        for key, op in chosen.items()
    }
    order = topological(sources, lambda key: (chosen[key].computes, chosen[key].rank))
    return [chosen[key] for key in order]


def _sources(graph: Graph, op: Op) -> list[int]:
    writers = graph.store.links.producer
    return list(dict.fromkeys(writers[value] for value in op.inputs if value is not None))


def _neighbours(graph: Graph, op: Op) -> Iterator[list[int]]:
    yield _sources(graph, op)
    readers = graph.store.links.readers
    yield [key for value in op.outputs if value is not None for key in readers.get(value, ())]


def _first_in_the_flow(graph: Graph, op: Op, places: Places) -> Op:
    """An op that prepares a weight is shown beside the op that uses it."""
    here = op
    while here.id not in places.depths:
        _, readers = _neighbours(graph, here)
        if not readers:
            return op
        here = graph.op(readers[0])
    return here


def _with_feeders(graph: Graph, keys: Iterable[int], places: Places) -> list[int]:
    """With the inputs that they read, and the ops that prepare their weights."""
    found = list(dict.fromkeys(keys))
    seen = set(found)
    for key in found:
        sources = [graph.op(source) for source in _sources(graph, graph.op(key))[:WIDE]]
        for op in sources if len(found) < 8 * MAX_DRAWN_OPS else ():
            if op.id not in seen and not (op.computes and op.id in places.depths):
                seen.add(op.id)
                found.append(op.id)
    return found
