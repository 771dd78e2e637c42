"""Questions in the TUI about a source that is compiled already."""

import shutil

from support import DATA, public_folder
from tui_driver import opened, request


async def answer(ui, key):
    await ui.press(key)
    await ui.settled()
    error, screen = ui.app.dialog.reply.error, ui.screen
    await ui.press("escape")
    return error, screen


async def test_a_trace_answers_why_values_and_run(cli, tmp_path):
    shutil.copy(public_folder() / "onnx/ppocr-cls/model.onnx", tmp_path)
    assert cli("record", "model.onnx", "--backend", "npu", "-o", "t.gstrace").code == 0
    async with opened("t.gstrace", at="end") as ui:
        for key, wanted in (("w", "blocking ops"), ("i", "untouched"), ("r", "in all")):
            error, screen = await answer(ui, key)
            assert (error, wanted in screen) == ("", True), screen


async def test_a_dot_file_answers_why_and_says_that_it_cannot_run():
    async with opened(str(DATA / "gapi_dots/edge_overlay.dot")) as ui:
        error, screen = await answer(ui, "w")
        assert (error, "clusters" in screen) == ("", True)
        for key in "ir":
            assert "only a drawing" in (await answer(ui, key))[0]


async def test_the_first_graph_runs_though_an_option_will_change_its_inputs():
    async with opened(request("sample:diamond", uint8=["image"])) as ui:
        assert [(await answer(ui, key))[0] for key in "ir"] == ["", ""]
