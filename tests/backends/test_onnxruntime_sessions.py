"""What ONNX Runtime's sessions need help with: rounding, narrow dtypes, threads and layouts."""

import json
import os

import ml_dtypes
import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.backends.onnxruntime import nchwc
from graphscope.ir.types import Type, byte_size
from support import assert_outputs, floats, model, oracle

SQUARE_ROOT = "g (float[3] x) => (float[3] y) { s = Mul(x, x) r = Sqrt(s) y = Sub(r, x) }"


@pytest.mark.parametrize("host", ["onnxruntime", "numpy"])
@pytest.mark.parametrize("source", ["m.onnx", "m.gstrace"])
def test_a_float16_profile_rounds_every_result(source, host, cli, tmp_path):
    ops = "[ops]\nMul = {}\nSqrt = {}\nSub = {}"
    profile = f'name = "half"\nruns_on = "{host}"\nprecision = "float16"\n{ops}'
    (tmp_path / "half.toml").write_text(profile)
    onnx.save(model(SQUARE_ROOT), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x := np.float32([1000, 1e-5, 1.2345]))
    cli("record", "m.onnx", "--backend", "half.toml", "-o", "m.gstrace")
    backend = ["--backend", "half.toml"] * (source == "m.onnx")
    assert cli("run", source, *backend, "--inputs", "x.npy", "-o", "y.npz").code == 0
    with np.errstate(over="ignore"):
        half = x.astype(np.float16)
        expected = (np.sqrt(half * half) - half).astype(np.float32)
    assert expected[0] == np.inf and expected[1] < 0
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["y"], expected)


HALF_BODIES = {
    "a branch": """g (float16[1] x, bool c) => (float16[1] y) { y = If(c) <
        then_branch = a () => (float16[1] r) { s = Mul(x, x) r = Sqrt(s) },
        else_branch = b () => (float16[1] n) { n = Sqrt(x) }> }""",
    "a sequence": """g (float[1] x, bool c) => (float[1] y) {
        s = Mul(x, x) r = Sqrt(s) q = SequenceConstruct(r) y = ConcatFromSequence<axis = 0>(q) }""",
}


@pytest.mark.parametrize("where", HALF_BODIES)
def test_a_float16_profile_rounds_in_branches_and_sequences(where, tmp_path):
    kinds = "Mul Sqrt If SequenceConstruct ConcatFromSequence".split()
    ops = "".join(f"{kind} = {{}}\n" for kind in kinds)
    (profile := tmp_path / "half.toml").write_text(
        f'name = "h"\nprecision = "float16"\n[ops]\n{ops}'
    )
    program = gs.compile(gs.load(model(HALF_BODIES[where])), backends=[profile])
    assert program.run({"x": [300], "c": True})["y"].tolist() == [np.inf]


def test_a_narrow_result_and_a_sequence_come_from_one_run():
    text = """g (float[4] x) => (bfloat16[4] y, seq(float[4]) q) {
        r = RandomUniformLike(x) y = Cast<to = 16>(r) q = SequenceConstruct(r) }"""
    outputs = gs.compile(gs.load(model(text))).run({"x": floats(4)})
    np.testing.assert_allclose(outputs["y"].astype(np.float32), outputs["q"][0], rtol=0.01)


PORTS = {
    "text": ("string[2] {}", np.array(["a", "é"], object)),
    "sequence": ("seq(float[2]) {}", [floats(2), floats(2, seed=1)]),
    "narrow": ("bfloat16[2] {}", np.array([1.5, -2], ml_dtypes.bfloat16)),
}


