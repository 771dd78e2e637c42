"""The TUI on models with modules, repeated layers and dynamic sizes."""

import shlex
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.session.recording import Recording
from layered_models import encoder
from support import floats, model, public_folder
from tui_driver import SIZES, opened, request

WRONG = {"plugins": ["sample:swapped-sub"], "disable": ["matmul-add"]}


@pytest.fixture
def source(cli):
    onnx.save(encoder(), "m.onnx")
    return request("m.onnx", backends=["npu"])


async def test_a_large_model_opens_on_modules_and_keys_move_through_them(source):
    async with opened(source, size=SIZES[1]) as tui:
        assert "[modules]" in tui.screen and "×6 alike" in tui.screen and "B×L×8" in tui.screen
        await tui.click("▸ attention", times=2)
        assert tui.cursor.open_module.path == "encoder.layer.0.attention"
        await tui.click("Softmax")
        assert "‹3 of 6›" in await tui.press(">", ">")
        assert tui.selected == "/encoder/layer.2/attention/Softmax"
        assert "layer.0 is the first layer" in await tui.press("<", "<", "<")
        assert "[ops]" in await tui.press("enter")
        assert "×6 alike" in await tui.press("escape", "escape")
        assert tui.cursor.selected_module.path == "encoder.layer.0.attention"


async def test_an_open_module_follows_the_steps(source):
    async with opened(source.with_options(**WRONG), "apply-rules:1") as tui:
        await tui.find("layer.0.mlp")
        assert "+Sub" in tui.screen
        await tui.find("add-negated")
        assert tui.cursor.open_module.path == "encoder.layer.1.mlp"


async def test_search_finds_tensors_islands_and_lines(source):
    async with opened(source, "end") as tui:
        await tui.find("p3")
        assert tui.selected == "/encoder/layer.3/attention/Softmax"
        label = tui.cursor.frame.model.island_of[tui.cursor.selected].label
        await tui.press("escape", "escape", "escape")
        assert "[islands]" in await tui.find(label)
        assert tui.selected == "/encoder/layer.3/attention/Softmax"
    async with opened(str(public_folder() / "exports/bert/model.onnx")) as tui:
        assert "BertSelfAttention" in await tui.find("modeling_bert.py:194")


async def test_repeated_steps_fold_and_x_passes_over_them(cli):
    lines = (f"m{n} = MatMul(v{n}, w)  v{n + 1} = Add(m{n}, b)" for n in range(30))
    proto = model(
        f"g (float[1,3,4] v0) => (y) {{ {' '.join(lines)} y = Exp(v30) }}",
        w=floats(4, 4),
        b=floats(4),
    )
    async with opened(gs.record(gs.load(proto), backends=["npu"])) as tui:
        screen, first = await tui.press("x"), tui.cursor.position
        assert "matmul-add not-a-matrix" in screen and "×30" in screen
        await tui.press(".", ".", ",")
        assert tui.cursor.position == first + 1
        assert "npu has no Exp kernel" in await tui.press("x")
        await tui.press("h")
        before = tui.cursor.position
        await tui.press("l")
        assert tui.cursor.position > before


@pytest.mark.parametrize("size", SIZES)
async def test_an_answer_leaves_the_graph_in_view_and_its_rows_select_ops(source, size):
    async with opened(source, size=size) as tui:
        await tui.press("G", "r")
        screen = await tui.settled()
        assert "[modules]" in screen and "these are CPU times" in screen
        assert tui.cursor.overlay.unit == "seconds" and tui.selected is None
        await tui.press("down", "down")
        assert tui.selected and tui.app.dialog is not None
        await tui.press(*["escape"] * 5, "w")
        await tui.until("changes to the model")
        assert {tui.cursor.frame.graph.op(k).kind for k in tui.cursor.overlay.amounts} == {
            "Softmax",
            "Transpose",
            "Neg",
        }


async def test_the_table_filters_and_sorts(source):
    async with opened(source, "end") as tui:
        assert "18 ops" in await tui.press("T", *"attention matmul")
        await tui.press("left", "enter")  # by bytes, of which the scores have the most
        assert tui.selected == "/encoder/layer.0/attention/MatMul"


async def test_highlights_show_what_feeds_and_what_follows(source):
    async with opened(source) as tui:
        await tui.find("/encoder/layer.0/attention/Softmax")
        await tui.press("f")
        assert len(tui.cursor.overlay.amounts) == 5
        await tui.press("F")
        assert len(tui.cursor.overlay.amounts) == 57
        await tui.press("F")
        assert tui.cursor.overlay is None


async def test_shapes_backends_and_inputs_change_and_show_in_the_header(source):
    np.savez("real.npz", x=floats(2, 7, 8))
    async with opened(source, "end") as tui:
        assert "B=2 L=7" in await tui.press("I", *"real", "enter")
        assert "--inputs real.npz" in tui.screen
        assert "Nothing was changed" in await tui.press("I", *"missing.npz", "enter")
        await tui.press("escape", "I", "down", "enter", "S", *"128", "enter")
        assert "--shape length=128" in await tui.until("B=1 L=128")
        await tui.press("B", *"numpy", "enter")
        assert " numpy " in "".join((await tui.until("1 island")).splitlines()[:2])
        await tui.press("S", *"nothing=3", "enter")
        assert "no input or dynamic dimension named" in await tui.until("Keeping the previous")


