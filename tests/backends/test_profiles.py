import pytest

import graphscope as gs
from support import assert_outputs, floats, model, oracle, refusals

PROFILE = """name = "edge"
dtypes = ["float32"]
[ops]
Relu = { max_rank = 2 }
Reshape = {}
Conv = { group = [1], kernel_shape = { max = 3 }, strides = [[1, 1]] }
"com.example::Warp" = {}
"""


@pytest.fixture
def profile(tmp_path):
    (tmp_path / "edge.toml").write_text(PROFILE)
    return str(tmp_path / "edge.toml")


@pytest.mark.parametrize(
    ("x", "op", "w", "reason"),
    [
        ("float[2,2]", "Relu(x)", (), None),
        ("float[1,2,2]", "Relu(x)", (), "edge takes Relu up to rank 2, not 3"),
        ("double[2,2]", "Relu(x)", (), "edge does not compute in float64"),
        ("float[2,2]", "Tanh(x)", (), "edge has no Tanh kernel"),
        ("float[2,2]", "Reshape(x, s)", (), None),
        ("float[2,2]", "com.example.Warp(x)", (), None),
        ("float[1,2,9,9]", "Conv(x, w)", (2, 2, 3, 3), None),
        ("float[1,2,9,9]", "Conv(x, w)", (2, 2, 5, 1), "kernel_shape at most 3, not [5, 1]"),
        ("float[1,2,9,9]", "Conv <group = 2> (x, w)", (2, 1, 3, 3), "group 1, not 2"),
        ("float[1,2,9,9]", "Conv <strides = [2, 2]> (x, w)", (2, 2, 3, 3), "[1, 1], not [2, 2]"),
    ],
)
def test_limits(profile, x, op, w, reason):
    proto = model(f"g ({x} x) => (y) <int64[1] s = {{4}}> {{ y = {op} }}", w=floats(*w))
    found = [r.text for r in refusals(gs.record(gs.load(proto), backends=[profile]))]
    assert found == [] if reason is None else reason in found[0]


def test_a_device_must_take_what_is_inside_a_body(tmp_path):
    (tmp_path / "p.toml").write_text('name = "p"\n[ops]\nLoop = {}\nMatMul = {}\nSigmoid = {}')
    trace = gs.record(gs.load("sample:loop"), backends=[tmp_path / "p.toml"])
    assert "recur holds one" in refusals(trace, "assign-backends")[0].text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_profile_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "p.toml").write_bytes(PROFILE.replace("\n", "\r\n").encode(encoding))
    program = gs.compile(gs.load("sample:diamond"), backends=[tmp_path / "p.toml"])
    assert [island.backend for island in program.islands] == ["edge", "onnxruntime"]


def test_a_profile_runs_on_the_host_that_it_names(tmp_path, monkeypatch):
    (tmp_path / "p.toml").write_text('name = "p"\nruns_on = "numpy"\n[ops]\nRelu = {}')
    proto, feeds = model("g (float[4] x) => (float[4] y) { y = Relu(x) }"), {"x": floats(4)}
    expected = oracle(proto, feeds)
    monkeypatch.delattr("onnxruntime.InferenceSession")
    assert_outputs(gs.compile(gs.load(proto), backends=[tmp_path / "p.toml"]).run(feeds), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name = ", "not valid TOML"),
        ("[ops]", "needs a name"),
        ('name = "p"\ndtype = []\n[ops]', "did you mean 'dtypes'"),
        ('name = "p"\ndtypes = ["f32"]\n[ops]', "'f32' is not a dtype"),
        ('name = "p"\nruns_on = "gpu"\n[ops]', "runs_on cannot be"),
        ('name = "numpy"\n[ops]', "is taken"),
        ('name = "p"\n[ops]\nRelu = true', "write `Relu = {}`"),
        ('name = "p"\n[ops]\nMaxpool = {}', "did you mean 'MaxPool'"),
        ('name = "p"\n[ops]\nConv = { groups = [1] }', "did you mean 'group'"),
        ('name = "p"\n[ops]\nConv = { group = { most = 1 } }', "Conv.group must be"),
        ('name = "p"\n[ops]\nConv = { group = ["1"] }', "'1' would never match"),
        ('name = "p"\n[ops]\nConv = { auto_pad = { max = 1 } }', "takes a list of strings"),
        ('name = "p"\n[ops]\nConv = { group = { min = 2, max = 1 } }', "above its max"),
        ('name = "p"\n[ops]\n"ai.onnx::Conv" = {}', "with no domain"),
    ],
)
def test_a_bad_profile_names_the_file_and_the_cause(cli, tmp_path, text, message):
    (tmp_path / "p.toml").write_text(text)
    result = cli("log", "sample:diamond", "--backend", "p.toml")
    assert result.code == 2 and "p.toml: " in result.err and message in result.err
