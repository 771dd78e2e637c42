"""`gs.why`, `gs.verify` and `gs.diff`, the assertions on them, and the notebook."""

import subprocess
import sys

import numpy as np
import pytest

import graphscope as gs
from graphscope.testing import assert_equivalent, assert_islands
from support import DATA, REPO, floats, model

HALF = DATA / "precision/norm-overflow"


@pytest.mark.parametrize(
    ("words", "ask"),
    [
        ("why m.onnx --backend npu", lambda g: gs.why(g, backends=["npu"])),
        ("why m.onnx conv5 --rule conv-bn", lambda g: gs.why(g, "conv5", rule="conv-bn")),
        ("verify m.onnx", gs.verify),
        (
            "verify m.onnx --plugin sample:swapped-sub",
            lambda g: gs.verify(g, plugins=["sample:swapped-sub"]),
        ),
        ("diff m.onnx n.onnx", lambda g: gs.diff(g, gs.load("n.onnx"))),
    ],
)
def test_a_function_gives_what_its_verb_prints(words, ask, cli):
    gs.save(gs.load("sample:deep"), "m.onnx")
    gs.save(gs.compile(gs.load("m.onnx")).graph, "n.onnx")
    answer = ask(gs.load("m.onnx"))
    assert answer.to_dict() == cli(*words.split(), "--json")._replace(code=0).json()
    assert f"{answer}\n" == cli(*words.split()).out


def test_verify_takes_graphs_and_arrays():
    graph, feeds = gs.load(HALF / "model.onnx"), dict(np.load(HALF / "inputs.npz"))
    verdict = gs.verify(
        graph, against=gs.load(HALF / "converted.onnx"), inputs=feeds, tolerance="1%"
    )
    assert not verdict.ok and not verdict and verdict.to_dict()["cause"] == "overflow"
    double = gs.load(model("g (float[3] x) => (y) { y = Add(x, x) }"))
    assert gs.verify(double, against={"y": np.float32([2, 4, 6])}, inputs={"x": [1, 2, 3]}).ok
    assert not gs.verify(double, against={"y": np.float32([2, 4, 7])}, inputs={"x": [1, 2, 3]}).ok
    with pytest.raises(TypeError, match="'backend'"):
        gs.verify(double, backend="npu")


def test_a_changed_graph_is_not_taken_for_the_file_that_it_came_from(tmp_path):
    gs.save(gs.load("sample:deep"), path := tmp_path / "m.onnx")
    wrong = gs.compile(gs.load(path), plugins=["sample:swapped-sub"]).graph
    assert not gs.verify(gs.load(path), against=wrong).ok
    assert gs.verify(wrong, compiler="onnxruntime").ok


def test_the_assertions_fail_with_the_explanation():
    graph = gs.load("sample:inception")
    count = len(gs.compile(graph, backends=["npu"]).islands)
    assert_islands(graph, at_most=count, backends=["npu"])
    with pytest.raises(AssertionError, match=rf"(?s){count} islands, and at most 1.*blocking ops"):
        assert_islands(graph, at_most=1, backends=["npu"])
    assert_equivalent(
        graph,
        backends=["npu"],
        inputs={op.name: floats(*graph.value(op.outputs[0]).shape) for op in graph.inputs()},
    )
    with pytest.raises(AssertionError, match="the rule add-negated"):
        assert_equivalent(gs.load("sample:deep"), plugins=["sample:swapped-sub"])


def test_the_functions_are_there_whatever_was_imported_first():
    code = (
        "import graphscope.cli.report, graphscope as gs; assert all(map(callable, (gs.why, "
        "gs.verify, gs.diff)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
def test_the_notebook_runs_and_every_cell_shows_something(tmp_path, monkeypatch):
    import nbclient
    import nbformat

    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.read(REPO / "docs/notebook.ipynb", as_version=4)
    nbclient.execute(notebook, timeout=120)
    shown = [
        cell.outputs[-1].data["text/html"] for cell in notebook.cells if cell.cell_type == "code"
    ]
    assert ["<svg" in html for html in shown] == [True, True, False, False, True, False]
    assert "fuse-islands" in shown[1] and "blocking ops" in shown[2] and "Right" in shown[3]


def test_why_refuses_a_second_op_without_a_first():
    with pytest.raises(gs.GraphscopeError, match="give `op` too"):
        gs.why(gs.load("sample:diamond"), other="conv")


def test_inputs_must_have_names():
    with pytest.raises(gs.GraphscopeError, match="arrays by name"):
        gs.verify(gs.load("sample:diamond"), inputs=floats(2, 3))
