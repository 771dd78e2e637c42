import random
from contextlib import asynccontextmanager, closing

import pytest

import graphscope as gs
from graphscope.compiler.options import Options
from graphscope.testing import parse
from graphscope.workspace.cursor import Cursor
from graphscope.workspace.recording import Recording
from graphscope.workspace.sources import Request
from graphscope_samples import SAMPLES
from graphscope_tui.app import GraphscopeApp
from support import LIGHT, cycle_step

SIZES = [(120, 36), (80, 24)]


class Session:
    def __init__(self, pilot):
        self.pilot, self.app, self.cursor = pilot, pilot.app, pilot.app.cursor

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.pilot.pause()
        return self.screen

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())


@asynccontextmanager
async def opened(trace, at=0, size=SIZES[0], recording=None):
    async with GraphscopeApp(Cursor(trace, at), recording).run_test(size=size) as pilot:
        await pilot.pause()
        yield Session(pilot)


@pytest.mark.parametrize("size", SIZES)
async def test_three_panes_and_boxes_joined_by_wires(inception, size):
    async with opened(inception, size=size) as tui:
        for text in ("─ 1 ", "2 Graph", "3 Inspector", "──▼──", "Conv", "fuse-islands", "q quit"):
            assert text in tui.screen
        assert ("Conv conv1" in tui.screen) == (size[0] >= 100)


async def test_steps_passes_and_refusals_in_both_directions(inception):
    starts = [run.steps[0].number for run in inception.passes if run.steps]
    refused = [step.number for step in inception.steps if step.outcome == "refused"]
    last = len(inception.steps)
    moves = [("k", 0), ("j", 1), ("j", 2), ("k", 1), ("J", starts[1]), ("J", starts[2])]
    moves += [("K", starts[1]), ("x", refused[0]), ("x", refused[1]), ("X", refused[0])]
    moves += [("G", last), ("j", last), ("X", refused[-1]), ("K", starts[-1]), ("g", 0)]
    async with opened(inception) as tui:
        for key, position in moves:
            await tui.press(key)
            assert tui.cursor.position == position, key
        assert "no earlier refusal" in await tui.press("X")


@pytest.mark.parametrize("size", SIZES)
async def test_a_rewrite_is_a_diff_whose_sides_share_positions(inception, size):
    number = next(step.number for step in inception.steps if step.name == "conv-bn")
    async with opened(inception, number - 1, size) as tui:
        diff = await tui.press("j")
        before, after = await tui.press("b"), await tui.press("b")
        assert "╭-" in diff and "┏+" in diff and "╔~" in diff
        assert "╭-" in before and "┏+" not in before
        assert "┏+" in after and "╭-" not in after
        assert before.index("╔~") == diff.index("╔~") == after.index("╔~")


@pytest.mark.parametrize("size", SIZES)
async def test_a_refused_merge_shows_its_numbered_cycle_and_its_cause(inception, size):
    async with opened(inception, size=size) as tui:
        screen = await tui.press("G", "X")
        for text in (
            "▼1",
            "▼2",
            "▼3",
            "✗━",
            "pool runs on onnxruntime",
            "npu has no MaxPool kernel",
        ):
            assert text in screen


async def test_an_islands_tint_grows_with_each_merge(inception):
    async with opened(inception, inception.passes[-1].offset) as tui:
        tinted = []
        for _ in range(4):
            await tui.press("j")
            spans = (span for line in tui.app.graph.drawing.lines() for span in line)
            tinted.append(sum(len(span.text) for span in spans if span.tint))
        assert 0 < tinted[0] < tinted[1] < tinted[2] < tinted[3]


async def test_views_and_the_dot_diff(inception):
    async with opened(inception, cycle_step(inception).number + 1) as tui:
        assert "I10 npu 3 ops" in await tui.press("v")
        assert "●─┴─╯" in await tui.press("v")
        screen = await tui.press("v")
        assert "[DOT]" in screen and "│-   subgraph cluster_I12" in screen
        assert "[ops]" in await tui.press("v")


async def test_select_an_op_enter_its_body_and_come_back():
    async with opened(Request("sample:loop").trace()) as tui:
        assert "◇turns" in await tui.press("down", "down", "down")
        assert "ReduceMax peak" in await tui.press("enter")
        assert "Sigmoid gate" in await tui.press("escape")
        assert tui.cursor.selection[1].name == "recur"


