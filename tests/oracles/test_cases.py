"""Traps, which a careless rewrite gets wrong, and models that must simplify to a given form."""

import json

import numpy as np
import onnx
import pytest

import graphscope as gs
from support import DATA, assert_outputs, oracle


def cases(kind):
    index = json.loads((DATA / kind / "index.json").read_text())
    return {case["name"]: case for case in index["cases"]}


TRAPS, FUSABLE = cases("traps"), cases("fusable")
FOLDERS = [DATA / "traps" / name for name in TRAPS] + [DATA / "fusable" / name for name in FUSABLE]
every_case = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def check(run, folder):
    feeds, expected = (dict(np.load(folder / f"{name}.npz")) for name in ("inputs", "expected"))
    assert_outputs(run(feeds), expected, rtol=1e-4, atol=1e-4)


@every_case
@pytest.mark.parametrize(
    "options",
    [{}, {"backends": ["numpy"]}, {"backends": ["npu"]}, {"disable": ["simplify"]}],
    ids=["default", "numpy", "npu", "unsimplified"],
)
def test_outputs(folder, options):
    check(gs.compile(gs.load(folder / "model.onnx"), **options).run, folder)


@every_case
@pytest.mark.parametrize("backend", ["onnxruntime", "numpy"])
@pytest.mark.slow
def test_the_exported_model_is_valid_and_right(folder, backend, cli):
    written = cli("dump", folder / "model.onnx", "--onnx", "--backend", backend)
    proto = onnx.load_from_string(written.data)
    onnx.checker.check_model(proto, full_check=True)
    check(lambda feeds: oracle(proto, feeds), folder)


@pytest.mark.parametrize("name", [n for n, case in TRAPS.items() if case["careless"] != "invalid"])
def test_the_check_catches_the_careless_twin(name):
    folder = DATA / "traps" / name
    with pytest.raises(AssertionError):
        check(gs.compile(gs.load(folder / "careless.onnx"), disable=["simplify"]).run, folder)


@pytest.mark.parametrize("name", FUSABLE)
def test_the_target_form_is_reached(name):
    kinds = gs.compile(gs.load(DATA / "fusable" / name / "model.onnx")).graph.kinds()
    assert not set(kinds) & set(FUSABLE[name]["gone"])
    assert len(kinds) <= FUSABLE[name].get("max_ops", len(kinds))
