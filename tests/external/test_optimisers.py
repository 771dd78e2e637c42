"""Other compilers' settings, workarounds and hangs; onnxslim, and ort-transformers."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

import graphscope as gs
from support import DATA, command, model

pytestmark = pytest.mark.slow

PADDED = DATA / "reports/padded-left/model.onnx"
# What a user's script has around a workaround's line, which goes between the two parts.
SCRIPTS = {
    "onnxruntime": ("", ""),
    "onnxoptimizer": ("import onnxoptimizer", "session = unoptimised(model)"),
    "onnxslim": ("import onnxslim", "session = unoptimised(model)"),
    "onnxscript": (
        "import onnx_ir, onnxscript.optimizer",
        "session = unoptimised(onnxscript.optimizer.optimize(model))",
    ),
}
PRELUDE = """
import sys, numpy as np, onnx, onnxruntime as ort
path = sys.argv[1] + "/model.onnx"
model = onnx.load(path)
def unoptimised(model):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model.SerializeToString(), options)
"""
CHECK = """
expected = np.load(sys.argv[1] + "/expected.npz")
feeds = dict(np.load(sys.argv[1] + "/inputs.npz"))
for name, y in zip(expected, session.run(list(expected), feeds)):
    np.testing.assert_allclose(y, expected[name], 1e-4, 1e-12)
"""


@pytest.mark.parametrize(
    ("compiler", "name"),
    [
        ("onnxruntime", "ort-transpose-matmul-vector"),
        ("onnxoptimizer", "onnxoptimizer-pad-zero-maxpool"),
        ("onnxslim", "onnxslim-conv-mul-height-column"),
        ("onnxscript", "onnxscript-add-tiny-epsilon"),
    ],
)
def test_a_workaround_is_python_that_cures_the_tool(compiler, name, verify):
    folder = DATA / "live" / name
    report = verify(folder / "model.onnx", "--inputs", folder / "inputs.npz", "--with", compiler)
    before, after = SCRIPTS[compiler]
    script = "\n".join([PRELUDE, before, report["workaround_python"][-1], after, CHECK])
    done = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_an_option_reaches_the_compiler(verify):
    folder = DATA / "live/ort-transpose-matmul-vector"
    given = [folder / "model.onnx", "--inputs", folder / "inputs.npz", "--with", "onnxruntime"]
    assert not verify(*given)["ok"]
    assert verify(*given, "--option", "graph_optimization_level=basic")["ok"]


@pytest.mark.parametrize(
    ("compiler", "option", "cause"),
    [
        ("onnxruntime", "enable_mem_patern=0", "did you mean 'enable_mem_pattern'?"),
        ("onnxslim", "size_treshold=9", "did you mean 'size_threshold'?"),
        ("openvino", "NO_SUCH=1", "does not take that --option"),
        ("ort-transformers", "model_type=brt", "no model_type 'brt'"),
    ],
)
def test_a_bad_option_is_bad_usage_and_no_finding(compiler, option, cause, cli):
    result = cli("verify", "sample:diamond", "--with", compiler, "--option", option)
    assert result.code == 2 and cause in result.err


def test_a_known_cure_is_tried_before_a_fusion_is_given_up(verify):
    report = verify(PADDED, "--with", "ort-transformers")
    assert "FusionAttention" in report["culprits"] and "left" in report["inputs"]
    assert report["workaround_options"] == {"attention_mask_format": "2"}
    assert verify(PADDED, "--with", "ort-transformers", "--option", "attention_mask_format=2")["ok"]


def test_watching_onnxslim_changes_nothing(cli):
    import onnxslim

    onnx.save(onnxslim.slim(onnx.load(PADDED)), "plain.onnx")
    assert cli("dump", PADDED, "--with", "onnxslim", "--at", "end", "-o", "watched.onnx").code == 0
    assert cli("diff", "plain.onnx", "watched.onnx").code == 0


def test_why_says_where_attention_departs_from_the_pattern(cli):
    fused = cli("why", PADDED, "--with", "ort-transformers", "--json").json()["attention"]
    assert (fused["blocks"], fused["fused"], fused["reasons"]) == (1, 1, [])
    guarded = onnx.load(PADDED)
    position, softmax = next(
        each for each in enumerate(guarded.graph.node) if each[1].op_type == "Softmax"
    )
    guard = onnx.helper.make_node("Abs", ["raw"], [softmax.output[0]])
    softmax.output[0] = "raw"
    guarded.graph.node.insert(position + 1, guard)
    onnx.save(guarded, "m.onnx")
    answer = cli("why", "m.onnx", "--with", "ort-transformers", "--json").json()["attention"]
    (reason,) = answer["reasons"]
    assert answer["fused"] == 0 and reason["ops"] == [softmax.name]
    assert (
        "failed to match qk path" in reason["text"]
        and "the model has MatMul ← Abs" in reason["text"]
    )


@pytest.mark.parametrize(
    ("fault", "symptom"), [("time.sleep(600)", "hang"), ("os.abort()", "crash")]
)
def test_the_pass_that_hangs_or_crashes_is_named(fault, symptom, tmp_path):
    """onnxslim's search for common subexpressions is made to go wrong on any Sin."""
    (tmp_path / "sitecustomize.py").write_text(f"""
import os, sys, time
if any("serve_adapter" in word for word in sys.orig_argv):
    import onnxslim.core.optimization as passes
    def faulty(graph):
        if any(node.op == "Sin" for node in graph.nodes):
            {fault}
    passes.subexpression_elimination = faulty
""")
    onnx.save(
        model("g (float[2] x) => (float[2] y) { a = Abs(x) [sine] y = Sin(a) }"),
        path := tmp_path / "m.onnx",
    )
    np.savez(tmp_path / "in.npz", x=np.float32([1, 2]))
    words, env = [path, "--with", "onnxslim", "--timeout", "1"], {"PYTHONPATH": str(tmp_path)}
    report = json.loads(
        command("verify", *words, "--inputs", tmp_path / "in.npz", "--json", env=env).out
    )
    assert (report["symptom"], report["culprits"], report["ops"]) == (
        symptom,
        ["subexpression_elimination"],
        ["sine"],
    )
    assert "subexpression_elimination failed" in command("log", *words, env=env).err
    assert gs.load(path).kinds() == ["Abs", "Sin"]
