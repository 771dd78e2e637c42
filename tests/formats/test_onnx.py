import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import graphscope as gs
from support import assert_outputs, floats, model, oracle

X = {"x": floats(3, 2)}
MODELS = {
    "functions": model(
        """g (float[3,2] x) => (float[3,2] y, float[3,2] z) {
            t = local.Twice(x)
            y, z = local.Pair <slope = 0.5> (t) }
        <domain: "local", opset_import: ["" : 17]>
        Leak <slope: float = 0.25> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }
        <domain: "local", opset_import: ["" : 17, "local" : 1]>
        Twice (a) => (b) { t = local.Leak(a)  b = local.Leak(t) }
        <domain: "local", opset_import: ["" : 17, "local" : 1]>
        Pair <slope> (a) => (b, c) { b = local.Leak <slope: float = @slope> (a)  c = Neg(b) }""",
        domains=', "local" : 1',
    ),
    "scan": model("""g (float[3,2] x) => (float[3] last, float[3,2] all)
        <float[3] zero = {0, 0, 0}> {
        k = ReduceSum <keepdims = 0> (x)
        last, all = Scan(zero, x) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_input_directions = [1], scan_output_axes = [1],
            body = b (float[3] s, float[3] item) => (float[3] next, float[3] out) {
                next = Add(s, item)  out = Mul(next, k) }> }"""),
    "nested captures": model("""g (float[3,2] x) => (float[3,2] y, float[?,3,2] each)
        <int64 n = {3}, int64 one = {1}> {
        e = Exp(x)
        y, each = Loop(n, , x) <body = b (int64 i, bool c, float[3,2] s)
            => (bool go, float[3,2] next, float[3,2] out) {
            go = Identity(c)  second = Equal(i, one)  out = Identity(e)
            next = If(second) <then_branch = t () => (float[3,2] r) { r = Identity(e) },
                               else_branch = f () => (float[3,2] r) { r = Add(s, x) }> }> }"""),
    "sequences": model("""g (float[3,2] x) => (float[3,2] y) {
        parts = SplitToSequence(x)  joined = ConcatFromSequence <axis = 0> (parts)
        y = Relu(joined) }"""),
    "literals": model("""g (float[3,2] x) => (float[3,2] y, int64[2] n) {
        c = Constant <value_floats = [1.5, -2.0]> ()  n = Constant <value_ints = [4, 5]> ()
        y = Mul(x, c) }"""),
    "no ops": model("g (float[3,2] x) => (float[3,2] x) {}"),
}


@pytest.mark.parametrize("backend", ["onnxruntime", "numpy", "npu"])
@pytest.mark.parametrize("name", MODELS)
def test_runs_like_onnx_runtime(name, backend):
    program = gs.compile(gs.load(MODELS[name]), backends=[backend])
    assert_outputs(program.run(X), oracle(MODELS[name], X))


@pytest.mark.parametrize("at", ["start", "end"])
@pytest.mark.parametrize("name", MODELS)
def test_exports_a_valid_model_with_the_same_results(name, at, tmp_path):
    gs.save(gs.record(gs.load(MODELS[name])).at(at), tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert_outputs(oracle(tmp_path / "m.onnx", X), oracle(MODELS[name], X))


def test_nodes_may_be_out_of_order_unnamed_or_named_alike():
    graph = gs.load(
        model("""g (float[2] x) => (float[2] y) {
        [relu1] y = Neg(b)  [relu1] b = Exp(a)  a = Relu(x) }""")
    )
    assert [(op.kind, op.name) for op in graph.ops()] == [
        ("Relu", "relu2"),
        ("Exp", "relu1_2"),
        ("Neg", "relu1"),
    ]


def test_a_sparse_initializer_is_a_constant():
    proto = model("g (float[3,2] x) => (float[3,2] y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    indices = numpy_helper.from_array(np.array([[0, 1], [2, 0]]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [3, 2]))
    assert_outputs(gs.compile(gs.load(proto)).run(X), oracle(proto, X))


def test_an_unknown_op_survives_a_trace_and_an_export_with_every_attribute(tmp_path):
    node = helper.make_node(
        "Warp", ["x", "", "x"], ["y"], "warp", domain="com.example",
        i=1, f=1.0, zero=-0.0, inf=float("inf"), s="é", blob=b"\xff", ss=["a", "b"], fs=[1.0, 2.0],
        t=numpy_helper.from_array(floats(40)), tp=helper.make_tensor_type_proto(1, [2]),
    )  # fmt: skip
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in "xy")
    trace = gs.record(gs.load(helper.make_model(helper.make_graph([node], "g", [x], [y]))))
    trace.save(tmp_path / "t.gstrace")
    gs.save(gs.open_trace(tmp_path / "t.gstrace").at("end"), tmp_path / "m.onnx")
    assert (
        onnx.load(tmp_path / "m.onnx").graph.node[0].SerializeToString() == node.SerializeToString()
    )


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_reads_as_people_save_it(encoding, newline, tmp_path):
    text = "# é\ng\n(float[2] x) => (float[2] y) {\n# no Neg\ny = Relu(x)\n}\n"
    (tmp_path / "a model.txt").write_text(text, encoding, newline=newline)
    assert gs.load(tmp_path / "a model.txt").kinds() == ["Relu"]