@pytest.mark.parametrize("other", ["text", "sequence"])
@pytest.mark.parametrize("narrow_result", [True, False])
def test_a_narrow_tensor_runs_beside_text_or_a_sequence(other, narrow_result):
    (port, data), (narrow_port, narrow) = PORTS[other], PORTS["narrow"]
    result, to = ("bfloat16", 16) if narrow_result else ("float", 1)
    proto = model(
        f"""g ({narrow_port.format("x")}, {port.format("a")}) => ({result}[2] y, {port.format("b")})
        {{ wide = Cast<to = 1>(x) n = Neg(wide) y = Cast<to = {to}>(n) b = Identity(a) }}"""
    )
    program = gs.compile(gs.load(proto), disable=["simplify"])
    assert [island.backend for island in program.islands] == ["onnxruntime"]
    outputs = program.run({"x": narrow, "a": data})
    assert outputs["y"].astype(np.float32).tolist() == [-1.5, 2]
    assert outputs["y"].dtype.name.startswith(result)
    np.testing.assert_array_equal(outputs["b"], data)


def test_many_islands_do_not_each_keep_a_thread_pool():
    pairs = (f"a{n} = Relu(b{n}) b{n + 1} = Neg(a{n})" for n in range(100))
    proto = model(f"g (float[2] b0) => (float[2] b100) {{ {' '.join(pairs)} }}")
    program, feeds = gs.compile(gs.load(proto), backends=["npu"]), {"b0": floats(2)}
    before = len(os.listdir("/proc/self/task"))
    outputs = program.run(feeds)
    assert len(program.islands) == 200
    assert len(os.listdir("/proc/self/task")) - before <= 48 + os.cpu_count()
    assert_outputs(outputs, oracle(proto, feeds))


def test_the_islands_with_most_work_get_the_pools(monkeypatch):
    import graphscope.backends.onnxruntime as backend

    pooled, open_session = [], backend.open_session

    def spy(source, *, threads):
        if not threads:
            pooled.append(onnx.ModelProto.FromString(source).graph.node[0].op_type)
        return open_session(source, threads=threads)

    text = "g (float[2,2] x) => (float[2,2] y) { a = Neg(x) b = MatMul(a, a) y = Abs(b) }"
    program = gs.compile(gs.load(model(text)), backends=["npu"])
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(backend, "open_session", spy)
    program.run({"x": floats(2, 2)})
    assert pooled == ["MatMul"]


@pytest.mark.parametrize(("dtype", "size"), [("int4", 8), ("uint2", 4), ("float4_e2m1fn", 8)])
def test_packed_elements_count_for_less_than_a_byte(dtype, size):
    packed = onnx.numpy_helper.from_array(np.zeros((3, 5), getattr(ml_dtypes, dtype)))
    assert byte_size(Type(dtype, (3, 5))) == len(packed.raw_data) == size


@pytest.fixture
def blocked_trace(cli, tmp_path):
    """Rewrites the block size in the header of a trace that ends in the NCHWc layout."""
    if not nchwc.block_size():
        pytest.skip("ONNX Runtime has no NCHWc layout on this CPU")
    text = "g (float[1,16,4,4] x) => (float[1,16,4,4] y) { y = Conv(x, w) }"
    onnx.save(model(text, w=floats(16, 16, 1, 1)), tmp_path / "m.onnx")
    assert cli("record", "m.onnx", "--with", "onnxruntime", "-o", "t.gstrace").code == 0
    header, rest = (tmp_path / "t.gstrace").read_text().split("\n", 1)

    def with_block_size(size):
        fields = json.loads(header)
        assert fields["options"].pop("nchwc_block_size") == nchwc.block_size()
        fields["options"] |= {"nchwc_block_size": size} if size else {}
        (tmp_path / "t.gstrace").write_text(f"{json.dumps(fields)}\n{rest}")
        return "t.gstrace"

    return with_block_size


def test_a_blocked_layout_runs_only_on_its_own_cpu(blocked_trace, cli):
    here = cli("run", blocked_trace(nchwc.block_size()))
    assert (here.code, "CPU" in here.err) == (0, False)
    elsewhere = cli("run", other := blocked_trace(24 - nchwc.block_size()))
    assert (elsewhere.code, "suits only the CPU that made it" in elsewhere.err) == (2, True)
    assert cli("run", other, "--at", "start").code == 0


def test_a_trace_that_does_not_name_its_block_size_runs_with_a_warning(blocked_trace, cli):
    result = cli("run", blocked_trace(None))
    assert (result.code, "suits only the CPU that made it" in result.err) == (0, True)
