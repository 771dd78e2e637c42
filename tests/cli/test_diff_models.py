"""`diff A B` on models, and folders of snapshots."""

import json
from pathlib import Path

import numpy as np
import onnx

from support import assert_outputs, floats, model, public_folder

TEXT = "g (float[1,8] x) => (float[1,8] y) { t = MatMul(x, w)  y = Relu(t) }"


def test_a_changed_weight_is_measured(cli):
    onnx.save(model(TEXT, w=floats(8, 8)), "a.onnx")
    onnx.save(model(TEXT, w=floats(8, 8) + 2 * np.eye(8, dtype="f")), "b.onnx")
    assert cli("diff", "a.onnx", "a.onnx").code == 0
    result = cli("diff", "a.onnx", "b.onnx")
    assert result.code == 1 and "differs by up to 2" in result.out
    report = json.loads(cli("diff", "a.onnx", "b.onnx", "--json").out)
    assert [each["kind"] for each in report["weights"]] == ["MatMul"] and not report["changed"]
    assert "digraph" in cli("diff", "a.onnx", "b.onnx", "--dot").out


def test_a_folder_is_a_trace_that_can_be_recorded_and_run(cli):
    Path("s").mkdir()
    for name, seed in (("1-start", 0), ("2-idle", 0), ("9-one", 1), ("10-two", 2)):
        onnx.save(model(TEXT, w=floats(8, 8, seed=seed)), f"s/{name}.onnx")
    Path("s/.3.onnx").write_text("junk")
    assert [run["name"] for run in cli("log", "s", "--json").json()["passes"]] == [
        "9-one",
        "10-two",
    ]
    assert cli("record", "s", "-o", "t.gstrace").code == 0
    assert cli("diff", "t.gstrace", "s/10-two.onnx").code == 0
    for at, snapshot in (("start", "1-start"), ("end", "10-two")):
        assert cli("run", "t.gstrace", "--at", at, "-o", "a.npz").code == 0
        cli("run", f"s/{snapshot}.onnx", "-o", "b.npz")
        assert_outputs(dict(np.load("a.npz")), dict(np.load("b.npz")))
    Path("s/11.onnx").write_text("junk")
    result = cli("log", "s")
    assert result.code == 2 and "11.onnx" in result.err


def test_dot_files_that_differ_only_in_their_groups_are_not_equal(cli):
    stem = public_folder() / "dot" / "tvm-relay-resnet18"
    before, after = f"{stem}-before/graph.dot", f"{stem}-after/graph.dot"
    report = json.loads(cli("diff", before, after, "--json").out)
    assert {edit["what"] for op in report["changed"] for edit in op["edits"]} == {"island"}
    assert cli("diff", after, after).code == 0
