"""An export keeps what its source had: metadata, quantisation, and the checker's approval."""

from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import graphscope as gs
from support import assert_outputs, floats, model, oracle, public_folder

SECRET = "/home/someone/net.py"


def exported(proto, tmp_path, *, compiled=True):
    graph = gs.load(proto)
    gs.save(gs.compile(graph).graph if compiled else graph, path := tmp_path / "out.onnx")
    onnx.checker.check_model(path, full_check=True)
    return onnx.load(path)


def describe(message, label):
    message.doc_string = f"{label} in {SECRET}"
    message.metadata_props.add(key="origin", value=f"{SECRET}: {label}")
    message.metadata_props.add(key=label, value="1")


def description(message):
    return message.doc_string, {each.key: each.value for each in message.metadata_props}


@pytest.fixture
def described():
    proto = model(
        """g (float[1,2,4,4] x, bool flag) => (float[1,2,4,4] y) <float[1,2,4,4] n, float[2] s> {
        [conv] c = Conv<group = 1>(x, w)
        [bn] n = BatchNormalization(c, s, s, s, s)
        [mul] m = Mul(n, n)
        [choose] y = If(flag) <
            then_branch = a () => (float[1,2,4,4] p) { [inner] p = Add(m, k) },
            else_branch = b () => (float[1,2,4,4] q) { q = Neg(m) }>
        }""",
        ir=10,
        w=floats(2, 2, 1, 1),
        s=floats(2, low=1, high=2),
        k=floats(4),
        n_scale=np.float32([0.5]),
    )
    graph, branch = proto.graph, proto.graph.node[3].attribute[0].g
    parts = (*graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer)
    for message in (graph, branch, *branch.node, *parts):
        describe(message, f"{type(message).__name__}-{message.name}")
    proto.doc_string, proto.domain, proto.model_version = f"from {SECRET}", "org.example", 7
    graph.node[0].attribute[0].doc_string = "one group"
    graph.input[0].type.denotation = "IMAGE"
    graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_CHANNEL"
    annotation = graph.quantization_annotation.add(tensor_name="n")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="n_scale")
    return proto


def by_name(messages):
    return {message.name: message for message in messages}


def test_loading_and_saving_keeps_all_metadata(described, tmp_path):
    saved = exported(described, tmp_path, compiled=False)
    assert (saved.doc_string, saved.domain, saved.model_version) == (
        described.doc_string,
        "org.example",
        7,
    )
    assert description(saved.graph) == description(described.graph)
    for part in ("node", "input", "output", "value_info", "initializer"):
        found = by_name(getattr(saved.graph, part))
        for message in getattr(described.graph, part):
            assert description(found[message.name]) == description(message), message.name
    assert saved.graph.input[0] == described.graph.input[0]
    assert saved.graph.node[0].attribute == described.graph.node[0].attribute
    assert saved.graph.quantization_annotation == described.graph.quantization_annotation
    ours, theirs = (by_name(m.graph.node[3].attribute)["then_branch"].g for m in (saved, described))
    assert description(ours) == description(theirs)
    assert description(ours.node[0]) == description(theirs.node[0])


def test_a_rewritten_op_inherits_from_those_that_it_replaces(described, tmp_path):
    saved = exported(described, tmp_path)
    assert [node.op_type for node in saved.graph.node] == ["Conv", "Mul", "If"]
    conv, bn = (description(node) for node in described.graph.node[:2])
    assert description(saved.graph.node[0]) == (conv[0], bn[1] | conv[1])
    assert description(by_name(saved.graph.value_info)["n"])[0].startswith("ValueInfoProto-n")
    # Nothing reads the scale, so only the annotation keeps it in the file.
    assert saved.graph.quantization_annotation == described.graph.quantization_annotation
    assert numpy_helper.to_array(by_name(saved.graph.initializer)["n_scale"]).tolist() == [0.5]


def test_a_trace_holds_none_of_it(described, cli, tmp_path):
    onnx.save(described, tmp_path / "m.onnx")
    for extra in ([], ["--with", "onnxruntime"]):
        assert cli("record", "m.onnx", "-o", "t.gstrace", *extra).code == 0
        assert "someone" not in (tmp_path / "t.gstrace").read_text()


@pytest.mark.parametrize("source", ["m.onnx", "m.textproto"])
def test_an_anonymous_report_holds_none_of_it(source, cli, tmp_path):
    proto = model("g (float[2] x) => (float[2] y) { [neg] n = Neg(x) [add] y = Add(n, w) }", ir=10)
    proto.graph.initializer.append(numpy_helper.from_array(floats(2), "w"))
    graph = proto.graph
    for message in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        describe(message, "part")
    proto.doc_string = SECRET
    onnx.save(proto, tmp_path / source)
    flags = "--plugin", "sample:swapped-sub", "--reduce", "report", "--anonymise"
    assert cli("verify", source, *flags).code == 1
    files = list((tmp_path / "report").iterdir())
    assert files and not any(b"someone" in path.read_bytes() for path in files)


def test_the_ops_of_a_real_export_keep_their_stack_traces(tmp_path):
    path = public_folder() / "exports/bert/model.onnx"
    saved = exported(onnx.load(path), tmp_path)
    assert len(saved.graph.node) < len(onnx.load(path).graph.node)
    assert all("namespace" in description(node)[1] for node in saved.graph.node)


