"""Whom `verify` believes, what it forgives, and which inputs it tries."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.backends.onnxruntime import known_faults
from graphscope.request.inputs.seeded import seeded_feeds
from support import DATA, assert_outputs, floats, minilm_file, model, oracle

REPORTS = {
    p.parent.name: json.loads(p.read_text()) for p in sorted(DATA.glob("reports/*/case.json"))
}


def saved(name, text, **more):
    onnx.save(model(text, **more), name)
    return name


@pytest.mark.slow
@pytest.mark.parametrize("name", REPORTS)
def test_faults_from_public_reports(name, cli, tmp_path):
    if name == "int8-saturation" and not known_faults.saturates_int8():
        pytest.skip("this CPU's int8 products do not saturate")
    case = REPORTS[name]
    shutil.copytree(DATA / "reports" / name, tmp_path, dirs_exist_ok=True)
    result = cli(*case["command"])
    assert result.code == case["exit"], result.err
    assert not [word for word in case.get("stdout_has", ()) if word not in result.out]
    if "outputs" in case:
        assert_outputs(dict(np.load("out.npz")), dict(np.load(case["outputs"])))


# ONNX Runtime rounds this power through float64. Python's integers give the right one.
POWER = "g (int64[2] x) => (int64[2] y) <int64 n = {5}> { a = Abs(x) [power] y = Pow(a, n) }"


@pytest.mark.parametrize("compiler", [[], ["--with", "onnxruntime"]])
def test_a_kernel_of_onnx_runtime_that_numpy_disputes_is_named(compiler, verify):
    np.savez("in.npz", x=np.array([1801, 7]))
    assert oracle(model(POWER), dict(np.load("in.npz")))["y"][0] != 1801**5
    report = verify(saved("m.onnx", POWER), "--inputs", "in.npz", *compiler)
    assert (report["culprits"], report["ops"]) == (["onnxruntime"], ["power"])
    assert f"not {1801**5}" in report["text"] and "differs from that of numpy" in report["notes"][0]
    assert report["workaround"] == ([] if compiler else ["--place", "power=numpy"])


def test_an_optimiser_is_not_blamed_for_a_kernel_of_onnx_runtime(verify):
    np.savez("in.npz", x=np.array([1801, 7]))
    assert verify(saved("m.onnx", POWER), "--inputs", "in.npz", "--with", "onnxoptimizer")["ok"]
    products = (
        "g (int64[2] x) => (int64[2] y) { a = Abs(x) b = Mul(a, a) c = Mul(b, b) y = Mul(c, a) }"
    )
    report = verify(saved("a.onnx", products), "--against", "m.onnx", "--inputs", "in.npz")
    assert (report["culprits"], report["ops"]) == (["onnxruntime"], ["power"])


@pytest.mark.parametrize(
    ("attributes", "operands", "expected"),
    [
        ("", "x, , scales", [0, 0.8636, 1.7727, 2.6818]),  # at (i + 0.5) / 1.1 - 0.5
        (
            ', coordinate_transformation_mode = "tf_crop_and_resize"',
            "x, roi, , sizes",
            [0, 0.5, 1, 1.5],
        ),
    ],
)
def test_run_keeps_a_resize_that_onnx_runtime_would_skip_off_it(attributes, operands, expected):
    text = f"""g (float[1,4] x) => (y)
        <float[2] scales = {{1, 1.1}}, float[4] roi = {{0, 0, 1, 0.5}}, int64[2] sizes = {{1, 4}}>
        {{ y = Resize <mode = "linear"{attributes}> ({operands}) }}"""
    y = gs.compile(gs.load(model(text))).run({"x": np.float32([[0, 1, 2, 3]])})["y"]
    np.testing.assert_allclose(y[0], expected, atol=1e-4)


@pytest.mark.parametrize("zero", ["", ", za, zw"])
def test_int8_products_are_exact_on_a_cpu_that_saturates(zero, monkeypatch):
    monkeypatch.setattr(known_faults, "saturates_int8", lambda: True)
    w = np.random.RandomState(0).randint(-128, 128, (64, 8)).astype(np.int8)
    x = np.random.RandomState(1).randint(200, 256, (4, 64)).astype(np.uint8)
    points = {"za": np.uint8(3), "zw": np.int8(-5)} if zero else {}
    graph = gs.load(
        model(f"g (uint8[4,64] x) => (y) {{ y = MatMulInteger(x, w{zero}) }}", w=w, **points)
    )
    known_faults.avoid_saturation(changed := graph.copy())
    assert changed.constant(changed.ops()[0].inputs[1]).dtype == "uint8"
    exact = (x.astype(int) - 3 * bool(zero)) @ (w.astype(int) + 5 * bool(zero))
    np.testing.assert_array_equal(gs.compile(graph).run({"x": x})["y"], exact)


TOP = "g (float[3,12] x) => (y) <int64[1] k = {5}> { %s y, i = TopK <sorted = %d> (a, k) }"


def test_an_open_order_is_no_finding_but_other_elements_are(verify):
    unsorted = saved("a.onnx", TOP % ("a = Identity(x)", 0))
    report = verify(unsorted, "--against", saved("b.onnx", TOP % ("a = Identity(x)", 1)))
    assert report["ok"] and "unsorted TopK" in report["notes"][0]
    assert not verify(unsorted, "--against", saved("c.onnx", TOP % ("a = Abs(x)", 1)))["ok"]


def test_only_the_elements_of_a_cast_that_overflow_are_left_open(verify):
    np.savez("in.npz", x=np.float32([-3, 5, 300]))
    text = (
        "g (float[3] x) => (y) <float low = {%s}, float top = {255}> { %s y = Cast <to = 2> (a) }"
    )
    plain = saved("a.onnx", text % (0, "a = Identity(x)"))
    for low, is_right in ((0, True), (6, False)):
        other = saved("b.onnx", text % (low, "a = Clip(x, low, top)"))
        assert verify(plain, "--against", other, "--inputs", "in.npz")["ok"] == is_right


@pytest.mark.parametrize(("steps", "is_right"), [(0.6, True), (12, False)])
def test_one_quantisation_step_is_rounding_and_twelve_are_not(steps, is_right, cli):
    text = """g (float[4,64] x) => (y) <float s = {0.1}, uint8 z = {128}> {
        m = MatMul(x, w) a = Add(m, b)
        q = QuantizeLinear(a, s, z) y = DequantizeLinear(q, s, z) }"""
    for name, bias in (("a.onnx", 0), ("b.onnx", steps / 10)):
        saved(name, text, w=floats(64, 16) / 4, b=np.float32(bias))
    np.savez("in.npz", x=floats(4, 64))
    result = cli("verify", "a.onnx", "--against", "b.onnx", "--inputs", "in.npz")
    assert result.code == (0 if is_right else 1) and "intended" not in result.out
    assert ("1 quantisation step " if is_right else "12 quantisation steps") in result.out


def test_of_two_wrong_regions_the_one_behind_most_of_the_error_is_blamed(verify):
    text = (
        "g (float[50] x) => (y) { [slight] a = Mul(x, k) b = Tanh(a) c = Sin(b) [gross] y = "
        "Mul(c, m) }"
    )
    first = saved("a.onnx", text, k=np.float32(1), m=np.float32(2))
    other = saved("b.onnx", text, k=np.float32(1.01), m=np.float32(3))
    assert verify(first, "--against", other)["ops"] == ["gross"]


def test_narrow_integers_are_seeded_over_their_whole_range():
    feeds = seeded_feeds(
        gs.load(model("g (int8[999] a, int4[999] b, uint4[999] c) => (a, b, c) {}", 21, 10))
    )
    ranges = {
        name: (int(x.astype(int).min()), int(x.astype(int).max())) for name, x in feeds.items()
    }
    assert (
        ranges["b"] == (-8, 7)
        and ranges["c"] == (0, 15)
        and ranges["a"][0] < -120 < 120 < ranges["a"][1]
    )


@pytest.mark.parametrize(
    ("inputs", "right", "wrong", "words"),
    [
        (
            "int32[9] a, int32[9] b",
            "y = Mod(a, b) ",
            "n = Abs(a) m = Abs(b) y = Mod(n, m)",
            "negative",
        ),
        (
            "float[1,1,h,w] x",
            "y = Shape(x)",
            "t = Transpose <perm = [0,1,3,2]> (x) y = Shape(t)",
            "odd sizes",
        ),
    ],
)
def test_a_finding_says_which_seeded_set_shows_it(inputs, right, wrong, words, verify):
    a, b = (
        saved(f"{n}.onnx", f"g ({inputs}) => (y) {{ {body} }}")
        for n, body in enumerate((right, wrong))
    )
    assert words in verify(a, "--against", b)["inputs"]


def test_one_renamed_input_is_fed_and_reported(verify):
    text = "g (float[3] x, float[3] NAME) => (y) { y = Sub(x, NAME) }"
    a, b = (saved(f"{name}.onnx", text.replace("NAME", name)) for name in ("old", "new"))
    assert "'old' is renamed 'new'" in verify(a, "--against", b)["text"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["second-run", "fault-in-body", "false-declared-shape"])
def test_a_fault_of_a_second_run_a_body_or_a_declaration_reduces_to_a_failing_test(name, verify):
    folder, words = DATA / "reports" / name, REPORTS[name]["command"][1:]
    verify(
        *(folder / word if "." in word else word for word in words),
        "--reduce",
        "out",
        "--anonymise",
    )
    small = gs.load("out/model.onnx")
    assert (
        len(small.ops()) <= {"second-run": 1, "fault-in-body": 12, "false-declared-shape": 5}[name]
    )
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", "out"], capture_output=True)
    assert b"1 failed" in done.stdout and (
        b"tolerance" in done.stdout or b"re-use buffer" in done.stdout
    )


def test_a_fault_in_a_branch_names_the_ops_there(verify):
    text = """g (float[4,3] x, float[4] v, bool c) => (float[3] y) {
        [choice] y = If(c) <
            then_branch = t () => (float[3] r) {
                a = Tanh(x) [flip] f = Transpose <perm = [1, 0]> (a)
                [product] m = MatMul(f, v) r = Sin(m) },
            else_branch = e () => (float[3] r2) { r2 = ReduceSum <keepdims = 0> (x, axes) }> }"""
    report = verify(saved("m.onnx", text, axes=np.array([0])), "--with", "onnxruntime")
    assert report["ops"] == ["flip", "product", "choice"]


def test_the_line_that_drops_a_false_shape_cures_the_model(verify):
    folder = DATA / "reports/false-declared-shape"
    report = verify(
        folder / "model.onnx", "--with", "onnxruntime", "--inputs", folder / "inputs.npz"
    )
    exec(report["workaround_python"][0], scope := {"model": onnx.load(folder / "model.onnx")})
    assert_outputs(
        oracle(scope["model"], dict(np.load(folder / "inputs.npz"))),
        dict(np.load(folder / "right.npz")),
    )


ENDLESS = """g (float x) => (y) <bool yes = {1}> {
    y = Loop("", yes, x) <body = b (int64 i, bool c, float v) => (bool d, float w) {
        d = Identity(c) w = Sin(v) }> }"""


def test_timeout_ends_a_run_and_names_a_rule_that_hangs(cli, verify, tmp_path):
    result = cli("run", saved("loop.onnx", ENDLESS), "--timeout", "0.5")
    assert result.code == 2 and "no answer in 0.5 s" in result.err
    rule = '@gs.rule("slow", gs.P.op("Abs", "x"))\ndef slow(m, b):\n    time.sleep(60)\n'
    (tmp_path / "p.py").write_text(
        f"import time, graphscope as gs\n{rule}plugin = gs.Plugin(api=1, rules=[slow])"
    )
    report = verify(
        saved("m.onnx", "g (float[2] x) => (y) { y = Abs(x) }"),
        "--plugin",
        "p.py",
        "--timeout",
        "1",
    )
    assert (report["symptom"], report["culprits"], report["workaround"]) == (
        "hang",
        ["slow"],
        ["--disable", "slow"],
    )


LAYERS = """g (float[2,4] x) => (y) {
    ["/fc/MatMul"] a = MatMul(x, w) ["/act/Tanh"] b = Tanh(a)
    ["/head/Mul"] c = Mul(b, k) ["/head/Sin"] y = Sin(c) }"""


def test_saved_tensors_name_the_first_module_that_differs(verify, cli):
    x, w = floats(2, 4), floats(4, 4)
    source = saved("m.onnx", LAYERS, w=w, k=np.float32(2))
    for factor in (2, 3):
        y = np.sin(np.tanh(x @ w) * factor)
        # `fc` was overwritten in place after it was hooked, which must not mislead.
        np.savez("e.npz", x=x, fc=np.tanh(x @ w), act=np.tanh(x @ w), head=y, y=y.astype(float))
        report = verify(source, "--against", "e.npz")
        assert report["ok"] == (factor == 2)
    assert (report["culprits"], report["ops"], report["modules"]) == (
        ["head"],
        ["/head/Sin", "/head/Mul"],
        ["head"],
    )
    np.save("y.npy", np.sin(np.tanh(x @ w) * 2))
    np.savez("in.npz", x=x)
    assert verify(source, "--against", "y.npy", "--inputs", "in.npz")["ok"]
    assert "lacks the input 'x'" in cli("verify", source, "--against", "y.npy").err
    np.savez("other.npz", p=floats(7), q=floats(9))
    assert (
        "none of its arrays"
        in cli("verify", source, "--against", "other.npz", "--inputs", "in.npz").err
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model.onnx", "model_quantized.onnx"])
def test_no_false_alarm_on_minilm(name, verify):
    assert verify(minilm_file(name), "--with", "onnxruntime")["ok"] or (
        known_faults.saturates_int8() and "quantized" in name
    )


@pytest.mark.parametrize(("factor", "is_intended"), [(-1, True), (-0.5, False)])
def test_a_dropped_round_trip_excuses_no_more_than_its_rounding(factor, is_intended):
    ends = "g (float[64] x) => (float[64] y)"
    original = model(f"{ends} {{ h = Cast <to = 16> (x) f = Cast <to = 1> (h) y = Neg(f) }}")
    other = model(f"{ends} {{ y = Mul(x, k) }}", k=np.float32(factor))
    report = gs.verify(gs.load(original), against=gs.load(other), rtol=1e-6, atol=0).to_dict()
    assert (report["ok"], report["probably_intended"]) == (False, is_intended)
