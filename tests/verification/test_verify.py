import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.base.bisection import minimise
from support import floats, model

PLANTED = {
    "shared-conv-bn": ("", "values", "careless-conv-bn", ["conv5", "bn5"]),
    "fold-across-relu": ("", "values", "scale-before-relu", ["relu9", "scale9"]),
    "swapped-sub": ("", "values", "add-negated", ["neg14", "add14"]),
    "wrong-kernel": ("--backend shaky", "values", "shaky", ["leaky20"]),
    "cyclic-islands": ("--backend npu", "error", "fuse-islands", ["add0", "add1"]),
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_bug_is_traced_to_its_step_and_the_workaround_works(name, verify, cli):
    more, symptom, culprit, ops = PLANTED[name]
    words = ["sample:deep", "--plugin", f"sample:{name}", *more.split()]
    report = verify(*words)
    assert (report["symptom"], report["culprits"], report["ops"]) == (symptom, [culprit], ops)
    assert verify(*words, *report["workaround"])["ok"]
    if symptom == "values":
        for step in (0, report["step"] - 1, report["step"]):
            assert cli("run", *words, "--at", step, "-o", f"{step}.npz").code == 0
        first, before, after = (np.load(f"{n}.npz")["add24"] for n in (0, step - 1, step))
        assert np.allclose(before, first, atol=1e-2) and not np.allclose(after, first, atol=1e-2)


def test_a_fault_of_a_plugin_reduces_to_a_test_that_brings_the_plugin(verify, tmp_path):
    from graphscope_samples import PLUGINS

    verify("sample:deep", "--plugin", PLUGINS["swapped-sub"], "--reduce", "out")
    assert gs.load("out/model.onnx").kinds() == ["Neg", "Add"]
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", "out"], capture_output=True)
    assert done.returncode == 1 and b"Not equal to tolerance" in done.stdout


def plugin(tmp_path, body):
    (tmp_path / "p.py").write_text(f"import graphscope as gs\nfrom graphscope import P\n{body}")
    return ["--plugin", "p.py"]


def saved(text, **weights):
    onnx.save(model(text, **weights), "m.onnx")
    return "m.onnx"


RULE = """
@gs.rule("bad", P.op("{}", "x"))
def bad(m, b):
    return {}
plugin = gs.Plugin(api=1, rules=[bad])
"""


@pytest.mark.parametrize(
    ("result", "symptom"),
    [
        ('b.op("Transpose", m["x"])', "shape"),
        ('b.op("Cast", m["x"], to=11)', "dtype"),
        ("1 / 0", "error"),
    ],
)
def test_a_rule_that_fails_is_a_finding(result, symptom, verify, tmp_path):
    source = saved("g (float[2,3] x) => (y) { [it] y = Abs(x) }")
    report = verify(source, *plugin(tmp_path, RULE.format("Abs", result)))
    assert (report["symptom"], report["culprits"], report["ops"]) == (symptom, ["bad"], ["it"])
    assert report["workaround"] == ["--disable", "bad"]


def test_a_fault_that_a_later_pass_hides_for_a_while_is_still_the_first(verify, tmp_path):
    body = """
def negate(name, stage):
    @gs.graph_pass(name, stage=stage)
    def it(ed):
        op = ed.graph.ops()[-1]
        with ed.step("negate", op):
            ed.replace(op.outputs[0], ed.builder(op).op("Neg", op.outputs[0]))
    return it
plugin = gs.Plugin(api=1, passes=[negate(n, "prepare") for n in ("one", "two", "three")])
"""
    report = verify(saved("g (float[4] x) => (y) { y = Exp(x) }"), *plugin(tmp_path, body))
    assert report["culprits"] == ["one"]


def test_seeded_inputs_reach_an_exact_zero(verify, tmp_path):
    source = saved("g (float[40] x) => (y) { y = Sign(x) }")
    words = plugin(tmp_path, RULE.format("Sign", 'b.op("Div", m["x"], b.op("Abs", m["x"]))'))
    assert verify(source, *words)["max_abs_error"] > 1e308  # infinite, for the NaN


def test_tolerances_that_are_given_are_numpys(verify, tmp_path):
    source = saved("g (float[9] x) => (y) { y = Softsign(x) }")
    np.savez("in.npz", x=floats(9, low=-0.1, high=0.1))
    words = [source, "--inputs", "in.npz", *plugin(tmp_path, RULE.format("Softsign", 'm["x"]'))]
    assert not verify(*words)["ok"] and not verify(*words, "--atol", "0.001")["ok"]
    assert verify(*words, "--atol", "0.01")["ok"] and verify(*words, "--rtol", "0.2")["ok"]


def test_random_outputs_and_cancellation_are_no_alarm(verify):
    source = saved(
        """g (float[8,64] x) => (drawn, nothing) {
            drawn = RandomNormalLike <seed = 1.0> (x)
            a = MatMul(x, w)
            b = Mul(a, three)
            big = MatMul(x, w3)
            nothing = Sub(b, big)
        }""",
        w=floats(64, 64),
        w3=floats(64, 64) * 3,
        three=np.float32(3),
    )
    assert (
        verify(source, "--backend", "numpy")["ok"] and verify(source, "--with", "onnxruntime")["ok"]
    )


@pytest.mark.parametrize("backend", ["vpu", "acl-cl"])
def test_a_detector_is_right_on_a_device_and_at_another_batch(backend, verify):
    np.savez("in.npz", data=floats(3, 3, 16, 16))
    assert verify(
        "sample:tiny-ssd", "--backend", backend, "--inputs", "in.npz", "--mean", "data=0.1"
    )["ok"]


def test_minimise_finds_a_few_items_among_many_in_few_tries():
    tries = []
    found = minimise(range(1000), lambda some: tries.append(1) or {3, 500, 998} <= set(some))
    assert found == [3, 500, 998] and len(tries) < 100


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--with onnxrunime", "did you mean 'onnxruntime'?"),
        ("--with onnxruntime --backend npu", "and not --backend"),
        ("--against m.onnx --disable simplify", "--against compiles nothing"),
        ("--against absent.onnx", "absent.onnx: there is no such file"),
        ("--against g.dot", "g.dot: this graph comes from DOT"),
        ("--anonymise", "--reduce DIR"),
        ("--reduce .", "model.onnx: this is one of the inputs"),
    ],
)
def test_bad_usage(words, cause, cli):
    onnx.save(model("g (float[2] x) => (y) { y = Abs(x) }"), "model.onnx")
    Path("g.dot").write_text("digraph { x -> y }")
    result = cli("verify", "model.onnx", *words.split())
    assert result.code == 2 and cause in result.err


