import signal
import threading

import numpy as np
import onnxruntime
import pytest

import graphscope as gs
from graphscope.testing import parse
from support import assert_outputs, floats, model, oracle, refusals


def test_one_unoptimised_session_is_built_for_each_island_on_the_first_run(monkeypatch):
    program = gs.compile(gs.load("sample:diamond"), backends=["npu"])
    levels, real = [], onnxruntime.InferenceSession

    def spy(source, options, *rest, **keywords):
        if b"slot" in source:  # an island, not a probe of one op
            levels.append(options.graph_optimization_level)
        return real(source, options, *rest, **keywords)

    monkeypatch.setattr(onnxruntime, "InferenceSession", spy)
    for _ in range(2):
        program.run({"image": floats(1, 3, 8, 8)})
    assert levels == [onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL] * 3


def test_numpy_takes_what_onnx_runtime_will_not_load():
    graph = parse(
        "g (float[1,4,2,2] x) => (float[1,4,2,2] y) { t = LRN <size = 2> (x) y = Relu(t) }"
    )
    assert [island.backend for island in gs.compile(graph).islands] == ["numpy", "onnxruntime"]
    assert refusals(gs.record(graph))[0].code == "does-not-load"


def test_a_contrib_op_runs_though_its_result_has_no_known_type():
    text = "g (float[4] x) => (float[4] y) { t = com.microsoft.Gelu(x) u = Relu(t) y = Tanh(u) }"
    proto, feeds = model(text, domains=', "com.microsoft" : 1'), {"x": floats(4)}
    assert_outputs(gs.compile(gs.load(proto), backends=["npu"]).run(feeds), oracle(proto, feeds))


def test_bfloat16_crosses_the_edge_of_an_island():
    text = "g (float[4] x) => (float[8] y) { h = Cast <to = 16> (x) c = Concat <axis = 0> (h, h) "
    proto, feeds = model(text + "y = Cast <to = 1> (c) }"), {"x": floats(4)}
    program = gs.compile(gs.load(proto), backends=["npu"])
    assert len(program.islands) == 3
    assert_outputs(program.run(feeds), oracle(proto, feeds))


def test_an_op_that_nobody_takes_compiles_and_fails_only_when_run():
    program = gs.compile(
        parse("g (float[2] x) => (float[2] y) { [w] y = my.Warp(x) }"), backends=["npu"]
    )
    assert [island.backend for island in program.islands] == ["unsupported"]
    reasons = "npu has no my::Warp kernel; onnxruntime has no .*; numpy has no"
    with pytest.raises(gs.GraphscopeError, match=f"no backend can run w .{reasons}"):
        program.run({"x": np.zeros(2, np.float32)})


def test_int4_crosses_the_edge_of_an_island(tmp_path):
    (tmp_path / "p.toml").write_text('name = "p"\n[ops]\nQuantizeLinear = {}')
    text = """g (float[5] x) => (float[5] y) <float s = {0.25}> {
        q = QuantizeLinear <output_dtype = 22> (x, s)  y = DequantizeLinear(q, s) }"""
    proto, feeds = model(text, opset=21, ir=10), {"x": floats(5)}
    program = gs.compile(gs.load(proto), backends=[tmp_path / "p.toml"])
    assert len(program.islands) == 2
    assert_outputs(program.run(feeds), oracle(proto, feeds))


def test_ctrl_c_stops_a_loop_that_never_ends():
    graph = parse("""g (float[2] x) => (float[2] y) <bool go = {1}> {
        y = Loop("", go, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
            d = Identity(c)  w = Neg(v) }> }""")
    program = gs.compile(graph)
    threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        program.run({"x": floats(2)})


def test_random_ops_in_different_islands_draw_different_numbers():
    text = """g (float[8] x) => (float[8] y, float[8] z) {
        a = RandomUniformLike(x)  y = Relu(a)  b = RandomUniformLike(x)  z = Relu(b) }"""
    program = gs.compile(gs.load(model(text)), backends=["npu"])
    y, z = program.run({"x": floats(8)}).values()
    assert len(program.islands) == 4 and not (y == z).any()


def test_a_dilated_conv_with_same_padding_goes_to_numpy():
    def conv(padding):
        text = f"g (float[1,1,5] x) => (y) {{ y = Conv <dilations = [2], {padding}> (x, w) }}"
        return model(text, w=floats(1, 1, 3))

    feeds = {"x": floats(1, 1, 5)}
    program = gs.compile(gs.load(conv('auto_pad = "SAME_UPPER"')))
    assert_outputs(program.run(feeds), oracle(conv("pads = [2, 2]"), feeds))
