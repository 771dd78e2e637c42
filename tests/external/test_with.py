"""The verbs on another compiler's run."""

import tomllib

import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.base.errors import GraphscopeWarning
from graphscope.external.adapters import COMPILERS
from support import DATA, REPO, floats, model

pytestmark = pytest.mark.slow

WITH = ["sample:resnet", "--with", "onnxruntime"]


def test_log_labels_steps_as_inferred_and_hides_idle_passes(cli):
    passes = cli("log", *WITH, "--json").json()["passes"]
    assert all(each["inferred"] and each["steps"] for each in passes)
    fusions = next(each for each in passes if each["name"] == "ConvActivationFusion")["steps"]
    assert [step["ops"][1] for step in fusions] == ["relu0", "relu1a", "relu2a"]
    everything = cli("log", *WITH, "--all-passes", "--json").json()["passes"]

    def outline(passes):  # ONNX Runtime numbers the ops that it adds differently from run to run
        return [(each["name"], [step["ops"][0] for step in each["steps"]]) for each in passes]

    assert len(everything) > 40
    assert outline(each for each in everything if each["steps"]) == outline(passes)


def test_a_recording_opens_answers_why_and_runs(cli):
    assert cli("record", *WITH, "-o", "t.gstrace").code == 0
    assert all(each.inferred for each in gs.open_trace("t.gstrace").passes)
    assert "Level1_RuleBasedTransformer (inferred)" in cli("why", "t.gstrace", "bn0").out
    assert cli("run", "t.gstrace", "-o", "a.npz").code == 0
    assert cli("run", "sample:resnet", "--at", "start", "-o", "b.npz").code == 0
    np.testing.assert_allclose(np.load("a.npz")["logits"], np.load("b.npz")["logits"], 1e-4)


@pytest.mark.parametrize(
    ("name", "step"), [("onnxscript", "RewritePass"), ("onnxoptimizer", "fuse_bn_into_conv")]
)
def test_record_takes_a_compiler(name, step):
    trace = gs.record(gs.load("sample:resnet"), compiler=name)
    assert trace.status == "ok" and "BatchNormalization" not in trace.at(step).kinds()


def test_an_optimizer_that_breaks_the_model_ends_the_trace():
    trace = gs.record(gs.load(DATA / "live/ort-layernorm-rank1/model.onnx"), compiler="onnxruntime")
    assert (trace.status, trace.steps[-1].name) == ("failed", "LayerNormFusionL1")


def test_a_compiler_is_not_given_weights_from_outside_the_folder(cli, tmp_path):
    (folder := tmp_path / "stranger").mkdir()
    onnx.save(model("g (float[4] x) => (y) { y = Add(x, w) }", w=floats(4)), folder / "m.onnx")
    openvino = pytest.importorskip("openvino")
    openvino.save_model(openvino.Core().read_model(folder / "m.onnx"), folder / "m.xml", False)
    (folder / "m.bin").rename("private")
    (folder / "m.bin").symlink_to(tmp_path / "private")
    with pytest.warns(GraphscopeWarning), pytest.raises(gs.GraphscopeError, match="outside"):
        gs.record(gs.load(folder / "m.xml"), compiler="openvino")


@pytest.mark.parametrize("name", COMPILERS)
def test_what_a_compiler_asks_to_install_is_what_the_package_requires(name):
    project = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]
    listed = project["optional-dependencies"].get(name, project["dependencies"])
    assert COMPILERS[name].requirement in listed