async def test_a_wrong_rule_has_one_number_a_worst_element_and_an_offer_to_turn_it_off(source):
    async with opened(source.with_options(**WRONG), size=(160, 48)) as tui:
        await tui.press("V")
        screen, number = await tui.until("first wrong step"), tui.cursor.position
        assert f"step {number}" in screen.splitlines()[0] and f"► │ {number:>2} " in screen
        assert "0 ≠" in screen and f"{number}, in apply-rules" in await tui.press("V")
        await tui.press("escape", "i")
        screen = await tui.until("operands at [")
        assert screen.count("= right") == 2
        await tui.press("escape", "!")
        screen = await tui.until("Veto only this one instead")
        assert "With --disable add-negated" in screen
        assert ["outputs", "wrong", "right"] in [
            r.split("│")[1].split() for r in (await tui.settled()).splitlines() if "│" in r
        ]


async def test_two_models_are_stepped_through_and_coloured_by_error(source):
    onnx.save(encoder(odd=3), "b.onnx")
    async with opened(replace(request("m.onnx"), other="b.onnx")) as tui:
        screen = await tui.press("j")
        assert tui.cursor.last == 1 and "+ Tanh" in screen and "~ 3 ≠" in screen
        await tui.press("a", *"error", "enter")
        await tui.settled()
        (first,) = tui.cursor.overlay.first_wrong
        assert tui.cursor.frame.graph.op(first).kind == "Tanh"


async def test_the_copied_command_restores_the_view_and_the_selection(source, cli, monkeypatch):
    async with opened(source, "apply-rules:2") as tui:
        await tui.find("/encoder/layer.4/attention/Softmax")
        await tui.press("y")
        words = shlex.split(tui.app.clipboard)
    seen = []
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setattr(type(tui.app), "run", lambda app: seen.append(app.cursor))
    assert cli(*words[1:]).code == 0
    state = seen[0].position, seen[0].open_module.path, seen[0].selection[1].name
    assert state == (tui.cursor.position, "encoder.layer.4.attention", tui.selected)


async def test_o_opens_the_source_line_if_the_file_is_there(cli, tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    (code := tmp_path / "code/net.py").write_text("\n" * 20)
    (editor := tmp_path / "editor").write_text('#!/bin/sh\necho "$@" > opened\n')
    editor.chmod(0o755)
    monkeypatch.setenv("EDITOR", str(editor))
    proto = model("g (float[2] x) => (float[2] y) { [e] y = Exp(x) }", ir=10)
    proto.graph.node[0].metadata_props.add(
        key="pkg.torch.onnx.stack_trace", value=f'File "{code}", line 12, in forward'
    )
    onnx.save(proto, "m.onnx")
    async with opened("m.onnx") as tui:
        monkeypatch.setattr(tui.app, "suspend", nullcontext)
        await tui.find("e")
        await tui.press("o")
        await tui.until((tmp_path / "opened").exists)
        assert (tmp_path / "opened").read_text() == f"+12 {code}\n"
        code.unlink()
        await tui.press("o")
        await tui.until("net.py:12, which is not on this machine")


async def test_what_a_rule_prints_is_shown_at_its_step(cli, tmp_path):
    (tmp_path / "loud.py").write_text(
        "import graphscope as gs\n"
        "def say(m, b):\n"
        "    print('[b]looking[/b] at', m['x'].name)\n"
        "    return gs.Refusal('no', 'no')\n"
        "plugin = gs.Plugin(api=1, rules=[gs.rule('loud', gs.P.op('Relu', 'x'))(say)])\n"
    )
    async with opened(Recording(request("sample:diamond", plugins=["loud.py"])).wait()) as tui:
        assert "[b]looking[/b] at conv" in await tui.press("x")
        assert "[b]looking[/b] at conv" in await tui.press("g", "P")


async def test_another_compiler_offers_no_refusals():
    async with opened(request("sample:inception", compiler="onnxruntime")) as tui:
        assert "takes the first step" in tui.screen and "refusal" not in tui.screen


@pytest.mark.parametrize("size", SIZES)
async def test_ticking_a_plan_merges_the_islands_beside_it(size):
    source = str(public_folder() / "onnx/ppocr-cls/model.onnx")
    async with opened(request(source, backends=["npu"]), size=size) as tui:
        await tui.press("w")
        assert "[ ] spell 18 HardSwish" in await tui.settled()
        for keys, islands in ((["space"], 24), (["down", "space"], 6), (["up", "space"], 58)):
            await tui.press(*keys)
            screen = await tui.settled()
            assert f"{islands} islands: " in screen and ("[x]" in screen) == (islands < 58)
