import numpy as np
import pytest

import graphscope as gs
from graphscope_samples import SAMPLES
from support import floats, model

WHOLE = SAMPLES["diamond"].build().SerializeToString()


def body(text, **options):
    return model(f"g (float[2] x) => (float[2] y) {{ {text} }}", **options).SerializeToString()


BAD_MODELS = {
    "no such file": None,
    "empty": b"",
    "truncated": WHOLE[: len(WHOLE) // 2],
    "cycle: p → q → p": body("[p] a = Add(x, y) [q] y = Relu(a)"),
    "reads 'ghost', which nothing writes": body("y = Relu(ghost)"),
    "'y' is written twice": body("y = Relu(x) y = Neg(x)"),
    "opset 6 is older": body("y = Relu(x)", opset=6),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "not an ONNX, Caffe or OpenVINO model": b"hello, world\n",
    "text is truncated or malformed": b"g (float[2] x) => (float[2] y) { y = Relu(",
}


@pytest.mark.parametrize(
    "verb", [["tui"], ["dump"], ["diff"], ["log"], ["run"], ["record", "-o", "t"]], ids=str
)
@pytest.mark.parametrize("cause", BAD_MODELS)
def test_a_bad_model_gets_one_sentence_with_the_file_and_the_cause(cli, tmp_path, verb, cause):
    if verb == ["tui"] and list(BAD_MODELS).index(cause) > 3:
        verb = ["log", "--json"]  # the TUI starts a process each time, so it gets only a few
    if BAD_MODELS[cause] is not None:
        (tmp_path / "m.onnx").write_bytes(BAD_MODELS[cause])
    result = cli(*verb, "m.onnx")
    assert (result.code, result.data, result.err.count("\n")) == (2, b"", 1)
    assert result.err.startswith("graphscope: m.onnx: ") and cause in result.err
    assert not (tmp_path / "t").exists()


def test_a_model_cut_at_any_byte_is_refused(tmp_path):
    for size in range(1, len(WHOLE)):
        (tmp_path / "m.onnx").write_bytes(WHOLE[:size])
        with pytest.raises(gs.GraphscopeError, match="m.onnx: .*truncated"):
            gs.load(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dump sample:incepton", "did you mean 'inception'"),
        ("dump m.onnx --dot --svg", "choose one format"),
        ("dump m.onnx --each step", "with -o"),
        ("dump m.onnx --dot --view lanes", "text only"),
        ("dump m.onnx --around rel", "did you mean 'relu'"),
        ("dump m.onnx -o nowhere/x.dot", "nowhere/x.dot: cannot write it"),
        ("dump m.onnx --onnx -o m.onnx", "one of the inputs"),
        ("record m.onnx -o ./m.onnx", "one of the inputs"),
        ("run m.onnx -o m.onnx", "one of the inputs"),
        ("run m.onnx --inputs m.onnx", "not an .npz"),
        ("diff m.onnx --at 1 --from 3", "comes after"),
        ("log m.onnx --pass fuse", "no pass named 'fuse'"),
        ("diff m.onnx -o d.onnx", "writes no .onnx"),
        ("tui m.onnx", "needs a terminal"),
    ],
)
def test_bad_usage_is_explained_and_nothing_is_lost(cli, tmp_path, words, message):
    (tmp_path / "m.onnx").write_bytes(WHOLE)
    result = cli(*words.split())
    assert result.code == 2 and message in result.err
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("m.onnx", WHOLE)]


def test_a_failed_compilation_is_shown_and_exits_3(cli, tmp_path):
    @gs.graph_pass("broken", stage="lower")
    def broken(ed):
        raise ValueError("no good")

    plugin = gs.Plugin(api=1, passes=[broken])
    gs.record(gs.load("sample:diamond"), plugins=[plugin]).save(tmp_path / "t.gstrace")
    result = cli("log", "t.gstrace")
    assert result.code == 3 and "! broken" in result.out and "pass broken failed" in result.err


def test_a_corrupt_compressed_npz_is_named(cli, tmp_path):
    np.savez_compressed(tmp_path / "in.npz", image=floats(1, 3, 8, 8))
    data = bytearray((tmp_path / "in.npz").read_bytes())
    data[59:80] = b"\xff" * 21
    (tmp_path / "in.npz").write_bytes(data)
    result = cli("run", "sample:diamond", "--inputs", "in.npz")
    assert result.code == 2 and "in.npz: cannot read its arrays" in result.err


@pytest.mark.parametrize(
    ("text", "messages"),
    [
        ("(float[99999,99999,999] x) => (y) { y = Relu(x) }", ["too many to seed"]),
        (
            "(float[2] a, float[3] b) => (y) { [s] y = Add(a, b) }",
            ["s does not accept", "--inputs"],
        ),
    ],
)
def test_a_model_that_cannot_run_says_why(cli, tmp_path, text, messages):
    (tmp_path / "m.onnxtxt").write_text(f"g {text}")
    result = cli("run", "m.onnxtxt")
    assert result.code == 2 and all(message in result.err for message in messages)


