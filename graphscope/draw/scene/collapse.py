"""Folds groups of a scene's ops, such as islands, into one box each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from graphscope.base.wording import plural
from graphscope.draw.scene.scene import Box, Scene, Wire
from graphscope.text.spans import join_first

_KINDS_LISTED = 3


def collapse(scene: Scene, group_of: Callable[[int], Hashable | None]) -> Scene:
    """Return a scene with one box for each group of ops, and no wires inside a group.

    `group_of` takes an op's id, and gives its group, or None if it keeps its own box. It is asked
    only about the ops that the scene shows or that its stubs lead to, so a window on a large
    graph costs no more than a small graph.

    A group's box has the role "group" and the key and `kind` of its first op; the caller gives it
    a title. The result's `box_of` leads from each op to that box. Wires that bring one value to
    one box are joined, and joined boxes and wires keep their highest mark. If groups feed each
    other, a wire of each cycle starts from a stub.
    """
    groups: dict[Hashable, list[Box]] = {}
    for key, box in scene.boxes.items():
        if box.role != "stub" and (group := group_of(key)) is not None:
            groups.setdefault(group, []).append(box)
    homes = {box.key: members[0].key for members in groups.values() for box in members}

    # A stub goes into its op's group too, unless it shows a wire to or from something else.
    stubs = {
        key: groups.get(group_of(box.far_op)) for key, box in scene.boxes.items() if box.far_op
    }
    inner_stubs = {key: members[0].key for key, members in stubs.items() if members}
    for wire in scene.wires if inner_stubs else ():
        for end, other in ((wire.source, wire.target), (wire.target, wire.source)):
            if end in inner_stubs and inner_stubs[end] != homes.get(other):
                del inner_stubs[end]
    homes |= inner_stubs

    boxes = {key: box for key, box in scene.boxes.items() if homes.get(key, key) == key}
    boxes |= {members[0].key: _group_box(members) for members in groups.values()}
    wires: dict[tuple[int, int], Wire] = {}
    for wire in scene.wires:
        source, target = homes.get(wire.source, wire.source), homes.get(wire.target, wire.target)
        parallel = wires.get((wire.value, target))
        if source != target and (parallel is None or wire.mark > parallel.mark):
            wires[wire.value, target] = replace(wire, source=source, target=target)
    collapsed = replace(scene, boxes=boxes, wires=list(wires.values()), box_of=homes)
    collapsed.sort()
    return collapsed


def _group_box(members: Sequence[Box]) -> Box:
    """Make a group's box, which counts its ops and lists their commonest kinds."""
    box = replace(members[0], role="group", constants=(), is_constant=False)
    kinds = Counter(member.kind for member in members).most_common()
    box.name, box.mark = plural(len(members), "op"), max(member.mark for member in members)
    box.result = join_first([f"{count} {kind}" for kind, count in kinds], _KINDS_LISTED)
    return box
