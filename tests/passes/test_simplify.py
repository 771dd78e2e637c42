"""Forms and types that the random graphs do not reach."""

import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.formats.onnx.writer import model_from_graph
from support import assert_outputs, floats, model, oracle, refusals


def simplified(proto, *feeds, tolerance=1e-5):
    program = gs.compile(gs.load(proto))
    exported = model_from_graph(program.graph)
    onnx.checker.check_model(exported, full_check=True)
    for each in feeds:
        for actual in (program.run(each), oracle(exported, each)):
            assert_outputs(actual, oracle(proto, each), tolerance, tolerance)
    return program.graph.kinds()


GELU = "d = Div(x, r)  e = Erf(d)  a = Add(e, one)  m = Mul(x, a)  y = Mul(m, half)"
NORM = """m = ReduceMean <axes = [1]> (x)  d = Sub(x, m)  s = Mul(d, d)
    v = ReduceMean <axes = [1]> (s)  p = Add(v, half)  q = Sqrt(p)  y = Div(d, q)"""


def written_out(body, dtype, opset=17):
    kind = {"float16": "float16", "float32": "float", "float64": "double"}[dtype]
    numbers = {"r": 2**0.5, "one": 1, "half": 0.5}
    weights = {name: np.array(number, dtype) for name, number in numbers.items()}
    return model(f"g ({kind}[n,8] x) => ({kind}[n,8] y) {{ {body} }}", opset, **weights)


@pytest.mark.parametrize(("body", "kind"), [(GELU, "Gelu"), (NORM, "LayerNormalization")])
def test_half_floats_fuse(body, kind):
    feeds = {"x": floats(3, 8).astype(np.float16)}
    assert simplified(written_out(body, "float16", 13), feeds, tolerance=4e-3) == [kind]


def test_a_norm_in_float64_is_not_narrowed():
    proto = written_out(NORM, "float64")
    assert len(simplified(proto, {"x": floats(3, 8).astype(float)}, tolerance=1e-14)) == 7
    assert {reason.code for reason in refusals(gs.record(gs.load(proto)))} == {"dtype"}


@pytest.mark.parametrize(("opset", "domain"), [(13, "graphscope"), (20, "")])
def test_an_op_that_the_opset_lacks_is_exported_as_a_function(opset, domain, tmp_path):
    (tmp_path / "d.toml").write_text('name = "d"\n[ops]\nGelu = {}')
    graph = gs.load(written_out(GELU, "float32", opset))
    program = gs.compile(graph, backends=[tmp_path / "d.toml"])
    exported = model_from_graph(program.graph)
    assert [(node.op_type, node.domain) for node in exported.graph.node] == [("Gelu", domain)]
    assert [function.name for function in exported.functions] == ["Gelu"] * bool(domain)
    assert program.islands[0].backend == "d"
    assert gs.compile(gs.load(exported)).graph.kinds() == ["Gelu"]


def test_weights_that_float16_would_lose_are_not_folded():
    text = "g (float16[1,1,2] x) => (float16[1,1,2] y) { t = Conv(x, w) y = Mul(t, c) }"
    proto = model(text, w=np.full((1, 1, 1), 1e-4, np.float16), c=np.array(1e-3, np.float16))
    assert [reason.code for reason in refusals(gs.record(gs.load(proto)))] == ["underflow"]


def test_sizes_with_the_same_name_are_not_taken_to_be_equal():
    text = """g (float[n,n] x, float[n,n] like) => (float[?,?] y) {
        s = Shape(like)  y = Reshape(x, s) }"""
    assert "Reshape" in simplified(model(text), {"x": floats(2, 6), "like": floats(3, 4)})


def test_a_size_is_followed_through_other_ops():
    text = """g (float[b,s,8] x) => (float[?,?,?,?] y)
        <int64[1] zero = {0}, int64[1] two = {2}, int64[2] heads = {2, 4}> {
        all = Shape(x)  lead = Slice(all, zero, two)  to = Concat <axis = 0> (lead, heads)
        p = MatMul(x, w)  t = Add(p, x)  y = Reshape(t, to) }"""
    feeds = [{"x": floats(*shape, 8)} for shape in ((2, 3), (1, 5), (0, 2))]
    assert simplified(model(text, w=floats(8, 8)), *feeds) == ["MatMul", "Add", "Reshape"]


def test_a_shape_decides_an_if_whose_branch_then_fuses_with_what_is_outside():
    text = """g (float[n,1,3] x) => (float[?,?,?] y) <int64 one = {1}, float six = {6}> {
        s = Shape(x)  size = Gather(s, one)  single = Equal(size, one)  r = Relu(x)
        y = If(single) <then_branch = t () => (float[?,?,?] a) { a = Clip(r, , six) },
                        else_branch = f () => (float[?,?,?] b) { b = Neg(r) }> }"""
    assert simplified(model(text), {"x": floats(2, 1, 3, low=-9, high=9)}) == ["Clip"]


