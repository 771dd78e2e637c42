"""`-o` writes what its name asks for, or refuses."""

import io

import numpy as np
import onnx
import pytest

from support import floats, model

SOURCE = "sample:diamond"


@pytest.mark.parametrize("verb", ["dump", "diff"])
def test_a_dash_is_stdout(verb, cli, tmp_path):
    assert cli(verb, SOURCE, "--dot", "-o", "-").out == cli(verb, SOURCE, "--dot").out != ""
    assert not list(tmp_path.iterdir())
    assert cli(verb, SOURCE, "--dot", "-o", "./-").out == ""
    assert (tmp_path / "-").read_text().startswith("digraph")


def test_run_writes_only_its_arrays_to_a_dash(cli):
    result = cli("run", SOURCE, "-o", "-")
    assert cli("run", SOURCE, "-o", "y.npz").out in result.err
    (name,) = (piped := np.load(io.BytesIO(result.data))).files
    np.testing.assert_array_equal(piped[name], np.load("y.npz")[name])


@pytest.mark.parametrize(
    "words",
    [
        *(("dump", "-o", name) for name in ("x.html", "x.pdf", "x.md", "x.dot.gz", "x.NPY")),
        *(("diff", "-o", name) for name in ("x.html", "x.onnxtxt")),
        *(("run", "-o", name) for name in ("y.json", "y.csv", "y.png", "y.txt")),
        *(("record", "-o", name) for name in ("-", "m.onnx", "m.svg")),
        ("dump", "--each", "pass", "-o", "-"),
        ("verify", "--reduce", "-"),
    ],
    ids=" ".join,
)
def test_a_name_that_asks_for_something_else_is_refused(words, cli, tmp_path):
    result = cli(words[0], SOURCE, *words[1:])
    assert (result.code, result.out, list(tmp_path.iterdir())) == (2, "", [])


@pytest.mark.parametrize(
    ("name", "flag"), [("g.gv", "--dot"), ("g.DOT", "--dot"), ("g.out", "--text")]
)
def test_a_suffix_chooses_the_format(name, flag, cli, tmp_path):
    assert cli("dump", SOURCE, "-o", name).code == 0
    assert (tmp_path / name).read_text() == cli("dump", SOURCE, flag).out


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
@pytest.mark.parametrize("words", [["m.onnxtxt"], ["m.textproto"], ["m.json", "--onnx"]])
def test_onnx_is_written_in_the_form_that_onnx_expects_of_the_name(words, cli):
    assert cli("dump", SOURCE, "-o", *words).code == cli("dump", SOURCE, "-o", "m.onnx").code == 0
    text, binary = onnx.load(words[0]).graph, onnx.load("m.onnx").graph
    assert [node.op_type for node in text.node] == [node.op_type for node in binary.node]
    for ours, theirs in zip(text.initializer, binary.initializer, strict=True):
        np.testing.assert_array_equal(*map(onnx.numpy_helper.to_array, (ours, theirs)))


def test_a_flag_still_wins_over_a_suffix_but_with_a_warning(cli, tmp_path):
    assert "not as its name says" in cli("dump", SOURCE, "--dot", "-o", "g.svg").err
    assert (tmp_path / "g.svg").read_text().startswith("digraph")
    assert cli("dump", SOURCE, "--dot", "-o", "g.txt").err == ""


def test_an_npy_takes_one_output(cli, tmp_path):
    onnx.save(model("g (float[2] x) => (a, b) { a = Neg(x) b = Abs(x) }"), tmp_path / "m.onnx")
    np.save("x.npy", x := floats(2))
    words = "run", "m.onnx", "--inputs", "x.npy", "-o", "y.npy"
    assert "holds one array, and the model gives 2" in cli(*words).err
    assert not (tmp_path / "y.npy").exists()
    assert cli(*words, "--output", "a").code == 0
    np.testing.assert_array_equal(np.load("y.npy"), -x)
