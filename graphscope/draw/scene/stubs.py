"""Cuts the wires that a picture has no room for. Each ends in a stub that names the far op."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import TypeVar

from graphscope.base.wording import printable
from graphscope.draw.scene.scene import Box, Mark, Scene, Wire, group_wires, stub_for
from graphscope.ir.graph import Graph
from graphscope.ir.records import CONSTANT, Op

N = TypeVar("N", bound=Hashable)
_MAX_NAMED = 2  # stubs on one side of a box; more become one that counts them
_MAX_WIRES = 6  # long wires that pass a row, or wires between two boxes
_MAX_UNCUT_ROWS = 5  # a wire no longer than this is never cut


def add_boundary_stubs(scene: Scene, graphs: Sequence[Graph], rows: Mapping[int, int]) -> None:
    """End each wire that enters or leaves a partial scene in a stub.

    The scene shows some ops of `graphs[0]`. The second graph has those that a step removed.
    """
    graph, shown, keys = graphs[0], set(scene.boxes), count(-1, -1)
    above: dict[int, Box] = {}

    def op(key: int) -> Op:
        return next(each.op(key) for each in graphs if key in each)

    def stubs(far: list[int], siblings: list[int], home: int) -> Iterator[Box]:
        """Make a stub for each far op or, if many, one on each side of the visible siblings."""
        middle = rows[siblings[0] if siblings else home]
        sides = [k for k in far if rows[k] < middle], [k for k in far if rows[k] >= middle]
        for group in [[key] for key in far] if len(far) <= _MAX_NAMED else filter(None, sides):
            nearest = op(min(group, key=lambda key: abs(rows[key] - middle)))
            name = f"{len(group):,} more" if group[1:] else printable(nearest.name)
            yield Box(next(keys), "stub", "…", name, nearest.rank, far_op=nearest.id)

    incoming = group_wires(scene.wires, lambda wire: wire.target)
    scene.wires = [wire for wire in scene.wires if wire.source in shown]
    for target, wires in incoming.items():
        outside = (wire for wire in wires if wire.source not in shown)
        cut = {wire.source: wire for wire in outside if not op(wire.source).is_a(CONSTANT)}
        for stub in stubs(list(cut), [w.source for w in wires if w.source in shown], target):
            wire = cut[stub.far_op or 0]
            stub = above.setdefault(wire.source if len(cut) <= _MAX_NAMED else stub.key, stub)
            scene.wires.append(replace(wire, source=stub.key))
    for key, box in list(scene.boxes.items()):
        if box.is_constant or key not in graph:
            continue
        readers = graph.store.links.readers
        reads = {r: v for v in graph.op(key).outputs if v for r in readers.get(v, ())}
        far = [reader for reader in reads if reader not in shown]
        for stub in stubs(far, [reader for reader in reads if reader in shown], key) if far else ():
            scene.boxes[stub.key] = stub
            scene.wires.append(Wire(reads[stub.far_op or 0], key, stub.key))
    scene.boxes = {stub.key: stub for stub in above.values()} | scene.boxes


def nets_to_cut(
    spans: Mapping[N, tuple[int, int]], room: int, must_stay: Callable[[N], bool]
) -> set[N]:
    """Choose the nets to cut, so that no more than `room` pass any row.

    A net is all the wires of one value, and its span is its first and last row. Those that must
    stay have first claim, and then the shortest.
    """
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


def cut_crowded_wires(scene: Scene) -> Scene:
    """Return the scene with stubs in place of the wires that would make it too wide.

    Nested skip connections would otherwise make a picture as wide as it is long.
    """
    return _merge_crowded_stubs(_cut_long_wires(_thin_parallel_wires(scene)))


def _merge_crowded_stubs(scene: Scene) -> Scene:
    """Replace many stubs on one side of a box with one that counts them.

    A group gathers the stubs of all its ops.
    """
    sides: dict[tuple[int, bool], list[tuple[int, Wire]]] = {}
    for wire in scene.wires:
        for stub, home in ((wire.source, wire.target), (wire.target, wire.source)):
            if scene.boxes[stub].role == "stub" and wire.mark == Mark.PLAIN:
                sides.setdefault((home, stub == wire.source), []).append((stub, wire))
    crowds = [(above, ends) for (_, above), ends in sides.items() if len(ends) > 2 * _MAX_NAMED]
    if not crowds:
        return scene
    dropped = {wire for _, ends in crowds for _, wire in ends}
    wires = [wire for wire in scene.wires if wire not in dropped]
    used = {end for wire in wires for end in (wire.source, wire.target)}
    boxes = {key: box for key, box in scene.boxes.items() if box.role != "stub" or key in used}
    for key, (above, ends) in zip(scene.unused_keys(), crowds, strict=False):
        counted = {key: replace(scene.boxes[ends[0][0]], key=key, name=f"{len(ends):,} more")}
        boxes = counted | boxes if above else boxes | counted
        wires.append(replace(ends[0][1], source=key) if above else replace(ends[0][1], target=key))
    return replace(scene, boxes=boxes, wires=wires)


def _cut_long_wires(scene: Scene) -> Scene:
    """Cut the longest wires wherever too many pass a row, and put a stub at each cut end."""
    ranks = scene.ranks()
    long_wires = (w for w in scene.wires if ranks[w.target] - ranks[w.source] > _MAX_UNCUT_ROWS)
    long = group_wires(long_wires, lambda wire: (wire.source, wire.value))
    spans = {net: (ranks[net[0]] + 1, max(ranks[w.target] for w in long[net])) for net in long}
    cut = nets_to_cut(spans, _MAX_WIRES, lambda net: any(w.mark >= Mark.REFUSED for w in long[net]))
    if not cut:
        return scene
    keys, wires = scene.unused_keys(), list[Wire]()
    above, below = dict[int, Box](), dict[int, Box]()
    dropped = {wire for net in cut for wire in long[net]}
    for net in sorted(cut):
        source, first = scene.boxes[net[0]], long[net][0]
        end = stub_for(scene.boxes[first.target], next(keys))
        below[end.key] = replace(end, name=f"{len(long[net])} more") if long[net][1:] else end
        wires.append(replace(first, target=end.key))
        for wire in long[net]:
            start = stub_for(source, next(keys))
            above[start.key] = start
            wires.append(replace(wire, source=start.key))
    kept = [wire for wire in scene.wires if wire not in dropped]
    return replace(scene, boxes=above | scene.boxes | below, wires=kept + wires)


def _thin_parallel_wires(scene: Scene) -> Scene:
    """Where many wires join two boxes, keep a few, marked ones first, and count the rest.

    Two islands can have hundreds of wires between them.
    """
    bundles = group_wires(scene.wires, lambda wire: (wire.source, wire.target))
    thick = [wires for wires in bundles.values() if len(wires) > _MAX_WIRES]
    if not thick:
        return scene
    stubs, dropped, stand_ins = dict[int, Box](), set[Wire](), list[Wire]()
    for key, wires in zip(scene.unused_keys(), thick, strict=False):
        rest = sorted(wires, key=lambda wire: wire.mark == Mark.PLAIN)[_MAX_NAMED:]
        stub = stub_for(scene.boxes[rest[0].source], key)
        stubs[key] = replace(stub, name=f"{len(rest):,} more of {stub.name}")
        stand_ins.append(replace(rest[0], source=key))
        dropped.update(rest)
    kept = [wire for wire in scene.wires if wire not in dropped]
    return replace(scene, boxes=stubs | scene.boxes, wires=kept + stand_ins)