async def test_help_zoom_mouse_and_quit(inception):
    async with opened(inception) as tui:
        assert "next and previous refusal" in await tui.press("question_mark")
        assert "Inspector" not in await tui.press("escape", "z")
        assert "Inspector" in await tui.press("z")
        await tui.pilot.click("#steps", offset=(5, 2))
        assert tui.cursor.position == 1
        await tui.pilot.press("q")
        assert tui.app.return_code == 0


async def test_the_change_is_always_on_screen_and_merges_do_not_jolt_it():
    trace = gs.record(gs.load(LIGHT / "light_inception_v1.onnx"), backends=["npu"])
    async with opened(trace, trace.passes[-1].offset, SIZES[1]) as tui:
        pane, places = tui.app.graph, []
        for _ in range(40):
            await tui.press("j")
            assert pane.camera.sees(pane.drawing.rect(tui.cursor.focus[0]))
            places.append((pane.camera.x, pane.camera.y))
        assert len(set(places)) <= 12


async def test_a_large_graph_is_windowed_and_scrolls_to_its_end():
    ops = "\n".join(f"[op{n}] v{n + 1} = Tanh(v{n})" for n in range(1100))
    trace = gs.record(parse(f"g (float[2] v0) => (float[2] v1100) {{ {ops} }}"))
    async with opened(trace) as tui:
        assert len(tui.app.graph.drawing.scene.boxes) < 200
        for _ in range(200):
            tui.app.action_page(1)
        assert "Output v1100" in await tui.press()


async def test_markup_in_a_name_stays_text():
    trace = gs.record(parse('g (float[2] x) => (float[2] y) { ["[red]x[/b]"] y = Tanh(x) }'))
    async with opened(trace) as tui:
        assert (await tui.press("down", "up", "up", "down")).count("[red]x[/b]") == 2


@pytest.mark.parametrize("name", SAMPLES)
async def test_random_keys_and_resizes_find_no_crash(name, monkeypatch):
    if name == "diamond":
        monkeypatch.setenv("NO_COLOR", "1")
    keys = "j j j k J K x X g G v b up down down left right enter escape tab 1 2 3 z".split()
    keys += ["shift+right", "shift+up", "pagedown", "question_mark"]
    rng = random.Random(name)
    async with opened(Request(f"sample:{name}").trace()) as tui:
        for size in [(30, 8), (4, 3), (200, 60), (80, 24)]:
            await tui.pilot.resize_terminal(*size)
            await tui.press(*rng.choices(keys, k=20))
        assert "► start" in await tui.press("escape", "1", "g")


async def test_it_follows_a_recording_as_it_grows(inception):
    with closing(Recording(Request("sample:inception"))) as recording:
        assert recording.trace.steps == []
        async with opened(recording.trace, recording=recording) as tui:
            while recording.running:
                await tui.pilot.pause(0.05)
            assert "19 → 6" in await tui.press("G")
            assert tui.cursor.position == len(inception.steps)


def test_a_compiler_that_dies_leaves_a_failed_trace():
    with closing(Recording(Request(str(LIGHT / "light_densenet121.onnx")))) as recording:
        recording._child.kill()
        recording.wait()
        assert "the compiler died" in recording.trace.error


async def test_it_goes_to_a_plugins_failure_and_shows_the_traceback(tmp_path):
    (tmp_path / "bad.py").write_text(
        "import graphscope as gs\n"
        "slip = gs.rule('slip', gs.P.op('Relu', 'x'))(lambda m, b: 1 / 0)\n"
        "plugin = gs.Plugin(api=1, rules=[slip])\n"
    )
    request = Request("sample:diamond", Options(plugins=[tmp_path / "bad.py"]))
    with closing(Recording(request)) as recording:
        async with opened(recording.trace, recording=recording) as tui:
            while recording.running:
                await tui.pilot.pause(0.05)
            screen = await tui.press()
            assert tui.cursor.step.outcome == "failed"
            assert "bad.py:2 in <lambda>" in screen and "ZeroDivisionError" in screen


async def test_steering_options_reach_the_recording_and_a_merge_shows_its_veto():
    options = Options(fusion="gapi", support=["npu:MaxPool"], islands={"[cr]*": "stem"})
    with closing(Recording(Request("sample:diamond", options))) as recording:
        recording.wait()
    first = recording.trace._position("fuse-islands:1")
    async with opened(recording.trace, first, size=(120, 60)) as tui:
        for text in ("#1 I1 + I2", "same user island: stem", "--veto merge:conv+relu"):
            assert text in tui.screen
