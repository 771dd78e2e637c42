"""Faults of released optimisers. constraints.txt pins them, since the faults will get fixed."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from importlib.metadata import version

import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.external.compiler_process import CompilerProcess
from graphscope.verification.suspects.external_compiler import ExternalCompilerSuspect
from support import DATA, PUBLIC_ONNX, command, public_folder

pytestmark = pytest.mark.slow

LIVE = {p.parent.name: json.loads(p.read_text()) for p in sorted(DATA.glob("live/*/case.json"))}
TRAPS = json.loads((DATA / "traps/index.json").read_text())["cases"]
# Twins that fail to run, and for which no one changed region takes the blame.
NO_REGION = {
    "layernorm-rank1",
    "matmul-add-rank3",
    "identity-times-reciprocal",
    "if-captures-identity",
    "resize-shape-read-elsewhere",
}
PACKAGES = {"cv2.dnn": "opencv-python-headless"}
SYMPTOMS = {"invalid": "error", "missing-output": "error"}


def live(name):
    case, folder = LIVE[name], DATA / "live" / name
    assert version(PACKAGES.get(case["tool"], case["tool"])) == case["version"]
    tool = ["--with", case["tool"].replace("cv2.dnn", "opencv")]
    return [folder / "model.onnx", "--inputs", folder / "inputs.npz", *tool]


def repro_fails(folder):
    """In a process where graphscope cannot be imported."""
    code = "import sys, runpy; sys.modules['graphscope'] = None\n"
    code += "[f() for n, f in runpy.run_path(sys.argv[1]).items() if n.startswith('test_')]"
    done = subprocess.run(
        [sys.executable, "-c", code, folder / "test_repro.py"], capture_output=True
    )
    return done.stderr.decode() if done.returncode else ""


@pytest.mark.parametrize("name", LIVE)
def test_the_recorded_culprit_is_found(name, verify):
    case, report = LIVE[name], verify(*live(name))
    assert report["symptom"] == SYMPTOMS.get(case["symptom"], case["symptom"])
    assert sorted(report["culprits"]) == sorted(case["culprit"].partition(" (")[0].split("+"))
    assert report["probably_intended"] == ("probably_intended" in case)
    assert report["ops"] and set(report["ops"]) <= set(case.get("guilty_nodes", report["ops"]))
    assert report["step"] is not None
    if isinstance(case["max_abs_error"], float):
        assert report["max_abs_error"] == pytest.approx(case["max_abs_error"], rel=1e-3)
    if together := case.get("must_disable_together"):
        assert report["workaround"] == together
    elif cures := case.get("disabling_any_one_cures"):
        assert len(report["workaround"]) == 1 and report["workaround"][0] in cures


@pytest.mark.parametrize("name", [name for name in LIVE if name.startswith("onnxslim")])
def test_the_faults_of_onnxslim_show_through_against(name, verify):
    import onnxslim

    onnx.save(onnxslim.slim(onnx.load(DATA / "live" / name / "model.onnx")), "slim.onnx")
    report = verify(*live(name)[:3], "--against", "slim.onnx")
    assert report["symptom"] == SYMPTOMS.get(LIVE[name]["symptom"], LIVE[name]["symptom"])


@pytest.mark.parametrize("case", TRAPS, ids=lambda case: case["name"])
def test_against_catches_each_careless_twin_and_our_compiler_is_right(case, verify):
    folder = DATA / "traps" / case["name"]
    given = [folder / "model.onnx", "--inputs", folder / "inputs.npz"]
    report = verify(*given, "--against", folder / "careless.onnx")
    assert report["symptom"] == SYMPTOMS.get(case["careless"], case["careless"])
    assert bool(report["ops"]) == (case["name"] not in NO_REGION)
    assert verify(*given, "--against", folder / "model.onnx")["ok"] and verify(*given)["ok"]


def test_against_names_the_one_wrong_region_among_many(verify, tmp_path):
    gs.save(gs.load("sample:deep"), "before.onnx")
    gs.save(gs.compile(gs.load("sample:deep"), plugins=["sample:swapped-sub"]).graph, "after.onnx")
    report = verify("before.onnx", "--against", "after.onnx", "--reduce", "small")
    assert report["ops"] == ["neg14", "add14"]
    assert len(onnx.load("small/model.onnx").graph.node) <= 5
    assert "Not equal to tolerance" in repro_fails(tmp_path / "small")


@pytest.mark.parametrize(
    ("name", "failure"),
    [
        ("ort-identity-times-reciprocal-buried", "is not a graph input"),
        ("ort-transpose-matmul-vector-buried", "Not equal to tolerance"),
        ("onnxscript-add-tiny-epsilon", "Not equal to tolerance"),
        ("onnxoptimizer-constant-ifs-same-local-names", "Not equal to tolerance"),
        ("opencv-convtranspose-bn-grouped", "Not equal to tolerance"),
        ("openvino-rmsnorm-scale-widens", "mismatch"),
    ],
)
def test_a_reduced_anonymous_case_fails_in_the_guilty_tool_alone(name, failure, verify, tmp_path):
    report, folder = verify(*live(name), "--reduce", "out", "--anonymise"), tmp_path / "out"
    small, whole = onnx.load(folder / "model.onnx"), onnx.load(DATA / "live" / name / "model.onnx")
    assert len(small.graph.node) <= 12
    assert failure in repro_fails(folder)
    written = b"".join(path.read_bytes() for path in folder.iterdir())
    assert not [node.name for node in whole.graph.node if node.name.encode() in written]
    assert report["culprits"][0] in (folder / "report.md").read_text()
    again = verify("out/model.onnx", "--inputs", "out/inputs.npz", *live(name)[3:])
    assert (again["culprits"], again["symptom"]) == (report["culprits"], report["symptom"])


def test_anonymise_replaces_weights_and_inputs(verify):
    verify(*live("opencv-convtranspose-bn-grouped"), "--reduce", "out", "--anonymise")
    verify(*live("opencv-convtranspose-bn-grouped"), "--reduce", "plain")

    def data(folder):
        weights = map(
            onnx.numpy_helper.to_array, onnx.load(f"{folder}/model.onnx").graph.initializer
        )
        return [*weights, *np.load(f"{folder}/inputs.npz").values()]

    pairs = list(zip(data("out"), data("plain"), strict=True))
    assert len(pairs) > 4 and not any(np.isin(new, old).any() for new, old in pairs)


def test_the_repro_passes_once_the_fault_is_gone(verify, tmp_path):
    verify(*live("ort-transpose-matmul-vector"), "--reduce", "out")
    test = tmp_path / "out/test_repro.py"
    cure = 'disabled_optimizers=["MatmulTransposeFusion"], providers='
    test.write_text(test.read_text().replace("providers=", cure))
    assert repro_fails(tmp_path / "out") == ""


def test_an_interrupted_reduction_keeps_its_best_case(cli, monkeypatch):
    reproduces, successes = ExternalCompilerSuspect.reproduces, []

    def interrupting(*arguments):
        if len(successes) == 2:
            raise KeyboardInterrupt
        successes.extend(filter(None, [found := reproduces(*arguments)]))
        return found

    monkeypatch.setattr(ExternalCompilerSuspect, "reproduces", interrupting)
    result = cli("verify", *live("ort-transpose-matmul-vector-buried"), "--reduce", "out")
    assert result.code == 130 and 2 < len(onnx.load("out/model.onnx").graph.node) < 200


def test_a_dead_process_is_a_finding_and_leaves_nothing_behind(cli, monkeypatch, tmp_path):
    """The fusion of Conv and Relu is made to kill its process."""
    ask, children = CompilerProcess.call, set()

    def deadly(tool, method, *arguments):
        if method == "load" and "ConvActivationFusion" not in arguments[1]:
            if {"Conv", "Relu"} <= set(gs.load(arguments[0]).kinds()):
                ask(tool, "switches", None)
                children.add(tool._child.process.pid)
                os.kill(tool._child.process.pid, signal.SIGSEGV)
        return ask(tool, method, *arguments)

    monkeypatch.setattr(CompilerProcess, "call", deadly)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(
        ExternalCompilerSuspect, "_switches", {"Other": [], "ConvActivationFusion": []}
    )
    report = (
        cli("verify", "sample:diamond", "--with", "onnxruntime", "--json")._replace(code=0).json()
    )
    assert (report["symptom"], report["culprits"]) == ("crash", ["ConvActivationFusion"])
    assert "SIGSEGV" in report["text"] and report["ops"] == ["conv", "relu"]
    assert not list(tmp_path.iterdir()) and not any(os.path.exists(f"/proc/{n}") for n in children)


@pytest.mark.parametrize(
    ("module", "source", "cause"),
    [
        ("onnxoptimizer", "import absent_module", 'run pip install "onnxoptimizer>=0.4.2"'),
        ("cv2", "import absent_module", 'run pip install "opencv-python-headless>='),
        (
            "onnxoptimizer",
            "import os; os.abort()",
            "does not start (its process died with SIGABRT)",
        ),
        ("onnxscript/optimizer", "import onnxscript.rewriter", "cannot be stepped, as its default"),
    ],
)
def test_a_compiler_that_is_missing_or_cannot_be_stepped(module, source, cause, tmp_path):
    path = tmp_path / f"{module}.py"
    path.parent.mkdir(exist_ok=True)
    path.write_text(source)
    for name in ("__init__", "rewriter") if "/" in module else ():
        (path.parent / f"{name}.py").touch()
    words = [
        "verify",
        "sample:diamond",
        "--with",
        module.partition("/")[0].replace("cv2", "opencv"),
    ]
    result = command(*words, env={"PYTHONPATH": str(tmp_path)})
    assert result.code == 2 and cause in result.err


@pytest.mark.parametrize("folder", PUBLIC_ONNX)
def test_no_false_alarm_on_real_models(folder, verify):
    folder = public_folder() / "onnx" / folder
    given = [folder / "model.onnx", "--inputs", folder / "inputs.npz"]
    # Without this option, int8 products saturate on x86 with no VNNI, which is a true finding.
    precise = ["--option", "session.x64quantprecision=1"] * (folder.name == "yunet-s-qdq")
    report = verify(*given, "--with", "onnxruntime", *precise)
    assert report["ok"] and verify(*given)["ok"]


def test_a_slow_search_for_the_ops_does_not_hold_up_the_verdict(verify, monkeypatch):
    monkeypatch.setattr("graphscope.verification.suspects.external_compiler.LOCATING_SECONDS", 0)
    report = verify(*live("ort-identity-times-reciprocal-buried"), "--reduce", "report")
    assert sorted(report["culprits"]) == ["DivMulFusion", "EliminateIdentity"]
    assert "ran out of time" in report["notes"][-1]
    assert len(onnx.load("report/model.onnx").graph.node) == 3
