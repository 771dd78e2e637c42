import json

import numpy as np
import onnx
import pytest

import graphscope as gs
from support import LIGHT, PUBLIC_ONNX, assert_outputs, floats, oracle, public_folder


def case(name):
    index = json.loads((public_folder() / "index.json").read_text())
    golden = next(c["golden"] for c in index["cases"] if c["path"] == f"onnx/{name}")
    folder = public_folder() / "onnx" / name
    runs = [
        (dict(np.load(path)), dict(np.load(folder / path.name.replace("inputs", "expected"))))
        for path in sorted(folder.glob("inputs*.npz"))
    ]
    assert runs
    return folder / "model.onnx", runs, (golden["rtol"], golden["atol"])


@pytest.mark.parametrize(
    "options",
    [{}, {"backends": ["npu"]}, {"backends": ["numpy"]}, {"backends": ["npu"], "freeze": True}],
    ids=["default", "npu", "numpy", "frozen"],
)
@pytest.mark.parametrize("name", PUBLIC_ONNX)
@pytest.mark.slow
def test_gives_the_expected_outputs(name, options):
    path, runs, tolerance = case(name)
    program = gs.compile(gs.load(path), **options)
    for feeds, expected in runs:
        assert_outputs(program.run(feeds), expected, *tolerance)


@pytest.mark.parametrize("name", PUBLIC_ONNX)
def test_the_export_is_valid_and_runs_elsewhere(name, tmp_path):
    path, runs, tolerance = case(name)
    gs.save(gs.compile(gs.load(path), backends=["npu"]).graph, tmp_path / "out.onnx")
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    for feeds, expected in runs:
        assert_outputs(oracle(tmp_path / "out.onnx", feeds), expected, *tolerance)


@pytest.mark.parametrize("name", PUBLIC_ONNX)
def test_a_stored_trace_runs_with_its_model(name, tmp_path):
    path, runs, tolerance = case(name)
    gs.record(gs.load(path), backends=["npu"]).save(tmp_path / "t.gstrace")
    graph = gs.open_trace(tmp_path / "t.gstrace", weights=path).at("end")
    assert_outputs(gs.interpret(graph)(runs[0][0]), runs[0][1], *tolerance)


def test_resnet50_split_over_npu_matches_onnx_runtime():
    path = LIGHT / "light_resnet50.onnx"
    feeds = {"gpu_0/data_0": floats(1, 3, 224, 224)}
    program = gs.compile(gs.load(path), backends=["npu"])
    assert [island.backend for island in program.islands] == ["npu", "onnxruntime"] * 3
    assert "BatchNormalization" not in program.graph.kinds()
    assert_outputs(program.run(feeds), oracle(path, feeds))
