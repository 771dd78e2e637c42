"""The folder that `verify --reduce` writes."""

import resource
import runpy
from contextlib import contextmanager
from pathlib import Path

import onnx
import pytest
from markdown_it import MarkdownIt

from graphscope.testing import parse, run_checked
from graphscope_samples import PLUGINS
from support import floats, model

TEXT = "g (float[{0}] x, float[{0}] y) => (float[{0}] z) {{ n = Neg(y) z = Add(n, x) }}"
VERIFY = ["verify", "m.onnx", "--plugin", "sample:swapped-sub", "--reduce"]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@contextmanager
def room_for(size):
    """As on a full disk, a write fails part of the way."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "name",
    [
        "\"\"\"'''\nraise SystemExit #",
        "../../up\\N $run {0}",
        "\n```\n<b>[a](b) &amp;\x1b[2J",
        "a\0b",
    ],
)
def test_names_stay_text(name, cli):
    proto = model(TEXT.format(4))
    graph = proto.graph
    graph.name = graph.doc_string = name
    for port in (*graph.input, *graph.output):
        port.name = name + port.name
    for node in graph.node:
        node.name = name + node.op_type
        for ports in (node.input, node.output):
            ports[:] = [name + port for port in ports]
    onnx.save(proto, "m.onnx")
    result = cli(*VERIFY, "out")
    assert result.code == 1 and "\x1b" not in result.out + result.err
    written = "expected.npz inputs.npz model.onnx model.svg report.md test_repro.py".split()
    assert set(contents(".")) == {Path("m.onnx"), Path("out"), *(Path("out", n) for n in written)}
    report = Path("out/report.md").read_text()
    assert report.replace("\n", "").isprintable()
    html = MarkdownIt().render(report)
    assert html.count("<pre>") == 2 and "<b>" not in html and "<a " not in html
    [test] = (f for key, f in runpy.run_path("out/test_repro.py").items() if key[:5] == "test_")
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        test()


@pytest.mark.parametrize("folder", ["earlier", "new/inner"])
def test_a_full_disk_leaves_things_as_they_were(folder, cli):
    onnx.save(model(TEXT.format(4)), "m.onnx")
    assert cli(*VERIFY, "earlier").code == 1
    onnx.save(model(TEXT.format(100_000)), "m.onnx")
    before = contents(".")
    with room_for(600_000):
        result = cli(*VERIFY, folder)
    assert result.code == 2 and f"{folder}/inputs.npz: cannot write it (file too" in result.err
    assert contents(".") == before


def test_a_link_in_the_folder_is_replaced_and_not_written_through(cli):
    onnx.save(model(TEXT.format(4)), "m.onnx")
    Path("out").mkdir()
    Path("notes").write_text("mine")
    Path("out/report.md").symlink_to("../notes")
    assert cli(*VERIFY, "out").code == 1 and Path("notes").read_text() == "mine"


def test_neither_weights_nor_a_plugin_are_overwritten(cli):
    proto = model("g (float[4] x) => (float[4] z) { n = Neg(x) z = Add(n, w) }", w=floats(4))
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="inputs.npz", size_threshold=0)
    Path("out").mkdir()
    Path("out/test_repro.py").write_text(Path(PLUGINS["swapped-sub"]).read_text())
    before = contents(".")
    assert "inputs.npz: this is one of the inputs" in cli(*VERIFY, ".").err
    result = cli("verify", "m.onnx", "--plugin", "out/test_repro.py", "--reduce", "out")
    assert result.code == 2 and "test_repro.py: the report has a file of this name" in result.err
    assert {k: v for k, v in contents(".").items() if "__pycache__" not in k.parts} == before


WRONG_REWRITE = """import graphscope as gs
@gs.rule("as-relu", gs.P.op("Softsign", "x"))
def as_relu(m, b):
    return b.op("Relu", m["x"])
plugin = gs.Plugin(api=1, rewrites=[as_relu])
"""
SOFTSIGN = "g (float[9] x) => (float[9] y) { a = Sin(x) b = Softsign(a) y = Neg(b) }"


def test_a_wrong_rewrite_is_named_and_reduced_to_a_test_that_fails(cli):
    onnx.save(model(SOFTSIGN), "m.onnx")
    Path("wrong.py").write_text(WRONG_REWRITE)
    words = "--backend", "npu", "--plugin", "wrong.py", "--rewrite", "as-relu"
    result = cli("verify", "m.onnx", *words, "--reduce", "report")
    assert "the rule as-relu" in result.out and "wrong.py" in result.out
    assert [node.op_type for node in onnx.load("report/model.onnx").graph.node] == ["Softsign"]
    test = runpy.run_path("report/test_repro.py")
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        test["test_the_outputs_are_those_of_the_unoptimised_model"]()


def test_run_checked_tries_a_plugins_rewrites():
    exec(WRONG_REWRITE, names := {})
    with pytest.raises(AssertionError, match="as-relu"):
        run_checked(parse(SOFTSIGN), names["plugin"])


def test_a_new_report_leaves_none_of_an_earlier_ones_inputs(cli):
    onnx.save(model(TEXT.format(4)), "m.onnx")
    cli(*VERIFY, "report")
    for name in ("earlier1.npz", "inputs.pt", "earlier-notes.npz"):
        Path("report", name).write_text("private")
    cli(*VERIFY, "report", "--anonymise")
    left = [path.name for path, data in contents("report").items() if data == b"private"]
    assert left == ["earlier-notes.npz"]  # which is the user's own
