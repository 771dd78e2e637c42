import shlex

import numpy as np
import pytest

import graphscope as gs
from support import cycle_step, oracle
from tui_driver import SIZES, opened, request


def numbers(trace, wanted):
    return [step.number for step in trace.steps if wanted(step)]


async def test_a_breakpoint_on_a_rule_stops_forwards_and_backwards(inception):
    first, second, third = numbers(inception, lambda step: step.name == "conv-bn")
    async with opened(inception, second) as tui:
        assert "no breakpoints" in await tui.press("c")
        assert "Breakpoint on rule conv-bn (3 steps)" in await tui.press("m")
        for keys, position in [("gc", first), ("c", second), ("GC", third), ("c", third)]:
            await tui.press(*keys)
            assert tui.cursor.position == position
        assert "Cleared" in await tui.press("m")


async def test_breakpoints_on_a_pass_a_kind_of_refusal_and_an_op(inception):
    async with opened(inception) as tui:
        await tui.press("M", *"fuse-isl", "enter", "M", *"unsupported refusal", "enter")
        stops = []
        while "No later step" not in await tui.press("c"):
            stops.append(tui.cursor.position)
        declined = numbers(inception, lambda s: s.reason and s.reason.code == "unsupported-op")
        assert stops == [*declined, inception.position("fuse-islands:1")]
        await tui.press("M", "enter", "M", "enter", "g", "/", *"bn4", "enter", "m", "c")
        assert tui.cursor.step.veto == "conv-bn:conv4+bn4"
        await tui.press("c", "c")  # and on, as the op that it became
        assert tui.cursor.step.veto == "merge:relu3+conv4"


async def test_playing_stops_at_a_breakpoint_and_at_the_end(inception):
    async with opened(inception, cycle_step(inception).number) as tui:
        await tui.press("m", "K", "+", "+", "+", "space")
        assert "Stopped at refusal cycle" in await tui.until(lambda: not tui.app.stepper.playing)
        await tui.press("space")
        await tui.until(lambda: not tui.app.stepper.playing)
        assert tui.cursor.position == len(inception.steps)


async def test_search_finds_ops_rules_passes_and_steps(inception):
    async with opened(inception) as tui:
        await tui.find("RELU1")
        assert tui.selected == "relu1"
        await tui.find("norm bn")
        assert "op bn4: 2 of 3" in await tui.press("n", "n", "N")
        await tui.find("conv-bn")
        assert "rule conv-bn: 2 of 3" in await tui.press("n")
        await tui.find("assign-b")
        assert tui.cursor.position == inception.position("assign-backends:1")
        await tui.find("21")
        assert tui.cursor.position == 21
        assert "conv1_bn stands for bn1" in await tui.find("bn1")
        await tui.find("copy")  # which is long gone
        assert (tui.selected, tui.cursor.position) == ("copy", 1)
        assert "Nothing matches" in await tui.press("/", *"[b]no")


async def test_the_selection_follows_an_op_through_a_rewrite_and_back(inception):
    async with opened(inception) as tui:
        await tui.find("bn1")
        await tui.press("G")
        assert tui.selected == "conv1_bn"
        await tui.press("g")
        assert tui.selected == "bn1"


async def test_the_history_of_an_op_leads_to_each_step(inception):
    async with opened(inception) as tui:
        assert "✓ conv-bn  conv1" in await tui.find("conv1")
        await tui.press("3", "down", "down", "enter")  # past its operand
        assert tui.cursor.step.veto == "conv-bn:conv1+bn1"
        await tui.click("merge I1 + I2")
        assert (tui.cursor.step.veto, tui.selected) == ("merge:bn1+relu1", "conv1_bn")


async def test_enter_an_island_and_come_back(inception):
    async with opened(inception, "end") as tui:
        await tui.press("v")
        assert "[ops]" in await tui.click("I1 npu", times=2)
        assert "[islands]" in await tui.press("escape")


async def test_the_mouse_seeks_selects_and_switches_views(inception):
    async with opened(inception) as tui:
        await tui.click("×")
        assert tui.cursor.step.outcome == "refused"
        await tui.click("BatchNorm bn6")
        assert tui.selected == "bn6"
        assert "[lanes]" in await tui.click("lanes")
        assert "Keys and marks" in await tui.click("help")


async def test_the_palette_runs_any_action(inception):
    async with opened(inception) as tui:
        await tui.pilot.press("ctrl+p", *"last step", "enter")
        assert tui.cursor.position == len(inception.steps)


@pytest.mark.parametrize("size", SIZES)
async def test_why_ranks_fixes_and_one_can_be_tried_kept_and_undone(size):
    async with opened("sample:inception", "fuse-islands:2", size) as tui:
        await tui.press("w")
        assert "support MaxPool on npu: 6 islands → 4" in await tui.settled()
        await tui.press("enter")
        rows = [row.split() for row in (await tui.settled()).replace("│", " ").splitlines()]
        assert any(row[i : i + 4] == ["islands", "6", "4", "-2"] for row in rows for i in range(9))
        veto = tui.cursor.step.veto
        await tui.press("enter")
        assert "19 → 4" in await tui.settled()
        assert tui.cursor.step.veto == veto
        await tui.press("u")
        assert "19 → 6" in await tui.settled()


async def test_why_about_an_op_a_rule_and_a_pair(inception):
    async with opened("sample:inception", cycle_step(inception).number) as tui:
        await tui.press("W", *"apart", "enter")
        assert "◄ the cause" in await tui.settled()
        await tui.press("escape", "/", *"bn6", "enter", "w")
        assert "also read by add" in await tui.settled()
        await tui.press("escape", "W", *"gemm-bn", "enter")
        assert "rule gemm-bn" in await tui.settled()


