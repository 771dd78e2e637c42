"""The verbs on another compiler's run."""

import tomllib
from contextlib import closing

import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.base.errors import GraphscopeWarning
from graphscope.external.adapters import COMPILERS
from graphscope.request.sources import Request
from graphscope.session.answers import QuestionHandler
from graphscope.session.recording import Recording
from graphscope_samples import SAMPLES
from support import DATA, REPO, assert_outputs, floats, model, oracle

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


@pytest.mark.parametrize("is_external", [False, True])
def test_large_weights_that_no_pass_touches_make_no_step(is_external, cli):
    proto = model(
        """g (float[1,512] x) => (float[1,512] y) {
        a = MatMul(x, u)  same = Identity(a)  b = Sin(same)  y = MatMul(b, v) }""",
        u=floats(512, 512),
        v=floats(512, 512, seed=1),
    )
    feeds = {"x": floats(1, 512)}
    expected = oracle(proto, feeds)
    onnx.save(proto, "m.onnx", save_as_external_data=is_external)
    assert cli("record", "m.onnx", "--with", "onnxruntime", "-o", "t.gstrace").code == 0
    trace = gs.open_trace("t.gstrace")
    assert len(trace.steps) == 1
    assert trace.at("end").kinds() == ["MatMul", "Sin", "MatMul"]
    assert_outputs(gs.interpret(trace.at("end"))(feeds), expected, atol=1e-3)


def test_a_question_in_the_tui_does_not_run_the_compiler_again(tmp_path, monkeypatch):
    onnx.save(SAMPLES["resnet"].build(), path := tmp_path / "m.onnx")
    request = Request(str(path), compiler="onnxruntime")
    with closing(Recording(request)) as recording:
        recording.wait()
        monkeypatch.setattr(Request, "trace", None)
        handler = QuestionHandler(request, (), str(recording.shared_folder))
        relu = next(op for op in recording.trace.first.ops() if op.name == "relu0")
        *_, reply = handler.answer("why_op", {"op": relu.id, "rule": None})
    assert not reply.error
    assert b"ConvActivationFusion" in reply.encode()
