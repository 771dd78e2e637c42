import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.testing import parse
from support import assert_outputs, floats, model

CHAIN = """g (float[1,3,2,2] x, float[1] k) => (float[1,3,2,2] y) {
    [first] a = Neg(x)
    b = com.example.Warp(a)
    y = Add(b, k)
}"""


def test_outputs_cut_the_model_and_the_inputs_that_it_no_longer_reads():
    program, x = gs.compile(parse(CHAIN), outputs=["a", "x", "first"]), floats(1, 3, 2, 2)
    assert program.graph.kinds() == ["Neg"]
    for feeds in ({"x": x}, {"x": x, "k": floats(1)}):
        assert_outputs(program.run(feeds), {"a": -x, "x": x, "first": -x})


@pytest.mark.parametrize("shape", [(1, 3, 2, 2), (1, 2, 2, 3), (1, 3, 3, 3), (3, 2, 2), (2, 3)])
def test_mean_and_scale_apply_along_the_channels(shape):
    sizes = ",".join(map(str, shape))
    graph = parse(f"g (float[{sizes}] x) => (y) {{ y = Abs(x) }}")
    x, axis = floats(*shape), 1 if shape[1] == 3 else shape.index(3)
    program = gs.compile(graph, mean={"x": [1, 2, 3]}, scale={"x": 0.5}, disable=["prepare"])
    expected = np.abs(np.moveaxis((np.moveaxis(x, axis, -1) - [1, 2, 3]) * 0.5, -1, axis))
    assert_outputs(program.run({"x": x}), {"y": expected.astype("f")})


def test_a_model_that_takes_bytes_is_prepared_after_its_own_cast():
    graph = parse("g (uint8[1,2] x) => (y) { y = Cast <to = 1> (x) }")
    actual = gs.compile(graph, mean={"x": [10, 20]}).run({"x": np.array([[1, 2]], np.uint8)})
    assert_outputs(actual, {"y": np.array([[-9, -18]], "f")})


def test_the_options_on_the_command_line(cli, tmp_path):
    onnx.save(model(CHAIN, domains=', "com.example" : 1'), tmp_path / "m.onnx")
    x = np.arange(12, dtype=np.uint8).reshape(1, 3, 2, 2)
    np.savez(tmp_path / "in.npz", x=x)
    words = "run m.onnx --inputs in.npz --output a --mean x=1,2,3 --scale x=1/4 -o out.npz"
    assert cli(*words.split()).code == 0
    expected = -(x - np.array([1, 2, 3], "f")[:, None, None]) / 4
    assert_outputs(dict(np.load("out.npz")), {"a": expected})


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--output aa", "has no tensor named 'aa'; did you mean 'a'?"),
        ("--mean 1,2,3", "--mean takes INPUT="),
        ("--scale x=nan", "--scale takes INPUT="),
        ("--scale x=1e39", "--scale gives 'x' a value that is too large for float32."),
        ("--mean z=1", "has no input named 'z'"),
        ("--mean x=1,2,3,4", "--mean gives 'x' 4 values, but its shape is 1×3×2×2."),
    ],
)
def test_options_that_do_not_fit(words, cause, cli, tmp_path):
    onnx.save(model(CHAIN, domains=', "com.example" : 1'), tmp_path / "m.onnx")
    result = cli("log", "m.onnx", *words.split())
    assert result.code == 2 and cause in result.err
