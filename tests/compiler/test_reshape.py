import numpy as np
import onnx
import pytest

import graphscope as gs
from support import assert_outputs, floats, model, oracle

FLATTEN = """g (float[{dims}] x) => (float[?,?] y, int64[1] n)
    <int64[1] zero = {{0}}, int64[1] rest = {{-1}}, float[2,3,4] t> {{
    t = Relu(x)  s = Shape(t)  n = Gather(s, zero)  to = Concat <axis = 0> (n, rest)
    y = Reshape(t, to) }}"""
FIXED, FREE = (model(FLATTEN.format(dims=dims)) for dims in ("2,3,4", "a,b,c"))
del FREE.graph.value_info[:]


@pytest.mark.parametrize("backends", [[], ["numpy"], ["npu"]])
def test_folded_shapes_are_worked_out_again(backends):
    program = gs.compile(gs.load(FIXED), backends=backends)
    assert program.graph.kinds() == ["Relu", "Reshape"]
    for shape in [(2, 3, 4), (5, 3, 4), (4, 3, 2), (2, 3, 4), *((n, 1, 1) for n in range(1, 12))]:
        feeds = {"x": floats(*shape)}
        assert_outputs(program.run(feeds), oracle(FREE, feeds))


def test_an_op_that_was_neutral_for_the_old_shape_comes_back():
    text = """g (float[{}] x) => (float[?] y) <int64[1] from = {{0}}, int64[1] to = {{4}}> {{
        t = Slice(x, from, to)  y = Neg(t) }}"""
    program, feeds = gs.compile(gs.load(model(text.format(4)))), {"x": floats(7)}
    assert program.graph.kinds() == ["Neg"]
    assert_outputs(program.run(feeds), oracle(model(text.format("n")), feeds))


def test_only_the_islands_that_depend_on_the_shape_are_built_again():
    built = []

    def build(island):
        built.append([op.kind for op in island.ops()])
        return gs.interpret(island)

    def check(graph, op):
        return gs.Refusal("no", "no") if op.kind == "GlobalAveragePool" else None

    text = """g (float[1,2,{}] x) => (float[1,2,1] y) {{
        t = Relu(x)  p = GlobalAveragePool(t)  y = Tanh(p) }}"""
    device = gs.Backend(name="device", check=check, build=build)
    program = gs.compile(gs.load(model(text.format(4))), backends=[device])
    for size in (4, 6, 4, 6):
        feeds = {"x": floats(1, 2, size)}
        assert_outputs(program.run(feeds), oracle(model(text.format("n")), feeds))
    assert built == [["Relu"], ["Tanh"], ["Relu"]]


def test_onnxruntime_keeps_its_session(monkeypatch):
    from graphscope.backends import onnxruntime

    opened, real = [], onnxruntime._for_session
    monkeypatch.setattr(onnxruntime, "_for_session", lambda *a: opened.append(a) or real(*a))
    program = gs.compile(gs.load("sample:resnet"))
    shapes = [program.run({"image": floats(n, 3, 16 * n, 32)})["logits"].shape for n in (2, 1, 3)]
    assert (shapes, len(opened)) == ([(2, 10), (1, 10), (3, 10)], 1)


def test_a_shape_that_the_model_cannot_take_names_the_input_and_the_op():
    program = gs.compile(gs.load("sample:inception"))
    with pytest.raises(gs.GraphscopeError, match="'image' has shape 2×3×32×32.* flat does not"):
        program.run({"image": floats(2, 3, 32, 32)})
    assert program.run({"image": floats(1, 3, 64, 48)})["scores"].shape == (1, 10)


@pytest.mark.parametrize(
    ("spec", "dims"), [("x=5x3x2", [5, 3, 2]), ("x=batch,3,?", ["batch", 3, None])]
)
def test_shape_changes_the_exported_model(cli, tmp_path, spec, dims):
    onnx.save(FIXED, tmp_path / "m.onnx")
    proto = onnx.load_from_string(cli("dump", "m.onnx", "--onnx", "--shape", spec).data)
    onnx.checker.check_model(proto, full_check=True)
    written = proto.graph.input[0].type.tensor_type.shape.dim
    assert [dim.dim_value or dim.dim_param or None for dim in written] == dims
    feeds = {"x": floats(5, 3, 2)}
    assert_outputs(oracle(proto, feeds), oracle(FREE, feeds))


def test_a_named_size_is_fixed_in_every_input():
    proto = model("g (float[n,2] a, float[n,1] b) => (float[n,2] y) { y = Add(a, b) }")
    graph = gs.compile(gs.load(proto), shapes={"a": np.zeros((7, 2)).shape}).graph
    assert [graph.value(op.outputs[0]).shape for op in graph.inputs()] == [(7, 2), (7, 1)]


def test_the_declared_size_after_an_unknown_op_is_forgotten():
    text = "g (float[2] x) => (int64[1] y) <float[2] t> { t = my.Warp(x) y = Shape(t) }"
    graph = gs.load(model(text, domains=', "my" : 1'))
    assert gs.compile(graph, shapes={"x": [3]}).graph.kinds() == ["Warp", "Shape"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("imag=1x3x8x8", "did you mean 'image'"),
        ("image=1x3x8.5", "takes INPUT=1x3x300x300"),
        ("image=1xx3", "takes INPUT=1x3x300x300"),
    ],
)
def test_a_bad_shape_is_named(cli, spec, message):
    result = cli("log", "sample:inception", "--shape", spec)
    assert result.code == 2 and message in result.err


def test_a_shape_that_does_not_fit_can_be_viewed_with_a_warning(cli):
    result = cli("dump", "sample:inception", "--json", "--shape", "image=2x3x32x32")
    assert result.json()["ops"] and "flat does not accept" in result.err


def test_a_branch_that_the_new_shape_never_takes_need_not_fit_it():
    text = """g (float[2,3] x, bool k) => (float[?,?] y) <int64[2] to = {-1, 6}> { y = If(k) <
        then_branch = t () => (float[?,?] a) { a = Neg(x) },
        else_branch = e () => (float[?,?] b) { u = Relu(x)  b = Reshape(u, to) }> }"""
    feeds = {"x": floats(2, 5), "k": np.array(True)}
    assert_outputs(gs.compile(gs.load(model(text))).run(feeds), {"y": -feeds["x"]})
