"""The `openvino` backend: what it computes, what it leaves to others, and how it is loaded."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.backends import openvino
from graphscope.backends.openvino import OPENVINO
from support import DATA, assert_outputs, command, floats, model, oracle, public_folder

pytestmark = pytest.mark.slow


def ints(*values):
    return np.array(values, np.int64)


def compiled(proto, **options):
    return gs.compile(gs.load(proto), backends=["openvino"], **options)


def run_checked(proto, feeds, **options):
    """The kinds of the ops that ran on OpenVINO."""
    program = compiled(proto, **options)
    assert_outputs(program.run(feeds), oracle(proto, feeds))
    return [op.kind for each in program.islands if each.backend == "openvino" for op in each.ops]


def refusals_of(proto):
    graph = gs.compile(gs.load(proto), disable=["simplify"]).graph
    return [refusal for op in graph.ops() if (refusal := OPENVINO.check(graph, op))]


def test_it_is_used_only_when_named():
    proto = model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    assert [each.backend for each in gs.compile(gs.load(proto)).islands] == ["onnxruntime"]
    assert run_checked(proto, {"x": floats(2)}) == ["Relu"]


def test_one_model_runs_on_three_backends():
    head = "g (float[1,1,4,4] x) => (float[1,1,4,4] y)"
    body = "a = Conv(x, w)  b = Cast<to=11>(a)  c = Conv(b, v)  d = Cast<to=1>(c)  y = Tanh(d)"
    w, v, feeds = floats(1, 1, 1, 1), floats(1, 1, 1, 1, seed=1), {"x": floats(1, 1, 4, 4)}
    program = compiled(model(f"{head} {{ {body} }}", w=w, v=v.astype(np.float64)))
    backends = [each.backend for each in program.islands]
    assert backends == ["openvino", "onnxruntime", "numpy", "onnxruntime", "openvino"]
    # ONNX Runtime has no float64 Conv, which is why numpy has it.
    twin = model(f"{head} {{ {body.replace('to=11', 'to=1')} }}", w=w, v=v)
    assert_outputs(program.run(feeds), oracle(twin, feeds))


@pytest.mark.parametrize(
    "name, x, y",
    [
        ("int64", np.int64([2**40]), np.int64([2**40 + 1])),
        ("uint64", np.uint64([2**40]), np.uint64([2**40 + 1])),
        ("uint32", np.uint32([2**31]), np.uint32([2**31 + 1])),
        ("double", np.float64([2**-40]), np.float64([1 + 2**-40])),
        ("uint8", np.uint8([255]), np.uint8([0])),
        ("float16", np.float16([2048]), np.float16([2048])),
    ],
)
def test_other_dtypes_are_refused_and_so_stay_exact(name, x, y):
    proto = model(f"g ({name}[1] x) => ({name}[1] y) {{ y = Add(x, one) }}", one=np.ones_like(x))
    assert [each.code for each in refusals_of(proto)] == ["unsupported-dtype"]
    assert_outputs(compiled(proto).run({"x": x}), {"y": y}, rtol=0, atol=0)


def test_int32_is_refused_because_it_is_compared_as_float32():
    proto = model("g (int32[1] a, int32[1] b) => (bool[1] y) { y = Greater(a, b) }")
    assert run_checked(proto, {"a": np.int32([2**24 + 1]), "b": np.int32([2**24])}) == []


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32"])
def test_it_casts_small_integers_only_to_float32(dtype):
    proto = model(
        f"g ({dtype}[4] x) => (float[4] y, bool[4] z) {{"
        "y = Cast<to=1>(x)  b = Cast<to=9>(x)  z = Not(b) }"
    )
    x = np.array([0, 2, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    assert run_checked(proto, {"x": x}).count("Cast") == 1


@pytest.mark.parametrize(
    "start, end, step", [(1, 2**63 - 1, 1), (-1, -(2**63), -1), (-(2**40), 2**40, 2)]
)
def test_a_slice_may_have_bounds_beyond_int32(start, end, step):
    proto = model(
        "g (float[N] x) => (y) { y = Slice(x, s, e, a, t) }",
        s=ints(start),
        e=ints(end),
        a=ints(0),
        t=ints(step),
    )
    assert run_checked(proto, {"x": floats(5)}) == ["Slice"]


def test_a_fully_masked_row_keeps_its_infinity():
    proto = model("g (float[2,2] x) => (y) { m = ReduceMax<axes=[1]>(x)  y = IsInf(m) }")
    assert run_checked(proto, {"x": np.float32([[-np.inf, -np.inf], [0, 1]])}) == ["IsInf"]


WEIGHTS = {
    "w": floats(4, 4, 2, 2),
    "v": floats(4),
    "m": floats(4, 4),
    "slope": floats(4, 1, 1),
    "half": np.float32([1, 1, 0.5, 0.5]),
    "deep": np.ones((1,) * 5, np.float32),
    "far": ints(4),
    "huge": np.array(2**40),
    "back": ints(-1),
    "end": ints(2**63 - 1),
    "pads": ints(0, 0, 1, 1, 0, 0, 1, 1),
}


@pytest.mark.parametrize(
    "body, code, words",
    [
        ("y = ThresholdedRelu(x)", "unsupported-op", "ThresholdedRelu"),
        ("y = Cast<to=10>(x)", "unsupported-dtype", "float16"),
        ("y = Trilu(x, huge)", "unsupported-dtype", "constant operand"),
        ("s = Shape(x)  y = Reshape(x, s)", "unsupported-dtype", "int64"),
        ("y = Squeeze(x)", "unsupported-rank", "rank"),
        ('y = Pad<mode="wrap">(x, pads)', "does-not-load", "Unsupported padding mode"),
        ("y = Gather<axis=1>(x, far)", "unsupported-attribute", "out of range"),
        ("y = Resize(x, , v2)", "unsupported-attribute", "to be small constants"),
        ('y = Resize<mode="linear", antialias=1>(x, , half)', "unsupported-attribute", "antialias"),
        ("y = ConvTranspose<output_shape=[4, 4]>(x, w)", "unsupported-attribute", "output_shape"),
        ("y = ReduceL2<noop_with_empty_axes=1>(x)", "unsupported-attribute", "noop"),
        ("y = Slice(x, back, end, back, back)", "unsupported-attribute", "backward"),
        ("y = LayerNormalization<axis=1>(x, v)", "unsupported-attribute", "broadcast"),
        ("y = LRN<size=3>(x)", "unsupported-attribute", "fixed"),
        ("y, z = Split<num_outputs=2>(x)", "unsupported-attribute", "num_outputs"),
        (
            "y = AveragePool<kernel_shape=[3, 3], ceil_mode=1, count_include_pad=1>(x)",
            "unsupported-attribute",
            "ceil_mode",
        ),
    ],
)
def test_a_refusal_gives_its_reason(body, code, words):
    proto = model(f"g (float[N,4,4,4] x, float[4] v2) => (y) {{ {body} }}", 19, **WEIGHTS)
    refusal = refusals_of(proto)[-1]
    assert refusal.code == code
    assert words in refusal.text and ".cpp" not in refusal.text


@pytest.mark.parametrize(
    "body",
    [
        "t = MatMul(x, m)  y = PRelu(t, slope)",
        "t = MatMul(x, m)  u = Mul(t, slope)  y = Mul(u, slope)",
        "a = Relu(x)  n = Neg(x)  r = Relu(n)  t = Mul(r, v)  y = Sub(a, t)",
        "a = Mul(x, deep)  s = Sigmoid(a)  y = Mul(x, s)",
        "k = Transpose<perm=[1,0,2,3]>(x)  a = MatMul(x, k)  b = Add(a, v)  p = Softmax(b)"
        "  y = MatMul(p, x)",
    ],
    ids=[
        "matmul-prelu",
        "matmul-scale",
        "spelled-prelu",
        "swish-adds-an-axis",
        "attention-broadcasts",
    ],
)
@pytest.mark.parametrize("sizes", ["1,4,4,4", "N,C,H,W"])
def test_combinations_that_it_miscompiles_are_kept_apart(body, sizes):
    proto = model(f"g (float[{sizes}] x) => (y) {{ {body} }}", **WEIGHTS)
    assert run_checked(proto, {"x": floats(1, 4, 4, 4)}, disable=["simplify"])


@pytest.mark.parametrize(
    "attributes, operands",
    [("", ", , , , , p"), (", input_forget=1", ""), (", clip=0.1", ""), ("", "")],
)
def test_only_a_plain_lstm_is_taken(attributes, operands):
    proto = model(
        f"g (float[3,1,2] x) => (y) {{ y = LSTM<hidden_size=2{attributes}>(x, w, r{operands}) }}",
        w=floats(1, 8, 2),
        r=floats(1, 8, 2, seed=1),
        p=floats(1, 6),
    )
    taken = run_checked(proto, {"x": floats(3, 1, 2)})
    assert taken == ([] if attributes or operands else ["LSTM"])


def test_like_ops_are_probed_once_and_without_their_weights(tmp_path):
    steps = "  ".join(f"t{n + 1} = MatMul(t{n}, w{n})" for n in range(50))
    weights = {f"w{n}": floats(19, 19, seed=n) for n in range(50)}
    proto = model(f"g (float[1,19] t0) => (float[1,19] t50) {{ {steps} }}", **weights)
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    openvino._result_shapes.cache_clear()
    assert [each.backend for each in compiled(tmp_path / "m.onnx").islands] == ["openvino"]
    assert openvino._result_shapes.cache_info().misses == 1


def test_results_have_onnx_types_and_outlive_the_next_call():
    proto = model("""g (float[N,2] x, float s, float[3] unused)
        => (float total, bool[N,2] above, float[N,2] a, float[N,2] b) {
        total = ReduceSum<keepdims=0>(x)
        above = Greater(x, s)
        a = Identity(x)
        b = Identity(a)
    }""")
    run = OPENVINO.build(gs.load(proto))
    calls = [
        {"x": floats(2, rows, seed=seed).T, "s": floats(), "unused": floats(3)}
        for seed, rows in enumerate([3, 3, 1, 0, 7])
    ]
    for feeds, results in zip(calls, [run(feeds) for feeds in calls], strict=True):
        assert_outputs(results, oracle(proto, feeds))
        assert not np.may_share_memory(results["a"], results["b"])


def test_an_island_is_compiled_once_and_serves_several_threads(monkeypatch):
    made, original = [], openvino._compile
    monkeypatch.setattr(openvino, "_compile", lambda *args: made.append(1) or original(*args))
    run = OPENVINO.build(gs.load(model("g (float[N] x) => (float[N] y) { y = Neg(x) }")))
    arrays = [floats(size) for size in range(1, 40)]
    with ThreadPoolExecutor(4) as pool:
        for x, results in zip(arrays, pool.map(lambda x: run({"x": x}), arrays), strict=True):
            assert_outputs(results, {"y": -x})
    assert made == [1]


def test_weights_too_large_for_one_message_go_through_a_file(monkeypatch):
    monkeypatch.setattr("graphscope.formats.onnx.writer.EMBED_LIMIT", 0)
    proto = model("g (float[1,64] x) => (float[1,64] y) { y = MatMul(x, w) }", w=floats(64, 64))
    assert run_checked(proto, {"x": floats(1, 64)}) == ["MatMul"]


def test_a_failure_is_one_readable_line(capfd):
    program = compiled(model("g (float[N] a, float[M] b) => (y) { y = Add(a, b) }"))
    with pytest.raises(gs.GraphscopeError, match="on openvino: .*mismatch") as raised:
        program.run({"a": floats(2), "b": floats(3)})
    assert "\n" not in str(raised.value) and ".cpp" not in str(raised.value)
    assert_outputs(program.run({"a": floats(2), "b": -floats(2)}), {"y": np.zeros(2, np.float32)})
    assert capfd.readouterr() == ("", "")


def run_case(folder, **options):
    feeds, expected = (dict(np.load(folder / f"{name}.npz")) for name in ("inputs", "expected"))
    program = compiled(folder / "model.onnx", **options)
    assert_outputs(program.run(feeds), expected, rtol=1e-4, atol=1e-4)
    return program


CASES = sorted(path.parent for kind in ("traps", "fusable") for path in DATA.glob(f"{kind}/*/m*"))


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_traps_and_fusable_models(folder):
    run_case(folder)


@pytest.mark.parametrize("name", ["layernorm-no-keepdims", "rmsnorm-scale-widens"])
def test_traps_that_its_own_fusions_fall_into(name):
    run_case(DATA / "traps" / name, disable=["simplify"])


SCALED = """p = Mul({0}, {0})  m = ReduceMean<axes=[-1]>(p)  e = Add(m, eps)  s = Sqrt(e)
    n = Div({0}, s)  y = Mul(n, v)"""


@pytest.mark.parametrize(
    "body, kind",
    [
        ("e = Div(x, root)  f = Erf(e)  p = Add(f, one)  q = Mul(x, p)  y = Mul(q, half)", "Gelu"),
        ("h = HardSigmoid<alpha=0.16666667>(x)  y = Mul(x, h)", "HardSwish"),
        (
            f"a = ReduceMean<axes=[-1]>(x)  d = Sub(x, a)  {SCALED.format('d')}",
            "LayerNormalization",
        ),
        (SCALED.format("x"), "RMSNormalization"),
    ],
    ids=["gelu", "hard-swish", "layer-norm", "rms-norm"],
)
def test_it_runs_our_stand_in_ops(body, kind):
    scalars = {"root": 2**0.5, "one": 1, "half": 0.5, "eps": 1e-3}
    weights = {name: np.array(value, np.float32) for name, value in scalars.items()}
    proto = model(f"g (float[N,3,4] x) => (y) {{ {body} }}", 13, v=floats(4), **weights)
    assert run_checked(proto, {"x": floats(2, 3, 4) * 4}) == [kind]


@pytest.mark.parametrize("name", ["dtln-1", "silero-vad-16k", "yunet-s-dynamic"])
def test_public_models(name):
    program = run_case(public_folder() / "onnx" / name)
    assert "openvino" in {each.backend for each in program.islands}


def test_telemetry_is_off_before_the_import(tmp_path):
    """A stand-in for the package, so that a failure here sends nothing."""
    (tmp_path / "openvino.py").write_text(
        "import os\nprint(os.environ['OPENVINO_TELEMETRY_OPTOUT'])"
    )
    script = "from graphscope.backends import openvino; print('lazy'); openvino.runtime()"
    env = os.environ | {"OPENVINO_TELEMETRY_OPTOUT": "0", "PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["lazy", "1"], done.stderr


def test_without_the_extra_it_is_listed_but_cannot_be_chosen(tmp_path):
    (tmp_path / "openvino.py").write_text("raise ModuleNotFoundError(name='openvino')")
    env = {"PYTHONPATH": str(tmp_path)}
    assert "openvino" in command("list", "backends", env=env).out
    assert "openvino" in command("list", "ops", env=env).out
    result = command("run", "sample:inception", "--backend", "openvino", env=env)
    assert result.code == 2 and "Traceback" not in result.err
    assert 'is not installed; run pip install "openvino>=2026.5"' in result.err


def test_list_ops_tells_what_it_takes(cli):
    rows = json.loads(cli("list", "ops", "--backend", "openvino", "--json").data)["ops"]
    kinds = {row["name"] for row in rows}
    assert {"Conv", "LSTM", "Resize"} <= kinds and not kinds & {"Shape", "Loop", "LpPool"}
