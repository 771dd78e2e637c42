import graphscope as gs
from graphscope.testing import parse
from support import refusals


def steps_of(trace):
    return next(run for run in trace.passes if run.name == "fuse-islands").steps


def test_one_backend_makes_one_island_in_one_step_even_of_unconnected_ops():
    graph = parse(
        "g (float[2] a, float[2] b) => (float[2] y, float[2] z) { y = Relu(a) z = Neg(b) }"
    )
    assert len(steps_of(gs.record(graph))) == 1
    assert [len(island.ops) for island in gs.compile(graph).islands] == [2]


def test_each_attempt_is_a_step_and_the_diamond_is_refused():
    trace = gs.record(gs.load("sample:diamond"), backends=["npu"])
    assert [step.outcome for step in steps_of(trace)] == ["applied", "refused"]
    assert "I3 on onnxruntime" in refusals(trace, "fuse-islands")[0].text


def test_a_size_limit_refuses_merges_and_rules_out_trivial_fusion(tmp_path):
    (tmp_path / "p.toml").write_text('name = "p"\nmax_island_ops = 2\n[ops]\nSigmoid = {}')
    graph = parse("""g (float[2] x) => (float[2] y) {
        a = Sigmoid(x)  b = Sigmoid(a)  c = Sigmoid(b)  y = Sigmoid(c) }""")
    backends = [tmp_path / "p.toml"]
    assert [len(island.ops) for island in gs.compile(graph, backends=backends).islands] == [2, 2]
    assert [r.code for r in refusals(gs.record(graph, backends=backends))] == ["island-too-large"]


def test_a_long_chain_hits_no_recursion_limit():
    ops = "\n".join(
        f"v{n + 1} = {'Tanh' if n % 100 == 50 else 'Sigmoid'}(v{n})" for n in range(3000)
    )
    graph = parse(f"g (float[2] v0) => (float[2] v3000) {{ {ops} }}")
    assert len(gs.compile(graph, backends=["npu"]).islands) == 61
