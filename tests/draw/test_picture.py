"""Reads drawn wires back into edges, using nothing but the characters."""

import random
import re
from collections import Counter

import pytest

import graphscope as gs
from graphscope.draw.render import frame_to_lines
from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.ops_scene import ops_scene
from graphscope.draw.scene.scene import Box, Mark, Scene, Wire
from graphscope.draw.terminal.picture import Picture
from graphscope.text.spans import plain_text
from support import LIGHT, cycle_step

ARMS = {
    **dict.fromkeys("│┃╎╽╿", "ud"), **dict.fromkeys("─━╌╼╾", "lr"),
    **dict.fromkeys("╭┏┍┎", "dr"), **dict.fromkeys("╮┓┑┒", "dl"),
    **dict.fromkeys("╰┗┕┖", "ur"), **dict.fromkeys("╯┛┙┚", "ul"),
    **dict.fromkeys("├┝┞┟┠┡┢┣", "udr"), **dict.fromkeys("┤┥┦┧┨┩┪┫", "udl"),
    **dict.fromkeys("┬┭┮┯┰┱┲┳", "dlr"), **dict.fromkeys("┴┵┶┷┸┹┺┻", "ulr"),
    **dict.fromkeys("┼┽┾┿╀╁╂╃╄╅╆╇╈╉╊╋", "udlr"),
}  # fmt: skip
MOVES = {"u": (0, -1), "d": (0, 1), "l": (-1, 0), "r": (1, 0)}
BACK = {"u": "d", "d": "u", "l": "r", "r": "l"}


def read_back(text):
    """Each out-port as (its box, the boxes whose ports its wire reaches)."""
    rows = text.splitlines()
    outs, ins = {}, {}
    for y, row in enumerate(rows):
        for label in re.finditer(r"(?<=[│┃╎║]) +Op (\w+) +(?=[│┃╎║])", row):
            for x in range(*label.span()):
                if rows[y - 1][x] in "▼▽✗":
                    ins[x, y - 1] = label[1]
                if rows[y + 1][x] in "┬┳┯┰╤":
                    outs[x, y + 1] = label[1]
    nets, reached = [], Counter()
    for start, source in outs.items():
        targets, seen, stack = [], set(), [(*start, "d")]
        while stack:
            x, y, move = stack.pop()
            x, y = x + MOVES[move][0], y + MOVES[move][1]
            if (x, y) in ins:
                targets.append(ins[x, y])
                reached[x, y] += 1
                continue
            arms = ARMS[rows[y][x]]
            if move in "lr" and arms == "ud":  # a crossing
                stack.append((x, y, move))
            elif (x, y) not in seen:
                assert BACK[move] in arms, f"a wire breaks off at {x},{y}"
                seen.add((x, y))
                stack += [(x, y, arm) for arm in arms if arm != BACK[move]]
        nets.append((source, sorted(targets)))
    assert reached == Counter(ins.keys()), "each port is reached exactly once"
    return sorted(nets)


def nets_of(scene, hidden=None):
    nets = {}
    for wire in scene.wires:
        if wire.mark != hidden:
            nets.setdefault((wire.source, wire.value), []).append(f"n{wire.target}")
    return sorted((f"n{source}", sorted(targets)) for (source, _), targets in nets.items())


def random_scene(seed):
    rng, scene, values = random.Random(seed), Scene(), []
    marks = list(Mark) if seed % 2 else [Mark.PLAIN]
    for key in range(1, rng.randint(2, 45)):
        scene.boxes[key] = Box(key, "op", "Op", f"n{key}", order=rng.randint(0, 50))
        near = values[-rng.choice([2, 6, 99]) :]
        for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3, 6]) if near else 0):
            value, source = rng.choice(near)
            scene.wires.append(Wire(value, source, key, mark=rng.choice(marks)))
        values += [(key * 10 + n, key) for n in range(rng.choice([1, 1, 1, 2, 4]))]
    return scene


@pytest.mark.parametrize("seed", range(400))
def test_the_wires_of_a_random_dag_read_back_as_its_edges(seed):
    scene = random_scene(seed)
    assert read_back(plain_text(Picture(scene).lines())) == nets_of(scene)


def test_the_random_dags_include_deadlocks_that_need_a_dog_leg():
    layouts = (Picture(random_scene(seed)).layout for seed in range(400))
    assert any(
        route.dog_leg for layout in layouts for band in layout.bands for route in band.routes
    )


@pytest.mark.parametrize(("side", "hidden"), [("before", Mark.ADDED), ("after", Mark.REMOVED)])
def test_each_side_of_a_diff_shows_only_its_own_wires(side, hidden):
    for seed in range(1, 60, 2):
        scene = random_scene(seed)
        assert read_back(plain_text(Picture(scene, side=side).lines())) == nets_of(scene, hidden)


@pytest.mark.parametrize(
    ("name", "columns"), [("inception_v1", 46), ("resnet50", 46), ("densenet121", 30)]
)
def test_real_networks_read_back_and_fit_a_small_terminal(name, columns):
    graph = gs.record(gs.load(LIGHT / f"light_{name}.onnx"), backends=["npu"]).at("end")
    scene = ops_scene(Frame(graph))
    assert Picture(scene, name_cells=0).width <= columns
    for key, box in scene.boxes.items():
        box.kind, box.name = "Op", f"n{key}"
    assert read_back(plain_text(Picture(scene).lines())) == nets_of(scene)


def test_merges_move_no_box(inception):
    steps = inception.passes[-1].steps
    frames = (Frame(inception.at(s.number), inception.at(s.number - 1), s) for s in steps)
    places = [Picture(ops_scene(frame)).layout.boxes for frame in frames]
    assert all(place == places[0] for place in places)


def test_a_cycle_is_numbered_and_ends_in_a_cross(inception):
    text = plain_text(frame_to_lines(Frame.of_graph(inception.at(cycle_step(inception).number))))
    assert re.findall(r"▼(\d)", text) == ["1", "2", "3"]
    assert text.count("✗") == 1


def test_two_ops_swapped_in_place_can_be_drawn_as_a_diff():
    scene = Scene({key: Box(key, "op", "Op", f"n{key}") for key in (1, 2)})
    scene.wires = [Wire(10, 1, 2, mark=Mark.REMOVED), Wire(20, 2, 1, mark=Mark.ADDED)]
    scene.sort()
    assert "… n1" in plain_text(Picture(scene).lines())


def test_lanes_give_each_op_a_row():
    graph = gs.record(gs.load("sample:diamond"), backends=["npu"]).at("end")
    rows = plain_text(frame_to_lines(Frame(graph), "lanes")).splitlines()
    assert [row[3:7].rstrip() for row in rows] == ["●", "●", "├─●", "● │", "●─╯", "●"]
