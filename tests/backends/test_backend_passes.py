from dataclasses import dataclass, replace

import pytest

import graphscope as gs
from graphscope import P
from graphscope.testing import parse
from graphscope_samples import SAMPLES
from support import assert_outputs, floats, oracle

GRAPH = parse("""g (float[2] x) => (float[2] y) {
    [a] t = Neg(x)  [b] u = Abs(t)  [c] v = Tanh(u)  [d] w = Neg(v)  [e] y = Exp(w) }""")


def device(**fields):
    def check(graph, op):
        return None if op.kind in ("Neg", "Abs") else gs.Refusal("unsupported-op", "no")

    return gs.Backend(name="device", check=check, build=gs.interpret, **fields)


def test_numpy_fuses_its_own_convs_and_nobody_elses():
    graph, feeds = gs.load("sample:inception"), {"image": floats(1, 3, 32, 32)}
    trace = gs.record(graph, backends=["numpy"])
    assert [step.name for step in trace.passes[-1].steps] == ["conv-activation"] * 5
    assert (trace.passes[-1].name, trace.passes[-1].stage) == ("lower-numpy", "lower")
    program = gs.compile(graph, backends=["numpy"])
    assert [island.backend for island in program.islands] == ["numpy"]
    assert_outputs(program.run(feeds), oracle(SAMPLES["inception"].build(), feeds))
    for options in ({"backends": ["npu", "numpy"]}, {"backends": ["numpy"], "disable": ["lower"]}):
        assert "FusedConv" not in gs.compile(graph, **options).graph.kinds()


def test_a_new_op_joins_the_island_and_every_island_keeps_its_number():
    rule = gs.rule("abs-neg", P.op("Abs", P.op("Neg", "x")))(lambda m, b: b.op("Abs", m["x"]))
    before, after = (gs.compile(GRAPH, backends=[device(rules=r)]) for r in ([], [rule]))
    assert after.graph.kinds() == ["Abs", "Tanh", "Neg", "Exp"]
    assert [(i.id, i.backend) for i in after.islands] == [(i.id, i.backend) for i in before.islands]
    assert_outputs(after.run({"x": floats(2)}), before.run({"x": floats(2)}))


def test_a_backends_rule_does_not_match_across_backends():
    rule = gs.rule("cross", P.op("Neg", P.op("Tanh", "x")))(lambda m, b: m["x"])
    assert gs.compile(GRAPH, backends=[device(rules=[rule])]).graph.kinds() == GRAPH.kinds()


def test_a_backends_pass_is_shown_its_own_ops_and_may_edit_no_other():
    seen = []

    @gs.graph_pass("meddle", stage="lower")
    def meddle(ed):
        seen.extend(op.name for op in ed.ops())
        op = ed.graph.op("c")
        with ed.step("drop", op):
            ed.replace(op.outputs[0], op.inputs[0])
            ed.remove(op)

    with pytest.raises(gs.GraphscopeError, match="may not edit c, which is on onnxruntime"):
        gs.compile(GRAPH, backends=[device(passes=[meddle])])
    assert seen == ["a", "b", "d"]


def test_a_backends_pass_cannot_run_before_ops_have_backends():
    with pytest.raises(gs.GraphscopeError, match="no op has a backend yet"):
        device(passes=[gs.graph_pass("early", stage="simplify")(lambda ed: None)])


def test_build_sees_the_facts_that_the_backends_pass_left():
    @dataclass(frozen=True)
    class Tile:
        size: int

    @gs.graph_pass("tile", stage="lower")
    def tile(ed):
        for op in ed.ops():
            with ed.step("tile", op):
                ed.set_fact(op, Tile(len(op.kind)))

    seen = []

    def build(island):
        seen.extend(island.fact(op, Tile) for op in island.ops())
        return gs.interpret(island)

    backend = replace(device(passes=[tile]), build=build)
    gs.compile(GRAPH, backends=[backend]).run({"x": floats(2)})
    assert seen == [Tile(3)] * 3