def pair(a, b, **weights):
    onnx.save(model(b, **weights), "b.onnx")
    return saved(a, **weights), "--against", "b.onnx"


@pytest.mark.parametrize(
    ("inputs", "right", "wrong"),
    [
        ("int64[9] a, int64[9] b", "y = Sub(a, b)", "y = Sub(b, a)"),
        ("float[1,8] x, float[1,8] mask", "y = Mul(x, mask)", "y = Identity(x)"),
        ("float[3] x, bool flag", "n = Neg(x) y = Where(flag, x, n)", "y = Identity(x)"),
        ("float[n,1] x", "y = Softmax <axis = 1> (x)", "y = Softmax <axis = 0> (x)"),
        ("float[9] x", "y = RandomUniformLike(x)", "y = Sqrt(x)"),
    ],
)
def test_seeded_inputs_vary_what_a_fault_may_hide_behind(inputs, right, wrong, verify):
    report = verify(*pair(*(f"g ({inputs}) => (y) {{ {body} }}" for body in (right, wrong))))
    assert not report["ok"] and not report["probably_intended"]


def test_a_gross_fault_is_not_put_down_to_rounding_or_to_a_float16_elsewhere(verify):
    near = np.float32([1] * 16 + [2] * 984)
    np.savez("in.npz", x=np.ones(1000, "f"))
    texts = (f"g (float[1000] x) => (y) {{ y = {kind}(x, k) }}" for kind in ("Greater", "Less"))
    assert not verify(*pair(*texts, k=near), "--inputs", "in.npz")["probably_intended"]
    text = """g (float[9] x) => (y, z) <float k = {%s}> {
        y = Mul(x, k)
        h = Cast <to = 10> (x)
        z = Abs(h)
    }"""
    assert verify(*pair(text % 1, text % 1.005))["output"] == "y"


def test_weights_rounded_to_float16_and_widened_again_are_a_sound_conversion(verify):
    text = "g (float[1,64] x) => (y) { y = MatMul(x, w) }"
    w = np.random.RandomState(0).randn(64, 64).astype(np.float32)
    for other, is_sound in ((w, True), (w.T, False)):
        onnx.save(model(text, w=other.astype(np.float16).astype(np.float32)), "b.onnx")
        report = verify(saved(text, w=w), "--against", "b.onnx")
        assert report["ok"] == is_sound and report["cause"] is None


