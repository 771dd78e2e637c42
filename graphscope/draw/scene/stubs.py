"""Wires that are not drawn whole end in a stub, which names the far end."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import TypeVar

from graphscope.draw.scene.scene import Box, Mark, Scene, Wire, stub_for
from graphscope.ir.graph import Graph
from graphscope.ir.names import printable
from graphscope.ir.records import CONSTANT, Op

Net = TypeVar("Net", bound=Hashable)
MAX_NAMED = 2  # on one side of a box; more are counted instead
MAX_TRUNKS = 6
SHORT = 5  # rows; a wire no longer than this is never cut


def end_in_stubs(scene: Scene, graphs: Sequence[Graph], rows: Mapping[int, int]) -> None:
    """For a scene of some ops of `graphs[0]`. The second graph has those that a step removed."""
    graph, shown, keys = graphs[0], set(scene.boxes), count(-1, -1)
    above: dict[int, Box] = {}

    def op(key: int) -> Op:
        return next(each.op(key) for each in graphs if key in each)

    def stubs(far: list[int], siblings: list[int], home: int) -> Iterator[Box]:
        """One for each; or else one for each side of the siblings that are on show."""
        middle = rows[siblings[0] if siblings else home]
        sides = [k for k in far if rows[k] < middle], [k for k in far if rows[k] >= middle]
        for group in [[key] for key in far] if len(far) <= MAX_NAMED else filter(None, sides):
            nearest = op(min(group, key=lambda key: abs(rows[key] - middle)))
            name = f"{len(group):,} more" if group[1:] else printable(nearest.name)
            yield Box(next(keys), "stub", "…", name, nearest.rank, far=nearest.id)

    incoming: dict[int, list[Wire]] = {}
    for wire in scene.wires:
        incoming.setdefault(wire.target, []).append(wire)
    scene.wires = [wire for wire in scene.wires if wire.source in shown]
    for target, wires in incoming.items():
        cut = {
            w.source: w for w in wires if w.source not in shown and not op(w.source).is_a(CONSTANT)
        }
        for stub in stubs(list(cut), [w.source for w in wires if w.source in shown], target):
            wire = cut[stub.far or 0]
            stub = above.setdefault(wire.source if len(cut) <= MAX_NAMED else stub.key, stub)
            scene.wires.append(replace(wire, source=stub.key))
    for key, box in list(scene.boxes.items()):
        if box.fixed or key not in graph:
            continue
        reads = {
            r: v for v in graph.op(key).outputs if v for r in graph.store.links.readers.get(v, ())
        }
        far = [reader for reader in reads if reader not in shown]
        for stub in stubs(far, [reader for reader in reads if reader in shown], key) if far else ():
            scene.boxes[stub.key] = stub
            scene.wires.append(Wire(reads[stub.far or 0], key, stub.key))
    scene.boxes = {stub.key: stub for stub in above.values()} | scene.boxes


def crowded_out(
    spans: Mapping[Net, tuple[int, int]], room: int, must_stay: Callable[[Net], bool]
) -> set[Net]:
    """The nets to cut so that no more than `room` pass any row. The shortest have first claim."""
    loads: dict[int, int] = {}
    full: list[int] = []
    cut = set()
    for net in sorted(spans, key=lambda net: (not must_stay(net), spans[net][1] - spans[net][0])):
        top, bottom = spans[net]
        if bisect.bisect_left(full, top) < bisect.bisect_left(full, bottom) and not must_stay(net):
            cut.add(net)
            continue
        for row in range(top, bottom):
            loads[row] = loads.get(row, 0) + 1
            if loads[row] == room:
                bisect.insort(full, row)
    return cut


def with_few_trunks(scene: Scene) -> Scene:
    """Nested skips would otherwise make a picture as wide as it is long."""
    return _with_counted_stubs(_with_cut_trunks(_with_thin_bundles(scene)))


def _with_counted_stubs(scene: Scene) -> Scene:
    """An island gathers the stubs of all its ops."""
    sides: dict[tuple[int, bool], list[tuple[int, Wire]]] = {}
    for wire in scene.wires:
        for stub, home in ((wire.source, wire.target), (wire.target, wire.source)):
            if scene.boxes[stub].role == "stub" and wire.mark == Mark.PLAIN:
                sides.setdefault((home, stub == wire.source), []).append((stub, wire))
    crowds = [(above, ends) for (_, above), ends in sides.items() if len(ends) > 2 * MAX_NAMED]
    if not crowds:
        return scene
    gone = {id(wire) for _, ends in crowds for _, wire in ends}
    wires = [wire for wire in scene.wires if id(wire) not in gone]
    used = {end for wire in wires for end in (wire.source, wire.target)}
    boxes = {key: box for key, box in scene.boxes.items() if box.role != "stub" or key in used}
    for key, (above, ends) in zip(count(min(0, *scene.boxes) - 1, -1), crowds):
        counted = {key: replace(scene.boxes[ends[0][0]], key=key, name=f"{len(ends):,} more")}
        boxes = counted | boxes if above else boxes | counted
        wires.append(replace(ends[0][1], source=key) if above else replace(ends[0][1], target=key))
    return replace(scene, boxes=boxes, wires=wires)


def _with_cut_trunks(scene: Scene) -> Scene:
    ranks = scene.ranks()
    long: dict[tuple[int, int], list[Wire]] = {}
    for wire in scene.wires:
        if ranks[wire.target] - ranks[wire.source] > SHORT:
            long.setdefault((wire.source, wire.value), []).append(wire)
    spans = {net: (ranks[net[0]] + 1, max(ranks[w.target] for w in long[net])) for net in long}
    cut = crowded_out(spans, MAX_TRUNKS, lambda net: any(w.mark >= Mark.REFUSED for w in long[net]))
    if not cut:
        return scene
    keys, wires = count(min(0, *scene.boxes) - 1, -1), list[Wire]()
    above, below = dict[int, Box](), dict[int, Box]()
    gone = {id(wire) for net in cut for wire in long[net]}
    for net in sorted(cut):
        source, first = scene.boxes[net[0]], long[net][0]
        end = stub_for(scene.boxes[first.target], next(keys))
        below[end.key] = replace(end, name=f"{len(long[net])} more") if long[net][1:] else end
        wires.append(replace(first, target=end.key))
        for wire in long[net]:
            start = stub_for(source, next(keys))
            above[start.key] = start
            wires.append(replace(wire, source=start.key))
    kept = [wire for wire in scene.wires if id(wire) not in gone]
    return replace(scene, boxes=above | scene.boxes | below, wires=kept + wires)


def _with_thin_bundles(scene: Scene) -> Scene:
    """Two islands can have hundreds of wires between them. The marked ones stay."""
    bundles: dict[tuple[int, int], list[Wire]] = {}
    for wire in scene.wires:
        bundles.setdefault((wire.source, wire.target), []).append(wire)
    thick = [wires for wires in bundles.values() if len(wires) > MAX_TRUNKS]
    if not thick:
        return scene
    stubs, gone, stand_ins = dict[int, Box](), set[int](), list[Wire]()
    for key, wires in zip(count(min(0, *scene.boxes) - 1, -1), thick):
        rest = sorted(wires, key=lambda wire: wire.mark == Mark.PLAIN)[MAX_NAMED:]
        stub = stub_for(scene.boxes[rest[0].source], key)
        stubs[key] = replace(stub, name=f"{len(rest):,} more of {stub.name}")
        stand_ins.append(replace(rest[0], source=key))
        gone.update(map(id, rest))
    kept = [wire for wire in scene.wires if id(wire) not in gone]
    return replace(scene, boxes=stubs | scene.boxes, wires=kept + stand_ins)
