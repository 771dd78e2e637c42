from contextlib import closing

import pytest

import graphscope as gs
from graphscope.session.recording import Recording
from graphscope.testing import parse
from support import LIGHT, cycle_step
from tui_driver import SIZES, opened, request


@pytest.mark.parametrize("size", SIZES)
async def test_three_panes_and_boxes_joined_by_wires(inception, size):
    async with opened(inception, size=size) as tui:
        for text in ("─ 1 ", "2 Graph", "3 Inspector", "──▼──", "Conv", "apply-rules", "q quit"):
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
        assert "I10 npu Conv, +2" in await tui.press("v")
        assert "●─┴─╯" in await tui.press("v")
        screen = await tui.press("v")
        assert "[DOT]" in screen and "│-   subgraph cluster_I12" in screen
        assert "[modules]" in await tui.press("v")
        assert "[ops]" in await tui.press("v")


async def test_select_an_op_enter_its_body_and_come_back():
    async with opened("sample:loop") as tui:
        assert "◇turns" in await tui.press("down", "down", "down")
        assert "ReduceMax peak" in await tui.press("enter")
        assert "Sigmoid gate" in await tui.press("escape")
        assert tui.cursor.selection[1].name == "recur"


async def test_help_zoom_mouse_and_quit(inception):
    async with opened(inception) as tui:
        assert "cure its cuts" in await tui.press("?")
        assert "Inspector" not in await tui.press("escape", "z")
        assert "Inspector" in await tui.press("z")
        assert "this pane: steps" in await tui.press("1", "?")
        await tui.press("escape")
        await tui.click("infer-shapes")
        assert tui.cursor.position == 1
        await tui.pilot.press("q")
        assert tui.app.return_code == 0


async def test_the_change_is_always_on_screen_and_merges_do_not_jolt_it():
    trace = gs.record(gs.load(LIGHT / "light_inception_v1.onnx"), backends=["npu"])
    async with opened(trace, trace.passes[-1].offset, SIZES[1], view="ops") as tui:
        pane, places = tui.app.graph, []
        for _ in range(40):
            await tui.press("j")
            assert pane.camera.sees(pane.drawing.rect(tui.cursor.frame.focus[0].id))
            places.append((pane.camera.x, pane.camera.y))
        assert len(set(places)) <= 15


async def test_a_large_graph_is_windowed_and_scrolls_to_its_end():
    ops = "\n".join(f"[op{n}] v{n + 1} = Tanh(v{n})" for n in range(1100))
    trace = gs.record(parse(f"g (float[2] v0) => (float[2] v1100) {{ {ops} }}"))
    async with opened(trace, view="ops") as tui:
        assert len(tui.app.graph.drawing.scene.boxes) < 200
        assert "Output v1100" in await tui.press(*["pagedown"] * 200)
        assert "Input v0" in await tui.press(*["pageup"] * 200)
        assert "Output v1100" in await tui.press("v", "v", *["pagedown"] * 50)


async def test_markup_in_a_name_stays_text():
    trace = gs.record(parse('g (float[2] x) => (float[2] y) { ["[red]x[/b]"] y = Tanh(x) }'))
    async with opened(trace) as tui:
        assert (await tui.press("down", "up", "up", "down")).count("[red]x[/b]") == 2


@pytest.fixture
def paused_recording(tmp_path):
    """A recording that waits, in the middle, for the file `go`."""
    (tmp_path / "slow.py").write_text(
        "import graphscope as gs, os, time\n"
        "@gs.graph_pass('wait', stage='simplify')\n"
        "def wait(ed):\n"
        f"    while not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.02)\n"
        "plugin = gs.Plugin(api=1, passes=[wait])\n"
    )
    return Recording(request("sample:inception", plugins=[tmp_path / "slow.py"])).wait_until_open()


async def test_a_compilation_can_be_stopped_and_recorded_again(paused_recording, tmp_path):
    async with opened(paused_recording) as tui:
        await tui.press("s")
        await tui.settled()
        assert "unfinished" in await tui.press("g")
        (tmp_path / "go").touch()
        await tui.press("R")
        await tui.settled()
        assert tui.cursor.trace.status == "ok"


async def test_it_shows_the_model_while_the_compiler_is_at_work(
    paused_recording, inception, tmp_path
):
    async with opened(paused_recording) as tui:
        assert "Conv conv1" in tui.screen and "compiling" in tui.screen
        (tmp_path / "go").touch()
        await tui.settled()
        assert "19 → 6" in await tui.press("G")
        assert tui.cursor.position == len(inception.steps)


def test_a_compiler_that_dies_leaves_a_failed_trace():
    with closing(
        Recording(request(LIGHT / "light_densenet121.onnx")).wait_until_open()
    ) as recording:
        recording._child.process.kill()
        assert "the compiler died" in recording.wait().trace.error


async def test_it_goes_to_a_plugins_failure_and_shows_the_traceback(tmp_path):
    (tmp_path / "bad.py").write_text(
        "import graphscope as gs\n"
        "slip = gs.rule('slip', gs.P.op('Relu', 'x'))(lambda m, b: 1 / 0)\n"
        "plugin = gs.Plugin(api=1, rules=[slip])\n"
    )
    recording = Recording(request("sample:diamond", plugins=[tmp_path / "bad.py"]))
    async with opened(recording.wait_until_open()) as tui:
        screen = await tui.until("traceback")
        assert tui.cursor.step.outcome == "failed"
        assert "bad.py:2 in <lambda>" in screen and "ZeroDivisionError" in screen


async def test_steering_options_reach_the_recording_and_a_merge_shows_its_veto():
    options = dict(fusion="gapi", support=["npu:MaxPool"], islands={"[cr]*": "stem"})
    recording = Recording(request("sample:diamond", **options)).wait()
    async with opened(recording, "fuse-islands:1", size=(120, 60)) as tui:
        for text in ("#1 I1 + I2", "same user island: stem", "--veto merge:conv+relu"):
            assert text in tui.screen
