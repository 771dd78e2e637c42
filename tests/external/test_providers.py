"""`--with qnn` and `--with webgpu`: the real partitioners, whose counts the cases record."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec

import numpy as np
import onnx
import pytest

from support import (
    DATA,
    assert_outputs,
    command,
    floats,
    minilm_file,
    model,
    oracle,
    public_folder,
)

FOLDER = DATA / "partitions"
CASES = json.loads((FOLDER / "index.json").read_text())
TWO_CAUSES = FOLDER / "two-causes/model.onnx"
QUICK = ("qdq-layernorm", "two-causes", "needed-cut")
pytestmark = pytest.mark.skipif(
    not find_spec("onnxruntime_qnn") and not os.environ.get("CI"), reason="needs onnxruntime-qnn"
)


def kinds(report):
    return Counter(op["kind"] for op in report["host_ops"])


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in CASES]
)
def test_a_case_has_the_real_counts_before_and_after_its_fix(cli, name):
    case, folder = CASES[name], FOLDER / name
    options = "--with", case["provider"], "--json"
    inputs = "--inputs", folder / "inputs.npz"
    before = cli("why", folder / "model.onnx", *options, *inputs, "--fix", "out.onnx").json()
    after = cli("why", "out.onnx", *options).json()
    assert (before["partitions"], kinds(before)) == (case["partitions"], case["host_ops"])
    assert (after["partitions"], kinds(after)) == (case["partitions_after"], case["host_ops_after"])
    assert bool(before["plan"]) == (name != "needed-cut") and after["plan"] == []
    for entry in before["plan"][-1:]:
        promised = entry["partitions"], entry["island_count"], entry["exact"], entry["tried"]
        assert promised == (after["partitions"], after["island_count"], case["exact"], True)
    source, fixed = onnx.load(folder / "model.onnx"), onnx.load("out.onnx")
    assert fixed.opset_import[0] == source.opset_import[0]
    narrow = [
        sum(len(t.raw_data) for t in each.graph.initializer if t.data_type in (2, 3) and t.dims)
        for each in (source, fixed)
    ]
    assert narrow[0] == narrow[1]  # 8-bit weights stay
    actual = oracle(fixed, dict(np.load(folder / "inputs.npz")))
    for output, expected in np.load(folder / "expected.npz").items():
        np.testing.assert_allclose(actual[output], expected, 0, case["max_abs_error_after"] + 1e-5)


def test_the_answer_gives_our_reason_and_the_validators(cli):
    text = cli("why", FOLDER / "qdq-layernorm/model.onnx", "--with", "qnn").out
    assert "5 partitions on qnn  onnxruntime-qnn" in text
    assert "4 LayerNormalization: its scale is int8 and its input unsigned" in text
    assert "datatypes requested for the HTP Op 'LayerNorm'" in text
    assert text.index("refused ─") < text.index("changes to the model, each tried on qnn")


def test_a_needed_cut_is_called_that(cli):
    text = " ".join(cli("why", FOLDER / "needed-cut/model.onnx", "--with", "qnn").out.split())
    assert "This cut is needed, and nothing should change" in text


def test_refusals_are_steps_and_a_recording_opens_without_the_provider(cli):
    options = "--with", "qnn", "--rewrite", "float-exponent"
    assert cli("record", TWO_CAUSES, *options, "-o", "t.gstrace").code == 0
    passes = cli("log", "t.gstrace", "--json").json()["passes"]
    steps = [step for each in passes for step in each["steps"]]
    assert [step["name"] for step in steps[:5]] == ["float-exponent"] * 5
    (refusal,) = (step for step in steps if step["outcome"] == "refused")
    assert len(refusal["ops"]) == 5 and "only support alpha=1.0" in refusal["reason"]["text"]
    islands = cli("dump", "t.gstrace", "--json").json()["islands"]
    assert [each["backend"] for each in islands] == ["qnn", "onnxruntime"] * 5 + ["qnn"]
    assert cli("why", "t.gstrace", "--json").json()["partitions"] == 6
    assert "alpha is 0.5" in cli("why", "t.gstrace", "/block.0/Gemm").out
    assert "Pow" in cli("diff", "t.gstrace", "--at", "1").out
    assert cli("run", "t.gstrace", "--weights", TWO_CAUSES).code == 0


def test_a_pad_whose_sizes_the_exporter_computes_is_cured(cli):
    text = """g (float[1,2,6,6] x) => (y) <int64[4] a = {0,0,1,1}> {
        pads = Concat<axis=0>(a, a)
        r = Relu(x)  p = Pad<mode="wrap">(r, pads)  y = Conv(p, w)
    }"""
    onnx.save(proto := model(text, opset=19, w=floats(2, 2, 3, 3)), "m.onnx")
    report = cli("why", "m.onnx", "--with", "qnn", "--fix", "out.onnx", "--json").json()
    assert (report["partitions"], report["plan"][-1]["partitions"]) == (2, 1)
    feeds = {"x": floats(1, 2, 6, 6)}
    assert_outputs(oracle(onnx.load("out.onnx"), feeds), oracle(proto, feeds), 0, 0)


def test_verify_runs_the_device_and_says_how_much_of_the_model_it_ran(cli):
    result = cli("verify", TWO_CAUSES, "--with", "qnn")
    assert result.code == 0 and "qnn ran 25 of 35 ops" in result.out


@pytest.mark.slow
def test_a_report_on_the_device_has_a_test_that_runs_it(cli):
    strict = "--rtol", "1e-6", "--reduce", "r"  # which float16 cannot meet
    assert "a kernel of qnn" in cli("verify", TWO_CAUSES, "--with", "qnn", *strict).out
    test = subprocess.run([sys.executable, "-m", "pytest", "r"], capture_output=True, text=True)
    assert "1 failed" in test.stdout and "AssertionError" in test.stdout


def test_a_provider_that_hangs_is_reported(cli):
    result = cli("why", TWO_CAUSES, "--with", "qnn", "--timeout", "0.001", "--fix", "out.onnx")
    assert result.code == 3 and "qnn failed: it gave no answer in 0.001 s" in result.err
    assert not os.path.exists("out.onnx")


@pytest.mark.parametrize(
    ("stand_in", "code", "message"),
    [
        ("raise ModuleNotFoundError", 2, 'pip install "onnxruntime-qnn>=2.7"'),
        ("get_library_path = lambda: __file__", 2, "does not load in onnxruntime"),
        (
            "import os\nget_library_path = lambda: {library!r}\nget_qnn_htp_path = os.abort",
            3,
            "qnn failed: its process died with SIGABRT",
        ),
    ],
)
def test_a_missing_mismatched_or_aborting_provider_is_reported(tmp_path, stand_in, code, message):
    import onnxruntime_qnn

    text = stand_in.format(library=onnxruntime_qnn.get_library_path())
    (tmp_path / "onnxruntime_qnn.py").write_text(text)
    result = command("why", TWO_CAUSES, "--with", "qnn", env={"PYTHONPATH": str(tmp_path)})
    assert result.code == code and message in result.err and result.err.count("\n") == 1


@pytest.mark.parametrize(("name", "advice"), [("coreml", "on macOS"), ("cuda", "onnxruntime-gpu")])
def test_a_provider_of_another_build_says_where_to_get_it(cli, name, advice):
    result = cli("why", TWO_CAUSES, "--with", name)
    assert result.code == 2 and advice in result.err and "--provider-log" in result.err


@pytest.mark.slow
def test_an_option_reaches_the_provider(cli):
    words = "why", FOLDER / "int64/model.onnx", "--with", "webgpu", "--json"
    assert len(cli(*words, "--option", "enableInt64=1").json()["host_ops"]) < 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "before", "options"),
    [
        ("onnx/ultraface-slim-320", 26, "--freeze"),
        ("onnx/dtln-1", 3, "--rewrite drop-defaults"),
        ("onnx/silero-vad-16k", 2, "--shape batch=1 --shape sequence=512"),
        ("exports/bert", 1, "--shape batch=1 --shape seq=16 --rewrite gather-nd-as-gather"),
    ],
)
def test_a_public_model_goes_to_one_partition(cli, path, before, options):
    report = cli("why", public_folder() / path / "model.onnx", "--with", "qnn", "--json").json()
    assert report["partitions"] == before
    assert (report["plan"][-1]["options"], report["plan"][-1]["partitions"]) == (options.split(), 1)


@pytest.mark.slow
@pytest.mark.parametrize(("file", "before"), [("model.onnx", 1), ("model_quantized.onnx", 25)])
def test_minilm_goes_wholly_onto_the_device(cli, file, before):
    shutil.copyfile(minilm_file(file), "m.onnx")
    report = cli("why", "m.onnx", "--with", "qnn", "--fix", "out.onnx", "--json").json()
    assert report["partitions"] == before and len(report["host_ops"]) > 300
    after = cli("why", "out.onnx", "--with", "qnn", "--json").json()
    assert (after["partitions"], after["host_ops"]) == (1, [])
    assert os.path.getsize("out.onnx") < 1.01 * os.path.getsize("m.onnx")


TAKE_A_LOG = """
import sys, onnxruntime as ort, onnxruntime_qnn as qnn
ort.set_default_logger_severity(0)
(options := ort.SessionOptions()).log_severity_level = 0
ort.register_execution_provider_library(qnn.get_ep_name(), qnn.get_library_path())
devices = [each for each in ort.get_ep_devices() if each.ep_name == qnn.get_ep_name()]
settings = {"backend_path": qnn.get_qnn_htp_path(), "soc_model": "57", "htp_arch": "75"}
options.add_provider_for_devices(devices, settings)
ort.InferenceSession(sys.argv[1], options)
"""


@pytest.mark.parametrize("source", ["--with=qnn", "--provider-log=log.txt"])
def test_an_op_that_onnx_runtime_inlines_after_its_refusal_is_a_cut_with_a_cure(cli, source):
    text = """g (float[1,8] x) => (float[1,8] y) {
        [one] a = MatMul(x, w)  [mish] b = Mish(a)  [two] y = MatMul(b, w) }"""
    onnx.save(model(text, opset=18, w=floats(8, 8)), "m.onnx")
    with open("log.txt", "w") as log:
        subprocess.run(
            [sys.executable, "-c", TAKE_A_LOG, "m.onnx"], stdout=log, stderr=log, check=True
        )
    report = cli("why", "m.onnx", source, "--json").json()
    assert (report["partitions"], kinds(report)) == (3, {"Mish": 1})
    assert [(each["options"], each["partitions"]) for each in report["plan"]] == [
        (["--rewrite", "expand-mish"], 1)
    ]


@pytest.mark.parametrize(
    ("option", "cause"),
    [("soc_modle=57", "no option 'soc_modle'"), ("soc_model=abc", "'abc'"), ("htp_arch=1", ": 1")],
)
def test_a_misspelt_chip_is_refused(cli, option, cause):
    result = cli("why", TWO_CAUSES, "--with", "qnn", "--option", option)
    assert (result.code, result.out) == (2, "") and cause in result.err


def test_verify_gives_no_verdict_on_a_provider_that_ran_nothing(cli):
    onnx.save(model("g (float[n,8] x) => (float[n,8] y) { y = Relu(x) }"), "m.onnx")
    result = cli("verify", "m.onnx", "--with", "qnn")
    assert (result.code, result.out) == (2, "") and "nothing was checked" in result.err
