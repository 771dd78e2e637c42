"""The examples in the docs run, and their links lead somewhere."""

import re
import shlex
import shutil

import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.lessons.lesson import load_lesson
from graphscope_samples import SAMPLES
from support import DATA, REPO, floats, minilm_file
from tui_driver import opened

PAGES = {path.name: path for path in [REPO / "README.md", *sorted(REPO.glob("docs/*.md"))]}
TUTORIAL = "start.md"
ON_REAL_MODELS = ("README.md", TUTORIAL)


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)
    return [text for language, text in found if language in languages]


def examples(page):
    """A page's graphscope commands in order: the arguments, and the output if it is shown."""
    for text in blocks(page, "sh", "console"):
        first, *rest = lines = text.replace("\\\n", "").splitlines()
        if first.startswith("$ graphscope "):
            yield shlex.split(first)[2:], rest
        else:
            calls = (line for line in lines if line.startswith("graphscope "))
            yield from ((shlex.split(call, comments=True)[1:], []) for call in calls)


def check_example(cli, words, shown):
    result = cli(*words)
    if words[0] in ("tui", "learn") or not words[0].isalpha():  # a bare model opens the TUI too
        assert "needs a terminal" in result.err, words  # which is said once the source has opened
        return
    is_finding = words[0] == "verify" and any(row.startswith("✗") for row in shown)
    assert result.code == int(is_finding), (words, result.err)
    parts = re.split(
        r"\.\.\.\n", "".join(f"{row}\n" for row in shown)
    )  # the rest of a row, or rows
    assert re.search("(?ms)" + ".*".join(f"^{re.escape(part)}" for part in parts), result.out), (
        words
    )


def needs_an_extra(words):
    return not {"inductor", "onnxscript", "opencl", "openvino", "qnn"}.isdisjoint(words)


def pages_with(*, extras):
    """The pages that have commands which need an extra, or which do not, and no download."""
    pages = (page for page in PAGES if page not in ON_REAL_MODELS)
    return [p for p in pages if any(needs_an_extra(words) == extras for words, _ in examples(p))]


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
    (tmp_path / "tracker.py").write_text(blocks("pytorch.md", "py")[0])
    (tmp_path / "tests").symlink_to(REPO / "tests")


@pytest.mark.parametrize(
    ("page", "extras"),
    [
        *((page, False) for page in pages_with(extras=False)),
        *(pytest.param(page, True, marks=pytest.mark.slow) for page in pages_with(extras=True)),
    ],
)
def test_the_commands_run_and_print_what_is_shown(page, extras, cli, users_files):
    for words, shown in examples(page):
        if needs_an_extra(words) == extras:
            check_example(cli, words, shown)


@pytest.mark.slow
@pytest.mark.parametrize("page", ON_REAL_MODELS)
def test_the_pages_on_real_models_can_be_followed(page, cli, users_files, tmp_path):
    download = r"curl -L -o (\S+) \S+/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/(\S+)"
    for name, file in re.findall(download, PAGES[page].read_text()):
        shutil.copyfile(minilm_file(file), tmp_path / name)
    (tmp_path / "edge.toml").write_text(blocks(TUTORIAL, "toml")[0])
    for words, shown in examples(page):
        check_example(cli, words, shown)


def test_no_toml_example_is_left_untested():
    pages = [page for page in PAGES for _ in blocks(page, "toml")]
    assert pages == ["backends.md", TUTORIAL, "tui.md"]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_runs(page, cli, users_files):
    exec("".join(blocks(page, "python")), {})


async def test_the_lesson_can_be_played(tmp_path):
    (path := tmp_path / "mine.toml").write_text(blocks("tui.md", "toml")[0])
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


@pytest.mark.parametrize("page", PAGES.values(), ids=lambda path: path.name)
def test_the_source_files_that_are_named_exist(page):
    for path in re.findall(r"`(?:pytest )?(\w+/[\w/]*(?:\.(?:py|toml|json))?)`", page.read_text()):
        if "." in path or page.name == "architecture.md":  # elsewhere, a/b may be an op's name
            assert (REPO / path).exists() or (REPO / "graphscope" / path).exists(), path


def test_the_pictures_are_those_that_the_pages_show():
    manual = "".join(page.read_text() for page in PAGES.values())
    shown = set(re.findall(r"images/([\w-]+\.png)", manual))
    assert shown == {path.name for path in REPO.glob("docs/images/*")}
