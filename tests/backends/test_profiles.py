import random
from pathlib import Path

import pytest

import graphscope as gs
from formats.mutations import damaged_bytes, damaged_words
from graphscope.base.errors import CompileError
from support import assert_outputs, floats, model, oracle, refusals

BUILT_IN = Path(gs.__file__).parent / "backends" / "profiles"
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


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_profile_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "mon accélérateur.toml"
    path.write_bytes(f"# révisé\n{PROFILE}".replace("\n", newline).encode(encoding))
    program = gs.compile(gs.load("sample:diamond"), backends=[path])
    assert [island.backend for island in program.islands] == ["edge", "onnxruntime"]


@pytest.mark.parametrize("as_words", [False, True])
def test_a_damaged_profile_gives_a_result_or_names_the_file(tmp_path, as_words):
    graph, path, errors = gs.load("sample:diamond"), tmp_path / "p.toml", []
    texts = [PROFILE, *(p.read_text() for p in sorted(BUILT_IN.iterdir()))]
    for rng in map(random.Random, range(60)):
        text = rng.choice(texts)
        path.write_bytes(
            damaged_words(text, rng).encode() if as_words else damaged_bytes(text.encode(), rng)
        )
        try:
            gs.compile(graph, backends=[path])
        except gs.GraphscopeError as error:
            assert "p.toml: " in str(error) and not isinstance(error, CompileError)
            errors.append(error)
    assert 0 < len(errors) < 60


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
        ("\n", "the file is empty"),
        ("version https://git-lfs.github.com/spec/v1", "a Git LFS pointer"),
        pytest.param("a = " + "[" * 5000, "nest too deeply", id="lists"),
        pytest.param("\n" + "a." * 50000 + "a = 1", "line 2: it has over 1,000 dots", id="key"),
        ('name = "p"\n[ops]\ndtypes = []', "line 3: dtypes must come before the first [table]"),
        ('name = "p"\n[op]', "line 2: 'op' is not a profile key"),
        ('name = "p"\ndtypes = ["1,2["]\n[ops]', "line 2: '1,2[' is not a dtype"),
        ('name = "p"\nhost_ops = [["a::b"]]\n[ops]', "host_ops must be a list of kinds"),
        (f'name = "p"\n[ops]\nElu = {{ alpha = [{2**63}] }}', "line 3: Elu.alpha has a number"),
        ('name = "p"\n[ops]\nElu = { alpha = { max = nan } }', "nan would never match"),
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
