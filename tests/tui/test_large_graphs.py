"""Graphs that are too wide or too tangled to draw whole."""

import pytest

import graphscope as gs
from graphscope.draw.render import frame_to_lines
from graphscope.draw.scene.frame import Frame
from graphscope.testing import parse
from graphscope.text.spans import plain_text
from tui_driver import opened

COUNT = 300


def graph_of(lines, result):
    return parse(f"g (float[2] v0) => (float[?] {result}) {{ {' '.join(lines)} }}")


def branches():
    lines = [
        f"[a{n}] a{n} = Elu <alpha = {n}.0> (v0) [b{n}] b{n} = Relu(a{n})" for n in range(COUNT)
    ]
    return graph_of(
        [*lines, f"[cat] y = Concat <axis = 0> ({', '.join(f'b{n}' for n in range(COUNT))})"], "y"
    )


def skips(source_of):
    down = [f"[down{n}] v{n + 1} = Tanh(v{n})" for n in range(COUNT)]
    up = [f"[up{n}] v{n + 1} = Add(v{n}, v{source_of(n)})" for n in range(COUNT, 2 * COUNT)]
    return graph_of(down + up, f"v{2 * COUNT}")


GRAPHS = {
    "branches": branches,
    "nested skips": lambda: skips(lambda n: 2 * COUNT - n),
    "one mask": lambda: skips(lambda n: 1),
}


@pytest.mark.parametrize("name", GRAPHS)
async def test_every_view_stays_narrow_and_shows_the_step(name):
    async with opened(gs.record(GRAPHS[name](), backends=["npu"])) as tui:
        for view in ("modules", "ops", "islands", "lanes"):
            for position in range(0, tui.cursor.last, 37):
                tui.cursor.go(position)
                tui.cursor.view = view
                await tui.press()
                pane = tui.app.graph
                assert pane.drawing.width < 170
                keys = [pane.drawing.key_for(op.id) for op in tui.cursor.frame.focus]
                if position and keys and (view != "islands" or tui.cursor.frame.merge_link):
                    assert pane.is_box_visible(next(filter(None, keys))), (view, position)


async def test_stubs_count_the_hidden_branches_and_lead_through_all_of_them():
    async with opened(gs.record(branches()), view="ops") as tui:
        assert "297 more" in tui.screen
        await tui.find("a0")
        seen = set()
        for _ in range(COUNT):
            seen.add(tui.selected)
            tui.app.press("right")
        assert seen == {f"a{n}" for n in range(COUNT)}


async def test_a_cut_skip_names_its_far_end():
    async with opened(gs.record(GRAPHS["nested skips"]()), view="ops") as tui:
        assert "… down49" in await tui.find("up550")
        await tui.click("… down49")
        assert tui.selected == "down49" and "… up550" in tui.screen


@pytest.mark.parametrize(("view", "far_end"), [("ops", "… down49"), ("lanes", "↑down49")])
def test_a_dump_of_nested_skips_fits_a_terminal(view, far_end):
    text = plain_text(frame_to_lines(Frame(GRAPHS["nested skips"]()), view))
    assert max(map(len, text.splitlines())) <= 80 and far_end in text


def test_a_dump_of_hundreds_of_branches_falls_back_to_lanes():
    text = plain_text(frame_to_lines(Frame(branches())))
    assert "300 boxes would stand side by side" in text and "b299" in text
    assert max(map(len, text.splitlines())) <= 120
