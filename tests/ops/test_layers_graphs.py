"""Layers in graphs: how they are made, saved and exported."""

import numpy as np
import onnx
import pytest

import graphscope as gs
from graphscope.testing import parse
from ops.layer_support import assert_close, feeds_of, graph_of, run_layer
from support import floats, oracle

SSD = """g (float[1,8] loc, float[1,4] conf) => (float[1,1,3,7] y)
    <float[1,2,8] priors = {0, 0, 0.5, 0.5, 0.5, 0.5, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2}> {
    y = %s(loc, conf, priors)
}"""
CALL = 'graphscope.DetectionOutput<keep_top_k = 3, code_type = "CORNER_SIZE", eta = 0.5>'
FEEDS = {"loc": np.full((1, 8), 0.25, "f"), "conf": np.float32([[0.5, 0.5, 0.25, 0.75]])}
ROWS = np.float32(
    [[0, 1, 0.75, 0.75, 0.75, 1.25, 1.25], [0, 1, 0.5, 0.125, 0.125, 0.625, 0.625], [-1] + [0] * 6]
)


def test_text_makes_a_detection_output_that_survives_saving(tmp_path):
    graph = parse(SSD % CALL)
    assert_close(gs.compile(graph).run(FEEDS)["y"][0, 0], ROWS)
    gs.save(graph, tmp_path / "ssd.onnx")
    onnx.checker.check_model(tmp_path / "ssd.onnx")
    loaded = gs.load(tmp_path / "ssd.onnx")
    assert loaded.kinds() == ["DetectionOutput"]
    assert_close(gs.compile(loaded).run(FEEDS)["y"][0, 0], ROWS)


def replacing_with(**attrs):
    @gs.rule("recode", gs.P.op("DetectionOutput", "loc", "conf", "priors"))
    def recode(m, b):
        if "code_type" in m.root.attrs:
            return gs.Refusal("done", "it has a code_type")
        return b.op("DetectionOutput", m["loc"], m["conf"], m["priors"], **attrs)

    graph = parse(SSD % "graphscope.DetectionOutput<keep_top_k = 3>")
    return gs.compile(graph, plugins=[gs.Plugin(api=1, rules=[recode])])


def test_a_builder_makes_a_detection_output_and_checks_its_operands():
    program = replacing_with(keep_top_k=3, code_type="CORNER_SIZE", share_location=True)
    assert_close(program.run(FEEDS)["y"][0, 0], ROWS)
    with pytest.raises(gs.GraphscopeError, match="but 2 priors and 3 classes need 6"):
        replacing_with(num_classes=3)


@pytest.mark.parametrize("results", [1, 2])
def test_a_proposal_has_one_result_or_two(results):
    operands = [floats(1, 2, 3, 3, low=0), floats(1, 4, 3, 3), np.float32([[50, 50, 1]])]
    attrs = {"base_size": 16, "feat_stride": 16, "min_size": 1, "nms_thresh": 0.9}
    attrs |= {"pre_nms_topn": 9, "post_nms_topn": 4, "ratio": [1.0], "scale": [1.0]}
    graph = graph_of("Proposal", operands, attrs, results=results)
    outputs = gs.compile(graph).run(feeds_of(operands))
    assert [y.shape for y in outputs.values()] == [(4, 5), (4,)][:results]


X = floats(2, 3, 4, 5)
HALVES = np.arange(-4, 13, dtype="f") / 2
CHANNELS = [floats(3, 1, 1, seed=seed) for seed in range(4)]  # some ranges are inverted
EXPANDED = {
    "l2-add": ("NormalizeL2", [X], {"axes": [1], "eps": 0.5}),
    "l2-max": ("NormalizeL2", [X], {"axes": [-1, 2], "eps": 6.0, "eps_mode": "max"}),
    "mvn": ("MVN", [X * 300], {"axes": [-2, -1]}),  # its squares overflow in float16
    "mvn-outside": ("MVN", [X], {"axes": [1, 2, 3], "eps": 0.5, "eps_mode": "outside_sqrt"}),
    "mvn-mean": ("MVN", [X], {"axes": [0], "normalize_variance": 0}),
    "channels": ("FakeQuantize", [X, *CHANNELS], {"levels": 256}),
    "ties": ("FakeQuantize", [HALVES, *np.float32([[0], [4], [-8], [8]])], {"levels": 5}),
    "binary": ("FakeQuantize", [HALVES, *np.float32([[1], [1], [-1], [1]])], {"levels": 2}),
}


@pytest.mark.parametrize(
    "opset, dtype", [(7, "f4"), (10, "f2"), (12, "f8"), (13, "f4"), (18, "f2"), (23, "f4")]
)
@pytest.mark.parametrize("case", EXPANDED)
def test_an_exported_function_gives_what_the_kernel_does(case, opset, dtype, tmp_path):
    kind, operands, attrs = EXPANDED[case]
    operands = [x.astype(dtype) for x in operands]
    gs.save(graph_of(kind, operands, attrs, opset), tmp_path / "m.onnx")
    actual = oracle(tmp_path / "m.onnx", feeds_of(operands))["y0"]
    assert_close(actual, run_layer(kind, operands, **attrs), atol=2e-3 if dtype == "f2" else 1e-5)


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("opset", [7, 10, 18])
@pytest.mark.parametrize("case", EXPANDED)
def test_the_runtimes_take_a_layer_that_has_a_function(case, opset, backend):
    kind, operands, attrs = EXPANDED[case]
    program = gs.compile(graph_of(kind, operands, attrs, opset), backends=[backend])
    assert [island.backend for island in program.islands] == [backend]
    assert_close(program.run(feeds_of(operands))["y0"], run_layer(kind, operands, **attrs))


def test_ops_share_a_function_only_if_it_suits_them_all(tmp_path):
    """At opset 10 an axis is counted from the front, and a limit's type decides on a Cast."""
    graph = parse("""<ir_version: 8, opset_import: ["" : 10, "graphscope" : 1]>
    g (float[2,3] a, float[2,3,4] b, float16[1] h, float[1] s) => (
        float[2,3] p, float[2,3,4] q, float[2,3] r, float[2,3] t, float[2,3] u) {
        p = graphscope.MVN<axes = [-1]>(a)
        q = graphscope.MVN<axes = [-1]>(b)
        r = graphscope.MVN<axes = [-1]>(p)
        t = graphscope.FakeQuantize<levels = 2>(a, s, s, s, a)
        u = graphscope.FakeQuantize<levels = 2>(a, h, h, s, a)
    }""")
    gs.save(graph, tmp_path / "m.onnx")
    names = [function.name for function in onnx.load(tmp_path / "m.onnx").functions]
    assert names == ["MVN", "MVN_2", "FakeQuantize", "FakeQuantize_2"]
    feeds = {"a": floats(2, 3), "b": floats(2, 3, 4), "h": np.float16([0.25]), "s": np.float32([0])}
    for name, actual in oracle(tmp_path / "m.onnx", feeds).items():
        assert_close(actual, gs.interpret(graph)(feeds)[name])
