import graphscope as gs
from graphscope.testing import parse
from support import assert_outputs, floats, model, oracle


def test_a_dead_chain_goes():
    graph = parse("g (float[2] x) => (float[2] y) { a = Exp(x) b = Neg(a) y = Relu(x) }")
    assert gs.compile(graph).graph.kinds() == ["Relu"]


def test_a_dead_unknown_op_stays():
    graph = parse("g (float[2] x) => (float[2] y) { a = my.Log(x) y = Relu(x) }")
    assert gs.compile(graph).graph.kinds() == ["Log", "Relu"]


def test_what_only_a_dead_op_in_a_body_read_goes_too():
    graph = parse("""g (float[2] x, bool c) => (float[2] y) {
        e = Exp(x)
        y = If(c) <then_branch = t () => (float[2] a) { dead = Neg(e) a = Relu(x) },
                   else_branch = f () => (float[2] b) { b = Abs(x) }> }""")
    assert sorted(gs.compile(graph).graph.kinds()) == ["Abs", "If", "Relu"]


def test_outputs_keep_their_names_when_identities_go(tmp_path):
    proto = model("""g (float[2] x) => (float[2] a, float[2] b, float[2] c) {
        a = Relu(x)  b = Identity(a)  c = Identity(x) }""")
    program, feeds = gs.compile(gs.load(proto)), {"x": floats(2)}
    assert program.graph.kinds() == ["Relu"]
    assert_outputs(program.run(feeds), oracle(proto, feeds))
    gs.save(program.graph, tmp_path / "m.onnx")
    assert_outputs(oracle(tmp_path / "m.onnx", feeds), oracle(proto, feeds))
