"""Single Caffe and OpenVINO layers, against the outputs of the real runtimes."""

import json

import numpy as np
import onnx
import pytest

import graphscope as gs
from support import DATA, assert_outputs, detections, oracle

CASES = {c["path"]: c for c in json.loads((DATA / "layers/index.json").read_text())["cases"]}
# OpenCV made the golden for these, and is not Caffe: see each case's notes.
TWINS = [n for n, case in CASES.items() if "golden_caffe" in case and n != "MVN-4"]
RECORDED = np.load(DATA / "caffe_layers.npz")
WAYS = {"default": {}, "unsimplified": {"backends": ["numpy"], "disable": ["simplify"]}}


def check(run, name, expected="expected.npz"):
    folder, golden = DATA / "layers" / name, CASES[name]["golden"]
    actual, expected = run(dict(np.load(folder / "inputs.npz"))), dict(np.load(folder / expected))
    assert {k: v.shape for k, v in actual.items()} == {k: v.shape for k, v in expected.items()}
    if golden.get("compare") == "detections":
        actual, expected = ({k: detections(v) for k, v in s.items()} for s in (actual, expected))
        assert [len(rows) for rows in expected.values()] == [golden["valid_rows"]]
    assert_outputs(actual, expected, golden["rtol"], golden["atol"])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", CASES)
def test_a_stored_case_gives_its_outputs_and_their_shapes(name, way):
    program = gs.compile(gs.load(DATA / "layers" / name / CASES[name]["files"][0]), **WAYS[way])
    check(program.run, name)
    expected = np.load(DATA / "layers" / name / "expected.npz")
    for op in program.graph.outputs():
        assert program.graph.value(op.inputs[0]).shape == expected[op.name].shape


@pytest.mark.parametrize("name", TWINS)
def test_the_caffe_twin_of_a_case_agrees(name):
    # Where the runtimes differ, Caffe's PriorBox is OpenCV's, and its Proposal is OpenVINO's.
    expected = "expected-caffe.npz" if name.startswith("PriorBox") else "expected.npz"
    check(gs.compile(gs.load(DATA / "layers" / name / "model.prototxt")).run, name, expected)


@pytest.mark.parametrize("name", CASES)
def test_vpu_takes_every_layer_and_an_export_reads_back(name, tmp_path):
    graph = gs.load(DATA / "layers" / name / CASES[name]["files"][0])
    assert {island.backend for island in gs.compile(graph, backends=["vpu"]).islands} <= {"vpu"}
    gs.save(graph, tmp_path / "m.onnx")
    check(gs.compile(gs.load(tmp_path / "m.onnx")).run, name)


@pytest.mark.parametrize("name", dict.fromkeys(key.partition("/")[0] for key in RECORDED))
def test_other_settings_give_what_caffe_gives(name, tmp_path):
    arrays = {
        key.partition("/")[2]: RECORDED[key] for key in RECORDED if key.startswith(name + "/")
    }
    (tmp_path / "m.prototxt").write_text(str(arrays["prototxt"]))
    (tmp_path / "m.caffemodel").write_bytes(arrays["caffemodel"].tobytes())
    feeds, expected = ({k: v for k, v in arrays.items() if k[0] == side} for side in "xy")
    graph = gs.load(tmp_path / "m.prototxt")
    assert {op.name: graph.value(op.inputs[0]).shape for op in graph.outputs()} == {
        name: array.shape for name, array in expected.items()
    }
    for options in WAYS.values():
        assert_outputs(gs.compile(graph, **options).run(feeds), expected)
    gs.save(graph, tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert_outputs(oracle(tmp_path / "m.onnx", feeds), expected)
