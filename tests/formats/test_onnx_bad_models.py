"""Models that are malformed, or that stand for far more than they hold."""

import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import graphscope as gs
from graphscope.ops.folding import budget
from support import floats, model, refusals

FUNCTION = '<domain: "my", opset_import: ["" : 17, "my" : 1]>'


def load(text, **weights):
    return gs.load(model(text, domains=', "my" : 1, "graphscope" : 1', **weights))


def calling(count, body, last="b = Neg(a)"):
    """F0 has `body`, in which NEXT is F1, and so on."""
    texts = [body.replace("NEXT", f"my.F{n + 1}") for n in range(count)] + [last]
    functions = (f"{FUNCTION} F{n} (a) => (b) {{ {text} }}" for n, text in enumerate(texts))
    return "g (float[1] x) => (y) { y = my.F0(x) }" + "\n".join(functions)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("y = Add(x)", "too few operands"),
        ("y = Relu(x, x)", "too many operands"),
        ("y, z = Relu(x)", "too many results"),
        ("y = Gemm(x, , x)", "omits its operand B"),
        ("y = Concat(x, x)", "lacks the attribute axis"),
        ('y = Concat <axis = "0"> (x, x)', "axis to be of type INT"),
        ("y = Transpose <perm = [0.5]> (x)", "perm to be of type INTS"),
        ("y = Relu <b = b () => (r) { r = Neg(x) }> (x)", "takes no body"),
        ("y = graphscope.MVN()", "too few operands"),
    ],
)
def test_an_op_that_is_not_written_as_its_schema_says_is_named(node, cause):
    with pytest.raises(gs.GraphscopeError, match=rf"^g: it \(\w+\) .*{cause}"):
        load(f"g (float[2] x) => (y) {{ [it] {node} }}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (calling(1, "t = my.F0(a) b = my.F0(t)"), "F0 is recursive"),
        (calling(40, "t = NEXT(a) b = NEXT(t)"), "more than 1,000,000 ops"),
        (calling(70, "b = NEXT(a)"), "over 64 deep"),
        (calling(16, "t = NEXT(a) b = NEXT(t)", f"b = Sum(a{', a' * 2000})"), "once inlined"),
        (f"g (float[1{',1' * 64}] x) => (y) {{ y = Neg(x) }}", "'x' has rank 65"),
    ],
    ids=["recursive", "doubling", "deep", "wide", "rank"],
)
def test_a_model_past_a_limit_is_refused(text, cause):
    with pytest.raises(gs.GraphscopeError, match=cause):
        load(text)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("dims", "cause"),
    [([-1], "negative size"), ([1] * 65, "rank 65"), ([0, 2**62], "limit for one tensor is 64 GB")],
)
def test_a_tensor_of_an_impossible_shape_is_refused(dims, cause, sparse):
    proto = model("g () => (w) {}")
    if sparse:
        values = numpy_helper.from_array(floats(1), "w")
        proto.graph.sparse_initializer.add(values=values, indices=values, dims=dims)
    else:
        proto.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=dims)
    with pytest.raises(gs.GraphscopeError, match=f"tensor 'w' .*{cause}"):
        gs.load(proto)


def test_a_sparse_tensor_cannot_stand_for_gigabytes():
    proto, indices = model("g () => (w) {}"), numpy_helper.from_array(np.array([0]))
    values = numpy_helper.from_array(floats(1), "w")
    proto.graph.sparse_initializer.add(values=values, indices=indices, dims=[10**9])
    with pytest.raises(gs.GraphscopeError, match="'w'.* of zeros"):
        gs.load(proto)


@pytest.mark.parametrize("depth", [40, 50_000])
@pytest.mark.parametrize("level", ["y = If(c) <then_branch = t () => (y) {", "seq("])
def test_deeply_nested_text_is_refused(level, depth, tmp_path):
    text = f"g (bool c) => (y) {{ {level * depth} y = Not(c) {'}>' * depth} }}"
    if level == "seq(":
        text = f"g ({level * 2 * depth} float {')' * 2 * depth} x) => (x) {{}}"
    (tmp_path / "m.txt").write_text(text)
    with pytest.raises(gs.GraphscopeError, match="m.txt: .* nest too deeply"):
        gs.load(tmp_path / "m.txt")


@pytest.mark.parametrize(
    ("constants", "nodes"),
    [
        ("int64 a = {0}, int64 b = {1000000000000}, int64 c = {1}", "y = Range(a, b, c)"),
        ("float[1,1] a = {0}, float[1,1] b = {1e12}, float[1,1] c = {1}", "y = Range(a, b, c)"),
        ("float[1] a = {0}, int64[1] n = {1000000000000}", "y = Tile(a, n)"),
        ("float[1] a = {0}, int64[1] n = {1000000000000}", "y = Expand(a, n)"),
        (
            "int64[2] s = {1000, 1000}",
            "a = ConstantOfShape <value = int64[1] {1}> (s) y = MatMul(a, a)",
        ),
        (
            "float[1,1,1] a = {0}",
            "y = MaxPool <kernel_shape = [2000000001], pads = [1000000000, 1000000000]> (a)",
        ),
    ],
)
def test_folding_leaves_what_would_cost_too_much(constants, nodes):
    trace = gs.record(load(f"g () => (y) <{constants}> {{ {nodes} }}"))
    assert len(trace.at("end").ops()) == 1
    assert [reason.code for reason in refusals(trace, "fold-constants")] == ["too-large"]