def test_rules_fire_inside_a_loop_on_constants_from_outside():
    text = f"""g (float[2,8] start, int64 turns) => (float[2,8] last) {{
        last = Loop(turns, , start) <body = b (int64 i, bool go, float[2,8] x)
            => (bool on, float[2,8] y) {{ on = Identity(go)  {GELU} }}> }}"""
    numbers = {"r": 2**0.5, "one": 1, "half": 0.5}
    proto = model(text, **{name: np.float32(number) for name, number in numbers.items()})
    assert simplified(proto, {"start": floats(2, 8), "turns": np.array(3)}) == ["Loop", "Gelu"]


@pytest.mark.parametrize(
    ("opset", "length", "node"),
    [
        (17, 5, "MaxPool <kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1> (x)"),
        (17, 1, "MaxPool <kernel_shape = [2], strides = [2]> (x)"),
        (10, 3, "Squeeze <axes = [1, 0]> (x)"),
        (17, 3, "ConvTranspose <output_shape = [6], strides = [2]> (x, w)"),
        (17, 10, "Resize(x, , scales)"),
        (9, 3, "Unsqueeze <axes = [-1]> (x)"),
        (17, 2, 'Einsum <equation = "bij,bjk->bik"> (x, many)'),
        (17, 5, "Slice(x, back, largest, back, back)"),
    ],
)
def test_a_size_that_onnx_infers_wrongly_is_not_folded_in(opset, length, node):
    text = f"g (float[1,1,{length}] x) => (int64[?] y) {{ t = {node}  y = Shape(t) }}"
    proto = model(
        text,
        opset,
        w=floats(1, 1, 2),
        scales=np.float32([1, 1, 0.7]),
        many=floats(3, 2, 4),
        back=np.array([-1]),
        largest=np.array([2**63 - 1]),
    )
    feeds = {"x": floats(1, 1, length)}
    assert_outputs(gs.compile(gs.load(proto)).run(feeds), oracle(proto, feeds))


def test_unknown_ops_are_never_merged():
    text = "g (float[2] x) => (float[2] a, float[2] b) { a = my.Draw(x)  b = my.Draw(x) }"
    trace = gs.record(gs.load(model(text, domains=', "my" : 1')))
    assert trace.at("end").kinds() == ["Draw", "Draw"]
    assert [reason.code for reason in refusals(trace, "merge-duplicates")] == ["unknown-op"]


def test_an_invalid_op_is_refused_and_does_not_fail_the_rule():
    text = """g (float[2,3] x) => (float[?,?] y) {
        t = Transpose <perm = [0, 1, 2, 3]> (x)  y = Transpose <perm = [4, 3, 2, 1, 0]> (t) }"""
    assert gs.record(gs.load(model(text))).status == "ok"


def test_two_equal_sequences_stay_two_outputs():
    text = """g (float[3] x) => (seq(float[3]) y, seq(float[3]) z) {
        y = SequenceConstruct(x)  z = SequenceConstruct(x) }"""
    assert simplified(model(text, 13)) == ["SequenceConstruct"] * 2


def test_sizes_declared_before_the_batch_was_made_free_are_not_trusted():
    text = """g (float[n,3] x) => (float[?,?] z) <float[1,3] y, int64[2] row = {1, -1}> {
        y = com.microsoft.Gelu(x)  z = Reshape(y, row) }"""
    proto, feeds = model(text, domains=', "com.microsoft" : 1'), {"x": floats(3, 3)}
    assert_outputs(gs.compile(gs.load(proto)).run(feeds), oracle(proto, feeds))


def test_a_loop_may_change_the_rank_of_what_it_carries():
    text = """g (float[2] x, int64 turns) => (int64[?] ranks) <int64[1] zero = {0}> {
        last, ranks = Loop(turns, , x) <body = b (int64 i, bool go, float[2] t)
            => (bool on, float[] next, int64 rank) {
            on = Identity(go)  next = Unsqueeze(t, zero)  s = Shape(t)  rank = Size(s) }> }"""
    feeds = {"x": floats(2), "turns": np.array(3)}
    assert gs.compile(gs.load(model(text))).run(feeds)["ranks"].tolist() == [1, 2, 3]


def test_one_channel_that_would_underflow_is_enough():
    text = (
        "g (float16[1,2,1] x) => (float16[1,2,1] y) { t = Conv <group = 2> (x, w) y = Mul(t, c) }"
    )
    proto = model(text, w=np.float16([[[1]], [[1e-4]]]), c=np.float16([[1], [2e-4]]))
    assert simplified(proto, {"x": np.float16([[[1], [6e4]]])}) == ["Conv", "Mul"]


def test_a_constant_behind_a_cast_like_is_seen_by_the_rules():
    text = """g (float[2] x) => (float[2] y) <int64 one = {1}> {
        c = CastLike(one, x)  t = Mul(x, c)  y = Neg(t) }"""
    assert simplified(model(text), {"x": floats(2)}) == ["Neg"]


def test_what_runtimes_disagree_on_is_left_to_the_backend():
    proto = model("g () => (int64[1] y) { y = ArgMax(c) }", c=np.float32([1, np.nan, 3]))
    assert simplified(proto, {}) == ["ArgMax"]
