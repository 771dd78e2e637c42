"""The island model as a scene: a box for each island, and a wire for each slot that it reads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.ops_scene import Part, ops_scene
from graphscope.draw.scene.scene import Scene, Wire
from graphscope.ir.types import plural


def island_scene(frame: Frame, part: Part | None = None) -> Scene:
    """An island's box has the key of its first op. An op with no backend yet stands alone."""
    ops = ops_scene(frame.without_diff(frame.step), part=part)
    scene = replace(ops, boxes={}, wires=[])
    home, firsts = dict[int, int](), dict[int, int]()
    for key in ops.boxes:
        if found := frame.model.of_op.get(key):
            home[key] = firsts.setdefault(found.id, key)
    kinds: dict[int, Counter[str]] = {}
    for key, box in ops.boxes.items():
        far = frame.model.of_op.get(box.far) if box.far else None
        if far and far.id in firsts and _is_inside(ops, key, firsts[far.id], home):
            home[key] = firsts[far.id]
            continue
        if key not in home:
            scene.boxes[key] = box
            continue
        if key == home[key]:
            size = plural(box.island_size, "op") if box.island_size > 1 else box.kind
            scene.boxes[key] = replace(
                box, role="island", kind=f"I{box.island}", name=size, constants=(), fixed=False
            )
        island = scene.boxes[home[key]]
        island.mark = max(island.mark, box.mark)
        kinds.setdefault(island.key, Counter())[box.kind] += 1
    for key, counts in kinds.items():
        common = [f"{count} {kind}" for kind, count in counts.most_common(3)]
        scene.boxes[key].result = ", ".join([*common, *["…"] * (len(counts) > 3)])
    slots: dict[tuple[int, int], Wire] = {}
    for wire in ops.wires:
        source, target = home.get(wire.source, wire.source), home.get(wire.target, wire.target)
        known = slots.get((wire.value, target))
        if source != target and (known is None or wire.mark > known.mark):
            slots[wire.value, target] = replace(wire, source=source, target=target)
    scene.wires, scene.homes = list(slots.values()), home
    scene.sort()
    return scene


def _is_inside(ops: Scene, stub: int, island: int, home: Mapping[int, int]) -> bool:
    """A stub says nothing if its wires never leave an island."""
    ends = ({wire.source, wire.target} for wire in ops.wires if stub in (wire.source, wire.target))
    return all(home.get(end) == island for pair in ends for end in pair - {stub})
