import numpy as np
import pytest

import graphscope as gs
from graphscope.testing import parse
from support import assert_outputs, floats, model, oracle, refusals

OVERRIDABLE = "g (float[2] x, float[2] w) => (float[2] y) { n = Neg(w) y = Mul(x, n) }"


def test_a_chain_of_constants_folds_to_what_onnx_runtime_computes():
    proto = model(
        "g (float[3,2] x) => (float[3,2] y) { t = Transpose(w) e = Exp(t) y = Div(x, e) }",
        w=floats(2, 3),
    )
    program, feeds = gs.compile(gs.load(proto)), {"x": floats(3, 2, seed=1)}
    assert program.graph.kinds() == ["Div"]
    assert_outputs(program.run(feeds), oracle(proto, feeds))


@pytest.mark.parametrize(
    ("size", "kinds"), [(4096, ["MatMul"]), (4097, ["ConstantOfShape", "MatMul"])]
)
def test_a_result_folds_up_to_64_mb(size, kinds):
    trace = gs.record(
        parse(f"""g (float[1,4096] x) => (float[1,{size}] y)
        <int64[2] s = {{4096, {size}}}> {{
        w = ConstantOfShape <value = float[1] {{0.5}}> (s)  y = MatMul(x, w) }}""")
    )
    assert trace.at("end").kinds() == kinds
    assert [r.code for r in refusals(trace)] == ["too-large"] * (len(kinds) - 1)


def test_a_huge_result_is_refused_without_being_computed():
    trace = gs.record(
        parse("""g () => (float[1000000,1000000] y)
        <int64[2] s = {1000000, 1000000}> { y = ConstantOfShape(s) }""")
    )
    assert [r.code for r in refusals(trace)] == ["too-large"]


def test_random_ops_stay():
    program = gs.compile(parse("g () => (float[8] y) { y = RandomNormal <shape = [8]> () }"))
    assert not np.array_equal(program.run({})["y"], program.run({})["y"])


def test_before_ir_4_an_initializer_is_constant_though_listed_as_an_input():
    graph = gs.load(model(OVERRIDABLE, opset=8, ir=3, w=floats(2)))
    assert [op.name for op in graph.inputs()] == ["x"]
    assert gs.compile(graph).graph.kinds() == ["Mul"]


def test_from_ir_4_it_can_be_overridden_and_the_refusal_points_to_freeze():
    proto = model(OVERRIDABLE, opset=9, ir=4, w=floats(2))
    reason = refusals(gs.record(gs.load(proto)))[0]
    assert reason.code == "overridable" and "--freeze" in reason.text
    program = gs.compile(gs.load(proto), backends=["npu"])
    for feeds in ({"x": floats(2, seed=1)}, {"x": floats(2, seed=1), "w": floats(2, seed=2)}):
        assert_outputs(program.run(feeds), oracle(proto, feeds))


def test_freeze_folds_it_and_removes_the_input():
    graph = gs.compile(gs.load(model(OVERRIDABLE, w=floats(2))), freeze=True).graph
    assert graph.kinds() == ["Mul"]
    assert [op.name for op in graph.inputs()] == ["x"]


def test_folding_in_a_body_sees_outer_constants_and_lets_go_of_them():
    graph = gs.compile(gs.load("sample:loop")).graph
    assert "Transpose" not in graph.kinds()
    assert "w_state" not in [graph.value(v).name for v in graph.op("recur").inputs if v]


def test_an_op_that_fails_on_its_constants_is_left_for_the_run_to_report():
    graph = parse("""g () => (float[1] y) <float[2] w = {1, 2}, int64[1] i = {5}> {
        y = Gather(w, i) }""")
    assert "cannot-compute" in [r.code for r in refusals(gs.record(graph))]
    with pytest.raises(gs.GraphscopeError, match="gather1"):
        gs.compile(graph).run({})


def wide_concat(count):
    """A Concat of an input and of `count` foldable ops, one of which is also an output."""
    ops = " ".join(f"c{n} = Neg(w{n})" for n in range(count))
    operands = ", ".join(f"c{n}" for n in range(count))
    text = f"""g (float[1] x) => (float[{count + 1}] y, float[1] c3) {{
        {ops}  y = Concat <axis = 0> (x, {operands}) }}"""
    return model(text, **{f"w{n}": floats(1, seed=n) for n in range(count)})


@pytest.mark.parametrize(("count", "steps"), [(20, 20), (150, 1)])
def test_the_operands_of_a_wide_op_are_folded_in_one_step(count, steps):
    proto, feeds = wide_concat(count), {"x": floats(1)}
    trace = gs.record(gs.load(proto))
    assert sum(step.name == "fold" for step in trace.steps) == steps
    assert trace.at("end").kinds() == ["Concat"]
    assert_outputs(gs.interpret(trace.at("end"))(feeds), oracle(proto, feeds))


def test_one_operand_of_a_wide_op_can_be_vetoed():
    proto, feeds = wide_concat(150), {"x": floats(1)}
    veto = next(step.veto for step in gs.record(gs.load(wide_concat(20))).steps if step.veto)
    program = gs.compile(gs.load(proto), veto=[veto])
    assert program.graph.kinds() == ["Neg", "Concat"]
    assert_outputs(program.run(feeds), oracle(proto, feeds))