def test_folding_has_a_budget_to_which_only_real_weights_add(monkeypatch):
    monkeypatch.setattr(budget, "BASE_BYTES", 10_000)
    chain = "b = Sin(a) c = Cos(b) y = Exp(c)"
    made = load(f"g () => (y) <int64[1] s = {{1000}}> {{ a = ConstantOfShape(s) {chain} }}")
    assert gs.compile(made).graph.kinds() == ["Cos", "Exp"]  # each result takes 4,000 bytes
    assert gs.compile(load(f"g () => (y) {{ {chain} }}", a=floats(1000))).graph.kinds() == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(int64[2000000000] s) => (y) { y = ConstantOfShape(s) }", "rank 2,000,000,000"),
        (
            "(float[1] x) => (y) <int64[2] s = {4611686018427387904, 4}> { y = Expand(x, s) }",
            "impossible shape",
        ),
        (
            "(float[1,1,2,2] x) => (y) "
            "{ y = graphscope.PriorBox <fixed_size = [1.0], density = [1e9]> (x, x) }",
            "boxes in each cell",
        ),
    ],
)
def test_inference_refuses_a_result_that_cannot_exist(text, cause):
    (reason,) = refusals(gs.record(load(f"g {text}")), "infer-shapes")
    assert reason.code == "invalid-op" and cause in reason.text


def test_loops_within_loops_are_inferred_without_trying_every_combination():
    body = """z = Constant <value_floats = [1.0]> ()  n = Constant <value_int = 2> ()
        b = Loop(n, , z) <body = b (int64 i, bool c, float[1] s) => (bool c, float[?] o) {
            t = NEXT(s)  o = Concat <axis = 0> (t, s) }>"""
    graph = gs.record(load(calling(25, body)), disable=["simplify"]).at("infer-shapes")
    assert graph.value(graph.outputs()[0].inputs[0]).dtype == "float32"


def test_bodies_that_inlining_nests_too_deeply_for_a_file_are_not_saved(tmp_path):
    level = "b = If(a) <else_branch = e () => (b) { b = Neg(a) }, then_branch = t () => (b) {"
    graph = load(calling(4, level * 10 + "b = NEXT(a)" + "}>" * 10))
    with pytest.raises(gs.GraphscopeError, match="30 levels"):
        gs.save(graph, tmp_path / "m.onnx")


def test_a_chain_longer_than_the_recursion_limit_compiles_runs_and_saves(tmp_path):
    count, x = 2 * sys.getrecursionlimit(), floats(2)
    nodes = " ".join(f"[same] x{n + 1} = Sin(x{n})" for n in reversed(range(count)))
    gs.save(load(f"g (float[2] x0) => (x{count}) {{ {nodes} }}"), tmp_path / "m.onnx")
    (result,) = gs.compile(gs.load(tmp_path / "m.onnx")).run({"x0": x}).values()
    for _ in range(count):
        x = np.sin(x)
    np.testing.assert_allclose(result, x, rtol=1e-3)


@pytest.mark.filterwarnings("ignore:.*not in the UTF-8 encoding")
def test_names_that_are_not_utf8_still_join_up(cli, tmp_path):
    text = f"""g (float[QQ] xQQ) => (float[QQ] yQQ) {{ [nQQ] yQQ = my.FQQ <kQQ = 2.0> (xQQ) }}
        {FUNCTION} FQQ <kQQ> (aQQ) => (bQQ) {{ bQQ = LeakyRelu <alpha: float = @kQQ> (aQQ) }}"""
    data = model(text, domains=', "my" : 1').SerializeToString().replace(b"QQ", b"\xff\x1b")
    (tmp_path / "m.onnx").write_bytes(data)
    results = gs.compile(gs.load(tmp_path / "m.onnx")).run({"x\\xff\x1b": np.float32([-1, 1])})
    assert results["y\\xff\x1b"].tolist() == [-2, 1]
    result = cli("run", "m.onnx", "-o", "out.npz")
    assert result.code == 0 and "\x1b" not in result.out + result.err
    assert list(np.load(tmp_path / "out.npz")) == ["y\\xff\\x1b"]


def test_an_attribute_that_is_passed_on_unread_cannot_name_a_file():
    tensor = numpy_helper.from_array(floats(2))
    onnx.external_data_helper.set_external_data(tensor, "elsewhere")
    proto = model("g (float[2] x) => (y) { y = my.Warp(x) }")
    proto.graph.node[0].attribute.append(helper.make_attribute("tables", [tensor]))
    with pytest.raises(gs.GraphscopeError, match="'tables' of warp1 may not hold external data"):
        gs.load(proto)
