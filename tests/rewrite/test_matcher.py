import functools

import graphscope as gs
from graphscope import P
from graphscope.rewrite.matcher import match_pattern
from graphscope.testing import parse, run_checked


def test_each_operand_order_matches_from_one_pattern():
    """Twenty commutative ops would be a million copies of the pattern."""
    steps = [f"t{n + 1} = Add(t{n}, c)" if n % 3 else f"t{n + 1} = Add(c, t{n})" for n in range(20)]
    graph = parse(f"g (float[2] t0) => (float[2] t20) <float c = {{2}}> {{ {' '.join(steps)} }}")
    pattern = functools.reduce(lambda inner, _: P.op("Add", inner, P.const("c")), steps, "x")
    rule = gs.rule("sum", pattern)(lambda m, b: b.op("Sub", m["x"], b.const(m.array("c") * -20)))
    assert len(list(match_pattern(graph, pattern, graph.ops()[-1]))) <= 2
    assert run_checked(graph, rule).kinds() == ["Sub"]


def test_a_shared_inner_op_stays_for_its_other_reader():
    graph = parse("g (float[2] x) => (float[2] t, float[2] y) { t = Neg(x) u = Neg(t) y = Exp(u) }")
    rule = gs.rule("double-neg", P.op("Neg", P.op("Neg", "x")))(lambda m, b: m["x"])
    result = run_checked(graph, rule)
    assert result.kinds() == ["Neg", "Exp"] and [op.name for op in result.outputs()] == ["t", "y"]


def test_a_refusal_that_a_later_rewrite_clears_is_not_recorded():
    graph = parse("""g (float[2] x) => (float[2] y) <float one = {1}, float six = {6}> {
        r = Relu(x)  c = Clip(r, , six)  t = Mul(r, one)  d = Clip(t, , six)  y = Add(c, d) }""")
    trace = gs.record(graph)
    assert trace.at("end").kinds() == ["Clip", "Add"]
    assert [step.name for step in trace.steps if step.reason] == []
