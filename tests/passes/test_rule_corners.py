"""Valid models at the edges of the rules: old opsets, added axes, and empty or dynamic sizes."""

import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.formats.onnx.writer import export_model
from support import assert_outputs, floats, model, oracle, refusals


def compiled(proto, *feeds, **options):
    """The program, once it and its export have given ONNX Runtime's outputs for each of `feeds`."""
    program = gs.compile(gs.load(proto), **options)
    exported = export_model(program.graph)
    onnx.checker.check_model(exported, full_check=True)
    for each in feeds:
        assert_outputs(program.run(each), oracle(proto, each))
        assert_outputs(oracle(exported, each), oracle(proto, each))
    return program


def refusal_codes(proto):
    return [reason.code for reason in refusals(gs.record(gs.load(proto)), "apply-rules")]


OVER_RMS = """s = Mul(d, d)  v = ReduceMean <axes = [2]> (s)
    p = Add(v, epsilon)  r = Sqrt(p)  y = Div(d, r)"""
NORMS = {
    "LayerNormalization": f"h = Neg(x)  m = ReduceMean <axes = [2]> (h)  d = Sub(h, m)  {OVER_RMS}",
    "RMSNormalization": f"d = Neg(x)  {OVER_RMS}",
}


@pytest.mark.parametrize("opset", [7, 8, 9, 10, 11])
@pytest.mark.parametrize("kind", NORMS)
def test_a_norm_after_another_op_runs_at_an_old_opset(kind, opset):
    text = f"g (float[n,4,8] x) => (float[n,4,8] y) {{ {NORMS[kind]} }}"
    proto = model(text, opset, epsilon=np.float32(0.01))
    program = compiled(proto, {"x": floats(1, 4, 8)}, {"x": floats(3, 4, 8)})
    assert program.graph.kinds() == ["Neg", kind]
    assert [island.backend for island in program.islands] == ["onnxruntime"]


@pytest.mark.parametrize("kind", NORMS)
def test_a_norm_in_a_branch_runs_at_an_old_opset(kind):
    text = f"""g (float[2,4,8] x, bool c) => (float[2,4,8] z) {{
        z = If(c) <then_branch = t () => (float[2,4,8] y) {{ {NORMS[kind]} }},
                   else_branch = f () => (float[2,4,8] b) {{ b = Abs(x) }}> }}"""
    proto = model(text, 9, epsilon=np.float32(0.01))
    assert kind in compiled(proto, {"x": floats(2, 4, 8), "c": np.array(True)}).graph.kinds()


def test_a_layer_with_a_negative_axis_runs_after_another_op_at_an_old_opset():
    signature = "g (float[2,3] x) => (float[2,3] y)"
    layer = "y = graphscope.MVN <axes = [-1], normalize_variance = 0> (h)"
    proto = model(f"{signature} {{ h = Neg(x)  {layer} }}", 10, domains=', "graphscope" : 1')
    plain = model(f"{signature} {{ h = Neg(x)  m = ReduceMean <axes = [1]> (h)  y = Sub(h, m) }}")
    program, feeds = gs.compile(gs.load(proto)), {"x": floats(2, 3)}
    assert [island.backend for island in program.islands] == ["onnxruntime"]
    assert_outputs(program.run(feeds), oracle(plain, feeds))


@pytest.mark.parametrize("between", ["Sub(t, c)", "Div(c, t)", "Max(t, c)"])
@pytest.mark.parametrize("perm", ["<perm = [0, 2, 3, 1]>", "<perm = [3, 2, 1, 0]>", ""])
def test_a_constant_that_adds_an_axis_keeps_two_transposes_apart(between, perm):
    text = f"""g (float[4,5,3] x) => (float[?,?,?,?] y) {{
        t = Transpose <perm = [2, 0, 1]> (x)  s = {between}  y = Transpose {perm} (s) }}"""
    proto = model(text, c=floats(1, 3, 1, 1))
    assert compiled(proto, {"x": floats(4, 5, 3)}).graph.kinds().count("Transpose") == 2
    assert refusal_codes(proto) == ["broadcasts"]


