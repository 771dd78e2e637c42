"""`diff A B` on models, and folders of snapshots."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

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


def test_a_folder_follows_a_link_only_inside_itself(cli):
    Path("s").mkdir()
    Path("s/1.dot").write_text("digraph { a -> b }")
    Path("s/kept.txt").write_text("digraph { a -> c }")
    Path("s/2.dot").symlink_to("kept.txt")
    Path("alias").symlink_to("s")
    assert [run["name"] for run in cli("log", "alias", "--json").json()["passes"]] == ["2"]
    Path("private.dot").write_text("digraph { a -> d }")
    Path("s/3.dot").symlink_to("../private.dot")
    result = cli("log", "s")
    assert result.code == 2 and "3.dot: it links to outside its folder" in result.err


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (Path.touch, "the file is empty"),
        (os.mkfifo, "this is a pipe"),
        (lambda path: path.symlink_to("gone"), "there is no such file"),
        (lambda path: path.write_text("version https://git-lfs"), "this is a Git LFS pointer"),
    ],
)
def test_a_bad_snapshot_is_named_and_not_skipped(make, cause, cli):
    Path("1.dot").write_text("digraph { a -> b }")
    make(Path("2.dot"))
    result = cli("log", ".")
    assert result.code == 2 and f"2.dot: {cause}" in result.err


def test_the_weights_of_a_later_snapshot_are_not_overwritten(cli):
    for n in (1, 2):
        proto = model(TEXT, w=floats(8, 8, seed=n))
        onnx.save(
            proto, f"{n}.onnx", save_as_external_data=True, location=f"{n}.data", size_threshold=0
        )
    result = cli("dump", ".", "--dot", "-o", "2.data")
    assert result.code == 2 and Path("2.data").read_bytes() == floats(8, 8, seed=2).tobytes()


def test_regions_that_are_dear_to_replay_become_one_step(cli, monkeypatch):
    for n, kind in enumerate(("Exp", "Sin")):
        edges = " ".join(f"in{k} -> mid{k} -> sum; mid{k} [label={kind}]" for k in range(9))
        Path(f"{n}.dot").write_text(f"digraph {{ {edges} }}")
    assert len(cli("log", ".", "--json").json()["passes"][0]["steps"]) == 9
    monkeypatch.setattr("graphscope.compare.patcher._MAX_REVISITED", 20)
    assert len(cli("log", ".", "--json").json()["passes"][0]["steps"]) == 1
    assert cli("record", ".", "-o", "t.gstrace").code == cli("diff", "t.gstrace", "1.dot").code == 0


def test_a_recording_of_clusters_that_split_opens_again(cli):
    Path("1.dot").write_text("digraph { subgraph cluster_a { a -> b -> c } }")
    Path("2.dot").write_text("digraph { subgraph cluster_a { a -> b } b -> c }")
    assert cli("record", ".", "-o", "t.gstrace").code == cli("diff", "t.gstrace", "2.dot").code == 0


def test_a_chain_deeper_than_pythons_stack_is_read_compared_and_drawn(cli):
    names = [f"op{n}" for n in range(3000)]
    Path("a.dot").write_text(f"digraph {{ {' -> '.join([*names, 'op0'])} }}")
    Path("b.dot").write_text(Path("a.dot").read_text().replace("op1500", "other"))
    result = cli("diff", "a.dot", "b.dot", "--dot")
    assert result.code == 1 and "− op1500" in result.out and "+ other" in result.out