def test_an_error_in_headerless_text_is_placed_in_that_text(cli, tmp_path):
    (tmp_path / "m.onnxtxt").write_text("g (float[2] x) ?")
    result = cli("log", "m.onnxtxt")
    assert "column: 16" in result.err and "ir_version" not in result.err


def test_api_misuse_is_explained(tmp_path):
    program = gs.compile(gs.load("sample:diamond"))
    (tmp_path / "m.onnx").write_bytes(WHOLE)
    for call, message in [
        (lambda: gs.compile("m.onnx"), "get one from load"),
        (lambda: gs.to_dot(program), "pass its .graph"),
        (lambda: gs.save(program, tmp_path / "o.onnx"), "pass its .graph"),
        (lambda: gs.compile(program.graph, fusion=False), "not a fusion strategy"),
        (lambda: program.run(floats(1, 3, 8, 8)), "inputs by name"),
        (lambda: gs.open_trace(tmp_path / "m.onnx"), "not a graphscope trace"),
    ]:
        with pytest.raises(gs.GraphscopeError, match=message):
            call()


def test_an_unforeseen_error_is_a_sentence_and_not_a_finding(cli, tmp_path, monkeypatch):
    (tmp_path / "m.onnx").write_bytes(WHOLE)
    monkeypatch.setattr("graphscope.cli.diff.compare_graphs", lambda *_: {}["oops"])
    with pytest.raises(KeyError):
        cli("diff", "m.onnx", "m.onnx")
    monkeypatch.delenv("GRAPHSCOPE_TRACEBACK")
    result = cli("diff", "m.onnx", "m.onnx")
    assert result.code == 2 and result.err.count("\n") == 1
    assert "m.onnx: " in result.err and "KeyError" in result.err


@pytest.mark.parametrize("verb", ["run", "verify"])
@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.full((1, 3, 8, 8), 1e300), "float32, which cannot hold"),
        (floats(3, 8, 8), "1×3×8×8, not 3×8×8"),
    ],
)
def test_an_input_of_the_wrong_type_is_named_with_its_file(verb, array, cause, cli):
    np.savez("in.npz", image=array)
    result = cli(verb, "sample:diamond", "--inputs", "in.npz")
    assert result.code == 2 and "in.npz: input 'image'" in result.err and cause in result.err


def test_a_very_long_name_is_not_searched_for_a_near_one(cli, tmp_path):
    name = "ab" * 50_000
    text = f"g (float[1] {name}) => (float[1] y) {{ y = Relu({name}) }}"
    (tmp_path / "m.onnx").write_bytes(model(text).SerializeToString())
    np.savez("in.npz", **{"ba" * 20_000: floats(1)})
    result = cli("run", "m.onnx", "--inputs", "in.npz")
    assert result.code == 2 and "in.npz" in result.err and "choose from abab" in result.err


def test_a_window_far_wider_than_its_data_costs_no_more_than_the_data():
    size, x = 2**31 - 1, floats(1, 3, 2, 2)
    node = f"y = LRN<size={size}, alpha={float(size)}, beta=1.0>(x)"
    graph = gs.load(model(f"g (float[1,3,2,2] x) => (float[1,3,2,2] y) {{ {node} }}"))
    y = gs.compile(graph, backends=["numpy"]).run({"x": x})["y"]
    np.testing.assert_allclose(y, x / (1 + (x * x).sum(1, keepdims=True)), rtol=1e-5)


def test_inputs_are_held_to_the_rank_that_shape_gives(cli, tmp_path):
    text = "g (float[2,3] x) => (y) { y = Relu(x) }"
    (tmp_path / "m.onnx").write_bytes(model(text).SerializeToString())
    np.savez("in.npz", x=floats(2, 3, 4))
    words = ["m.onnx", "--shape", "x=2x3x4", "--inputs", "in.npz"]
    assert cli("run", *words).code == cli("verify", *words).code == 0
    assert "needs a terminal" in cli("tui", *words).err


def test_a_rule_that_raises_near_an_unknown_op_is_at_fault_itself():
    @gs.rule("broken", gs.P.op("Relu", "x"))
    def broken(m, b):
        raise KeyError("oops")

    text = "g (float[2] x) => (y) { a = acme.Mystery(x) y = Relu(a) }"
    graph = gs.load(model(text, domains=', "acme" : 1'))
    trace = gs.record(graph, plugins=[gs.Plugin(api=1, rules=[broken])])
    assert trace.status == "failed" and "oops" in trace.error