def padded_pool(kind, height, window, opset=17):
    text = f"""g (float[1,2,{height},4] x) => (float[?,?,?,?] y)
        <int64[8] pads = {{0, 0, 1, 1, 0, 0, 1, 1}}> {{
        r = Relu(x)  p = Pad(r, pads)  y = {kind} <kernel_shape = [{window}, 3]> (p) }}"""
    return model(text, opset)


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(("height", "window"), [(0, 2), (0, 3), ("h", 2)])
def test_a_pad_that_may_fill_an_empty_axis_stays_before_a_pool(kind, height, window):
    proto = padded_pool(kind, height, window)
    assert compiled(proto, {"x": floats(1, 2, 0, 4)}).graph.kinds() == ["Relu", "Pad", kind]
    assert refusal_codes(proto) == ["pad-too-wide"]


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(("height", "window"), [(1, 2), ("h", 3)])
def test_a_pad_is_folded_into_a_pool_whose_windows_need_data(kind, height, window):
    proto = padded_pool(kind, height, window)
    assert compiled(proto, {"x": floats(1, 2, 1, 4)}).graph.kinds() == ["Relu", kind]


@pytest.mark.parametrize("backend", ["onnxruntime", "numpy"])
@pytest.mark.parametrize("height", [0, "h"])
def test_a_conv_pads_an_empty_axis_itself(height, backend):
    text = f"""g (float[1,2,{height},4] x) => (float[?,?,?,?] y)
        <int64[8] pads = {{0, 0, 1, 1, 0, 0, 1, 1}}> {{ p = Pad(x, pads)  y = Conv(p, w, b) }}"""
    proto = model(text, w=floats(3, 2, 2, 2), b=floats(3))
    assert compiled(proto, {"x": floats(1, 2, 0, 4)}, backends=[backend]).graph.kinds() == ["Conv"]


def test_a_conv_transpose_of_no_channels_runs_on_numpy():
    text = "g (float[1,0,4] x) => (float[?,?,?] y) { y = ConvTranspose(x, w) }"
    compiled(model(text, w=floats(0, 0, 3)), {"x": floats(1, 0, 4)}, backends=["numpy"])


@pytest.mark.parametrize(("opset", "omitted"), [(11, "none"), (13, "none"), (13, ""), (19, "")])
def test_a_resize_to_computed_sizes_runs_on_onnxruntime(opset, omitted):
    text = f"""g (float[1,2,h,w] x, int64[2] to) => (float[?,?,?,?] y) <int64[2] lead = {{1, 2}}> {{
        sizes = Concat <axis = 0> (lead, to)  y = Resize(x, {omitted}, {omitted}, sizes) }}"""
    proto = model(text, opset, none=np.float32([]))
    program = compiled(proto, {"x": floats(1, 2, 3, 3), "to": np.array([6, 9])})
    assert [island.backend for island in program.islands] == ["onnxruntime"]


def test_a_resize_in_a_branch_takes_its_sizes_from_outside():
    text = """g (float[1,2,3,3] x, int64[4] sizes, bool c) => (float[?,?,?,?] y) {
        y = If(c) <then_branch = t () => (float[?,?,?,?] a) { a = Resize(x, , , sizes) },
                   else_branch = f () => (float[?,?,?,?] b) { b = Abs(x) }> }"""
    feeds = {"x": floats(1, 2, 3, 3), "sizes": np.array([1, 2, 6, 9]), "c": np.array(True)}
    compiled(model(text), feeds)


def test_a_resize_of_unknown_rank_takes_the_rank_that_it_is_given():
    text = """g (float[] x, int64[n] sizes) => (float[] y) {
        t = Tanh(x)  y = Resize(t, , , sizes) }"""
    feeds = {"x": floats(1, 2, 3, 3), "sizes": np.array([1, 2, 6, 9])}
    plain = model(text.replace("float[] x, int64[n]", "float[1,2,3,3] x, int64[4]"))
    assert_outputs(gs.compile(gs.load(model(text))).run(feeds), oracle(plain, feeds))


def test_empty_scales_from_outside_a_body_are_not_exported():
    text = """g (float[1,2,3,3] x, bool c) => (float[?,?,?,?] y)
        <int64[1] last = {-1}, int64[4] sizes = {1, 2, 6, 6}> {
        y = If(c) <else_branch = f () => (float[?,?,?,?] b) { b = Abs(x) },
                   then_branch = t () => (float[?,?,?,?] a) {
            e = Exp(x)  s = ReduceSum(e, last)  d = Div(e, s)  a = Resize(d, , none, sizes) }> }"""
    proto = model(text, none=np.float32([]))
    onnx.checker.check_model(proto, full_check=True)
    compiled(proto, {"x": floats(1, 2, 3, 3), "c": np.array(True)}, backends=["numpy"])
