"""The examples in the docs run, and their links lead somewhere."""

import re
import shlex

import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.lessons.lesson import load_lesson
from graphscope_samples import SAMPLES
from support import DATA, REPO, floats
from tui_driver import opened

PAGES = {path.name: path for path in [REPO / "README.md", *sorted(REPO.glob("docs/*.md"))]}


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)
    return [text for language, text in found if language in languages]


def commands(page):
    lines = (line for text in blocks(page, "sh") for line in text.splitlines())
    words = (shlex.split(line, comments=True) for line in lines if line.startswith("graphscope "))
    return [each[1:] for each in words if "[SOURCE]" not in each]


@pytest.fixture
def users_files(cli, tmp_path):
    """What the docs suppose that the reader has."""
    for name in ("model.onnx", "optimised.onnx"):
        onnx.save(SAMPLES["resnet"].build(), name)
    (image,) = (graph := gs.load("model.onnx")).inputs()
    np.savez("in.npz", image=floats(*graph.value(image.outputs[0]).shape))
    (tmp_path / "npu.toml").write_text(blocks("backends.md", "toml")[0])
    gs.record(graph, backends=["npu.toml"]).save("known-good.gstrace")
    (tmp_path / "deploy.prototxt").write_text(
        'input: "data" input_shape { dim: 1 dim: 3 dim: 4 dim: 4 }\n'
        'layer { name: "relu" type: "ReLU" bottom: "data" top: "relu" }'
    )
    np.save("image.npy", floats(1, 3, 4, 4))
    ir = sorted(DATA.glob("layers/*/**/model.xml"))[0]
    (tmp_path / "model.xml").write_bytes(ir.read_bytes())
    (tmp_path / "other.bin").write_bytes(ir.with_suffix(".bin").read_bytes())
    (tmp_path / "tests").symlink_to(REPO / "tests")


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_run(page, cli, users_files):
    for words in commands(page):
        result = cli(*words)
        if words[0] in ("tui", "learn"):  # which is said once the source has opened
            assert "needs a terminal" in result.err, words
        else:
            assert result.code == int("sample:swapped-sub" in words), (words, result.err)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")])
def test_the_output_is_what_is_shown(page, cli, users_files):
    for text in blocks(page, "console"):
        line, *shown = text.splitlines()
        printed = iter(cli(*shlex.split(line)[2:]).out.splitlines())
        for row in (row for row in shown if row != "..."):
            assert row in printed


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_runs(page, cli, users_files):
    exec("".join(blocks(page, "python")), {})


async def test_the_lesson_can_be_played(tmp_path):
    (path := tmp_path / "mine.toml").write_text(blocks("lessons.md", "toml")[0])
    lesson = load_lesson(str(path))
    async with opened(lesson.pages[0].request, lesson=lesson) as tui:
        await tui.press("3", "enter", "]", "g", "G")
        assert tui.app.lessons.finished == {str(path)}


@pytest.mark.parametrize("page", PAGES.values(), ids=lambda path: path.name)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        assert (target := page.parent / file if file else page).exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
        assert not anchor or anchor in slugs, anchor
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES["README.md"].read_text()
