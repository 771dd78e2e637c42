import pytest

import graphscope as gs
from graphscope.testing import parse
from support import refusals


def type_of(text, name):
    graph = gs.record(parse(text)).at("infer-shapes")
    values = (graph.value(v) for op in graph.ops() for v in op.outputs)
    return next((value.dtype, value.shape) for value in values if value.name == name)


def test_symbols_pass_through_and_stale_declarations_do_not():
    text = "g (float[n,3] x) => (float[3,n] y) <float[7,7] t> { t = Relu(x) y = Transpose(t) }"
    assert type_of(text, "t") == ("float32", ("n", 3))


def test_shape_arithmetic_is_followed():
    text = """g (float[2,3,4] x) => (float[?,?] y) <int64[1] zero = {0}, int64[1] rest = {-1}> {
        s = Shape(x)  n = Gather(s, zero)  to = Concat <axis = 0> (n, rest)  y = Reshape(x, to) }"""
    assert type_of(text, "y") == ("float32", (2, 12))


def test_an_if_keeps_what_both_branches_agree_on():
    text = """g (float[2,3] x, bool c) => (float[?,?] y) { y = If(c) <
        then_branch = t () => (float[?,?] a) { a = Relu(x) },
        else_branch = f () => (float[?,?] b) { b = Concat <axis = 0> (x, x) }> }"""
    assert type_of(text, "y") == ("float32", (None, 3))


@pytest.mark.parametrize(
    ("turn", "shape"), [("Relu(s)", (2, 3)), ("Concat <axis = 0> (s, s)", (None, 3))]
)
def test_a_loop_forgets_only_the_sizes_that_change(turn, shape):
    text = f"""g (float[2,3] x, int64 n) => (float[?,?] y) {{ y = Loop(n, , x) <body =
        b (int64 i, bool c, float[2,3] s) => (bool c, float[?,?] next) {{ next = {turn} }}> }}"""
    assert type_of(text, "y") == type_of(text, "next") == ("float32", shape)


def test_an_unknown_op_keeps_its_declared_type_for_what_follows():
    text = "g (float[2] x) => (float[?] y) <float[5] t> { t = my.Warp(x) y = Relu(t) }"
    assert type_of(text, "y") == ("float32", (5,))


def test_operands_that_disagree_are_a_refusal_that_names_the_op():
    trace = gs.record(parse("g (float[2] a, float[3] b) => (float[?] y) { [sum] y = Add(a, b) }"))
    (reason,) = refusals(trace, "infer-shapes")
    assert reason.code == "invalid-op" and reason.text.startswith("sum ")