def test_amplified_rounding_in_one_output_does_not_take_the_blame_for_another(verify, tmp_path):
    body = """
@gs.graph_pass("rounds", stage="prepare")
def rounds(ed):
    op = ed.graph.op("floor")
    with ed.step("nudge", op):
        b = ed.builder(op)
        nudged = b.op("Mul", op.inputs[0], b.const(np.float32(1 - 1e-7)))
        ed.replace(op.outputs[0], b.op("Floor", nudged))
        ed.remove(op)
"""
    body = "import numpy as np" + body + RULE.format("Abs", 'b.op("Neg", m["x"])')
    words = plugin(tmp_path, body.replace("rules=", "passes=[rounds], rules="))
    source = saved("g (float[99] x) => (y, z) { [floor] y = Floor(x) z = Abs(x) }")
    np.savez("in.npz", x=np.arange(99, dtype="f"))
    report = verify(source, "--inputs", "in.npz", "--shape", "x=99", "--scale", "x=1", *words)
    assert (report["culprits"], report["probably_intended"]) == (["bad"], False)


def test_anonymise_reaches_into_functions_and_lists_of_numbers(verify, tmp_path):
    source = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17, "secret" : 1]>
        g (float[4,3] x) => (float[3] y) { y = secret.Hidden(x) }
        <domain: "secret", opset_import: ["" : 17]> Hidden (a) => (b) {
            w = Constant <value_floats = [1.25, 2.5, 3.75, 9.125]> ()
            t = Transpose(a)
            b = MatMul(t, w)
        }""")
    onnx.save(source, "m.onnx")
    report = verify("m.onnx", "--with", "onnxruntime", "--reduce", "out", "--anonymise")
    assert report["culprits"] == ["MatmulTransposeFusion"]
    written = b"".join(path.read_bytes() for path in (tmp_path / "out").iterdir())
    assert not [s for s in (b"secret", b"Hidden", np.float32(3.75).tobytes()) if s in written]


def test_the_command_to_look_opens_the_culprit_at_the_sizes_of_the_inputs(cli, verify, tmp_path):
    source = saved("g (float[n,3] x) => (y) { y = Abs(x) }")
    np.savez("in.npz", x=floats(2, 5))
    words = [source, "--inputs=in.npz", *plugin(tmp_path, RULE.format("Abs", 'm["x"]'))]
    step = verify(*words)["step"]
    wanted = f"graphscope tui m.onnx --plugin p.py --shape x=n,5 --at {step}"
    assert wanted in cli("verify", *words, "--rtol", "0.01").out


@pytest.mark.parametrize("shape", [(), ("--shape", "n=1"), ("--shape", "x=1x4")])
@pytest.mark.parametrize(("kind", "is_right"), [("Neg", True), ("Abs", False)])
def test_a_second_model_with_fixed_sizes_is_compared_at_those(shape, kind, is_right, verify):
    models = pair(
        "g (float[n,4] x) => (float[n,4] y) { y = Neg(x) }",
        f"g (float[1,4] x) => (float[1,4] y) {{ y = {kind}(x) }}",
    )
    report = verify(*models, *shape)
    assert (report["ok"], report.get("symptom")) == (is_right, None if is_right else "values")
    assert any("takes only x 1×4" in note for note in report["notes"]) == (is_right and not shape)


def test_an_unrelated_model_is_no_finding(cli):
    models = pair("g (float[2,4] x) => (y) { y = Neg(x) }", "g (float[4] a) => (y) { y = Neg(a) }")
    result = cli("verify", *models)
    assert result.code == 2 and "not two versions of one model" in result.err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--against b.onnx --tolerance 5", "write 5% or 500%"),
        ("--against b.onnx --fix nowhere/c.onnx", "there is no folder nowhere"),
        ("--against in.npz --inputs in.npz", "only inputs"),
    ],
)
def test_a_slip_is_refused_before_any_work(words, cause, cli):
    source, *_ = pair(*["g (float[4] x) => (y) { y = Neg(x) }"] * 2)
    np.savez("in.npz", x=floats(4))
    result = cli("verify", source, *words.split())
    assert result.code == 2 and cause in result.err