QUANTIZED = """g (float[2,16] x) => (float[2,16] y, float[2,16] z, float[2,16] v) {
    q = QuantizeLinear(x, scale, zero)
    a = DequantizeLinear(q, scale, zero)
    b = DequantizeLinear(q, scale, zero)
    w = DequantizeLinear(w8, scale, zero)
    y = MatMul(a, w)
    fq = QuantizeLinear(trained, scale, zero)
    f = DequantizeLinear(fq, scale, zero)
    z = MatMul(b, f)
    wide = Cast<to = 1>(v8)
    product = MatMul(x, wide)
    v = Div(product, scale)
}"""


def test_a_quantised_model_keeps_its_weights_and_its_pairs(tmp_path):
    w8, v8 = (floats(16, 16, seed=n, low=-100, high=100).astype(np.int8) for n in (1, 2))
    constants = {"scale": np.float32(0.02), "zero": np.int8(0), "trained": floats(16, 16)}
    proto = model(QUANTIZED, w8=w8, v8=v8, **constants)
    saved = exported(proto, tmp_path)
    assert Counter((n.op_type, *n.input) for n in saved.graph.node) == Counter(
        (n.op_type, *n.input) for n in proto.graph.node
    )
    assert by_name(saved.graph.initializer) == by_name(proto.graph.initializer)
    feeds = {"x": floats(2, 16)}
    assert_outputs(gs.compile(gs.load(proto)).run(feeds), oracle(proto, feeds))


def test_onnx_runtime_finds_the_same_integer_kernels_in_an_exported_model(tmp_path):
    import onnxruntime as ort

    def optimised_kinds(path):
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
        ort.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        return Counter(node.op_type for node in onnx.load(tmp_path / "optimised.onnx").graph.node)

    source = public_folder() / "onnx/yunet-s-qdq/model.onnx"
    gs.save(gs.compile(gs.load(source)).graph, tmp_path / "out.onnx")
    before, after = optimised_kinds(source), optimised_kinds(tmp_path / "out.onnx")
    assert after["QLinearConv"] == before["QLinearConv"] > 0


# The last window would start in the padding. Runtimes drop it, and before opset 22 onnx does not.
POOL = "<kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1>(x)"
DISPUTED = {
    "an output": f"y = MaxPool{POOL}",
    "an inner value": f"p = AveragePool{POOL} r = Relu(p) y = Neg(r)",
    "a size that is folded": f"p = MaxPool{POOL} s = Shape(p) e = Expand(one, s) y = Sub(p, e)",
    "VALID padding": """
        p = MaxPool<kernel_shape = [1], strides = [3], auto_pad = "VALID", ceil_mode = 1>(x)
        s = Shape(p) e = Expand(one, s) y = Sub(p, e)""",
    "in a body": f"""y = If(flag) <
        then_branch = a () => (float[1,1,?] p) {{ m = MaxPool{POOL} p = ReduceMax(m) }},
        else_branch = b () => (float[1,1,?] q) {{ q = ReduceMax(x) }}>""",
}


@pytest.mark.parametrize("opset", [13, 21, 22])
@pytest.mark.parametrize("where", DISPUTED)
def test_a_size_that_onnx_infers_wrongly_does_not_fail_the_checker(where, opset, tmp_path):
    text = f"g (float[1,1,5] x, bool flag) => (float[1,1,?] y) {{ {DISPUTED[where]} }}"
    proto = model(text, opset, ir=10, one=np.float32([1]))
    onnx.checker.check_model(proto, full_check=True)
    feeds = {"x": floats(1, 1, 5), "flag": np.array(True)}
    assert_outputs(oracle(exported(proto, tmp_path), feeds), oracle(proto, feeds))


@pytest.mark.parametrize("include_pad", [0, 1])
def test_a_pool_that_drops_a_window_on_one_axis_and_adds_one_on_another(include_pad, tmp_path):
    settings = "kernel_shape = [2, 3], strides = [2, 2], pads = [1, 0, 1, 0], ceil_mode = 1"
    body = f"""p = AveragePool<{settings}, count_include_pad = {include_pad}>(x)
        s = Shape(p) zeros = ConstantOfShape(s) y = Sub(zeros, p)"""
    proto, feeds = (
        model(f"g (float[1,1,5,6] x) => (float[1,1,?,?] y) {{ {body} }}"),
        floats(1, 1, 5, 6),
    )
    assert_outputs(oracle(exported(proto, tmp_path), {"x": feeds}), oracle(proto, {"x": feeds}))


def test_a_model_that_onnx_text_cannot_hold_is_refused(tmp_path):
    proto = model(
        "g (float[2] x) => (float[2] y) { d = DequantizeLinear(w, x) y = Neg(d) }", 21, 10
    )
    proto.graph.initializer.append(helper.make_tensor("w", onnx.TensorProto.INT4, [2], [1, 2]))
    with pytest.raises(gs.GraphscopeError, match="name it .textproto or .onnx"):
        gs.save(gs.load(proto), tmp_path / "m.onnxtxt")
    assert not list(tmp_path.iterdir())