async def test_values_are_those_of_onnx_runtime_and_count_what_is_not_finite(tmp_path):
    from graphscope_samples import SAMPLES

    x = np.random.RandomState(0).randn(1, 3, 8, 8).astype(np.float32)
    np.savez(tmp_path / "in.npz", image=x)
    y = oracle(SAMPLES["diamond"].build(), {"image": x})["add"]
    async with opened("sample:diamond", "end", SIZES[1], [str(tmp_path / "in.npz")]) as tui:
        await tui.press("/", *"add", "enter", "i")
        screen = await tui.settled()
        assert f"max {y.max():.4g}   mean {y.mean():.4g}" in screen
        assert "0 NaN" in screen and "slice 1 of 4, 8×8" in screen and "= exactly" in screen
        await tui.press("right")
        assert "slice 2 of 4" in await tui.settled()
    x[0, 0, 0, 0] = np.nan  # a 3×3 window at a corner reaches 4 places in each of 4 channels
    np.savez(tmp_path / "in.npz", image=x)
    async with opened("sample:diamond", 0, inputs=[str(tmp_path / "in.npz")]) as tui:
        await tui.press("/", *"conv", "enter", "i")
        assert "16 NaN" in await tui.settled()


async def test_verify_finds_a_planted_bug_whose_values_differ_and_whose_veto_cures_it(cli):
    async with opened(request("sample:deep", plugins=["sample:swapped-sub"])) as tui:
        assert "verifying" in await tui.press("V")
        screen = await tui.settled()
        assert tui.cursor.step.veto == "add-negated:neg14+add14"
        assert "The first wrong step" in screen and "=│" in screen and "≠│" in screen
        await tui.press("i")
        assert "≠ it is wrong in" in await tui.settled()
        await tui.press("escape", "V", "down", "enter", *"bug", "enter")
        assert "Wrote a model of" in await tui.settled()
        assert len(gs.load("bug/model.onnx").ops()) <= 3
        await tui.press("escape", "escape", "!")
        screen = await tui.settled()
        assert "--veto add-negated:neg14+add14" in screen and "wrong      right" in screen
        await tui.press("enter")
        await tui.settled()
        assert tui.cursor.step.reason.code == "vetoed"
        await tui.press("V")
        assert "The outputs are right" in await tui.settled()


async def test_a_slow_question_can_be_cancelled_and_leaves_no_process():
    async with opened("sample:inception") as tui:
        assert "esc cancel" in await tui.press("w")
        child = tui.app.dialog._question._child.process
        assert "Why so many" not in await tui.press("escape")
        await tui.until(lambda: child.poll() is not None)
        await tui.press("r")
        assert "in all" in await tui.settled()


async def test_exports_are_of_this_step_and_never_replace_a_file_unasked(cli, tmp_path):
    async with opened("sample:inception", "apply-rules:1") as tui:
        for name in ("a.onnx", "a.dot", "a.svg", "a.png", "svg", "svg", "a.gstrace"):
            await tui.press("e", *name, "enter")
            assert "Wrote" in await tui.settled()
            await tui.press("escape")
        assert "replace a.dot" in await tui.press("e", *"a.dot")
    assert gs.load("a.onnx").kinds().count("BatchNormalization") == 2
    assert (
        "+ Conv" in (tmp_path / "a.dot").read_text() and "<svg" in (tmp_path / "a.svg").read_text()
    )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(tmp_path.glob("inception-4*.svg"))) == 2


async def test_the_copied_commands_give_the_same_compilation(cli):
    options = dict(
        support=["npu:MaxPool"], veto=["conv-bn:conv1+bn1"], islands={"*[nu]1": "my own"},
        shapes={"image": (1, 3, 16, 16)}, mean={"image": [1, 2, 3]}, fusion="gapi", freeze=True,
    )  # fmt: skip
    async with opened(request("sample:inception", **options), "end") as tui:
        await tui.press("v", "v", "y", "down", "enter")
        words = shlex.split(tui.app.clipboard)
        steps = [(step.name, step.veto) for step in tui.cursor.trace.steps]
    assert "●" in cli(*words[1:]).out
    passes = cli("log", *words[2 : words.index("--at")], "--json").json()["passes"]
    assert [(s["name"], s["veto"]) for each in passes for s in each["steps"]] == steps


PLUGIN = """import graphscope as gs
@gs.rule("soften", gs.P.op("Relu", "x"))
def soften(m, b):
    return b.op("%s", m["x"])
plugin = gs.Plugin(api=1, rules=[soften])
"""


async def test_saving_a_plugin_records_again_and_keeps_the_place(tmp_path):
    (plugin := tmp_path / "mine.py").write_text(PLUGIN % "Tanh")
    async with opened(request("sample:inception", plugins=[plugin])) as tui:
        await tui.press("/", *"soften", "enter", "n", "m")
        veto = tui.cursor.step.veto
        plugin.write_text("def broken(:")
        assert "the plugin does not load" in await tui.until("Keeping the previous recording")
        plugin.write_text(PLUGIN % "Sigmoid")
        assert "+ Sigmoid" in await tui.until("mine.py was saved")
        assert tui.cursor.step.veto == veto and tui.cursor.breakpoints.targets


async def test_an_external_compilers_steps_arrive_and_can_be_questioned():
    from graphscope.session.recording import Recording

    async with opened(Recording(request("sample:resnet", "onnxruntime")).wait_until_open()) as tui:
        await tui.settled()
        assert "A veto needs a model and our own compiler" in await tui.press("j", "!")
        await tui.press("i")
        assert "= as in the untouched model" in await tui.settled()
