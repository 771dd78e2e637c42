"""Folding groups of ops into boxes, whatever the groups stand for."""

from graphscope.draw.scene.collapse import collapse
from graphscope.draw.scene.scene import Box, Mark, Scene, Wire


def scene_of(kinds, edges):
    """Ops with ids from 1. Each writes one value, whose id is ten times its own."""
    boxes = {key: Box(key, "op", kind, f"n{key}", key) for key, kind in enumerate(kinds.split(), 1)}
    return Scene(boxes, [Wire(10 * source, source, target) for source, target in edges])


def edges_of(scene):
    return [(wire.value, wire.source, wire.target) for wire in scene.wires]


def test_a_group_is_one_box_that_sums_up_its_ops():
    scene = scene_of("Exp Conv Relu Relu Add Neg Sin", [(n, n + 1) for n in range(1, 7)])
    scene.boxes[4].mark = Mark.ADDED
    collapsed = collapse(scene, dict.fromkeys(range(2, 7), "layer").get)
    assert [box.role for box in collapsed.boxes.values()] == ["op", "group", "op"]
    box = collapsed.boxes[2]
    assert (box.name, box.result, box.mark) == ("5 ops", "2 Relu, 1 Conv, 1 Add, …", Mark.ADDED)
    assert edges_of(collapsed) == [(10, 1, 2), (60, 2, 7)]
    assert collapsed.box_of == dict.fromkeys(range(2, 7), 2)
    assert (scene.boxes[2].role, len(scene.boxes), len(scene.wires)) == ("op", 7, 6)


def test_wires_of_one_value_are_joined_and_keep_the_highest_mark():
    scene = scene_of("Exp Neg Abs Add", [(1, 3), (1, 4), (2, 4)])
    scene.wires[1].mark = Mark.REFUSED
    collapsed = collapse(scene, {1: 0, 2: 0, 3: 1, 4: 1}.get)
    assert edges_of(collapsed) == [(10, 1, 3), (20, 1, 3)]
    assert [wire.mark for wire in collapsed.wires] == [Mark.REFUSED, Mark.PLAIN]


def test_a_stub_stays_only_if_it_shows_a_wire_between_groups():
    scene = scene_of("Exp Neg", [])
    scene.boxes |= {key: Box(key, "stub", "…", "n9", far_op=9) for key in (-1, -2)}
    scene.wires = [Wire(90, -1, 1), Wire(90, -2, 2)]
    collapsed = collapse(scene, {1: "a", 9: "a", 2: "b"}.get)
    assert edges_of(collapsed) == [(90, -2, 2)]
    assert set(collapsed.boxes) == {1, 2, -2}


def test_groups_that_feed_each_other_are_drawn_with_a_stub():
    collapsed = collapse(scene_of("Exp Neg Abs", [(1, 2), (2, 3)]), {1: "a", 2: "b", 3: "a"}.get)
    assert [box.role for box in collapsed.boxes.values()] == ["stub", "group", "group"]
    assert edges_of(collapsed) == [(10, -1, 2), (20, 2, 1)]
