"""Matching two graphs by structure."""

import pytest

from graphscope.compare.comparison import compare_graphs
from graphscope.testing import parse


def chain(kinds, stem):
    names = ["x", *(f"{stem}{n}" for n in range(len(kinds) - 1)), "y"]
    lines = [f"{b} = {kind}({a})" for kind, a, b in zip(kinds, names, names[1:], strict=False)]
    return parse("g (float[2] x) => (float[2] y) {" + "\n".join(reversed(lines)) + "}")


def summary(found):
    edits = [(edit.op.kind, edit.what) for edit in found.edits]
    return [op.kind for op in found.removed], [op.kind for op in found.added], edits


def test_edits_in_a_long_run_leave_what_is_between_them_alone():
    kinds = ["Relu"] * 2000
    edited = [*kinds[:500], "Tanh", *kinds[501:1500], "Erf", *kinds[1501:]]
    found = compare_graphs(chain(kinds, "a"), chain(edited, "b"))
    assert summary(found) == (["Relu", "Relu"], ["Tanh", "Erf"], [])


TWINS = """g (float[2] x) => (float[2] y, float[2] z) {
    a = Relu(x)  b = Relu(x)  c = Tanh(a)  d = Erf(b)  y = Sub(c, d)  z = Neg(c) }"""


def test_twins_are_told_apart_by_what_follows():
    other = TWINS.replace("Tanh(a)", "Tanh(b)").replace("Erf(b)", "Erf(a)")
    assert compare_graphs(parse(TWINS), parse(other)).same


@pytest.mark.parametrize(
    ("old", "new", "edits"),
    [
        ("Sub(c, d)", "Sub(d, c)", [("Sub", "input 0"), ("Sub", "input 1")]),
        ("y, float[2] z", "z, float[2] y", [("Output", "position")] * 2),
        ("float[2] x", "float[N] x", [("Input", "shape")]),
    ],
)
def test_small_differences_are_named(old, new, edits):
    assert summary(compare_graphs(parse(TWINS), parse(TWINS.replace(old, new)))) == ([], [], edits)


def test_an_edit_in_a_body_is_reported_there():
    text = """g (float[2] x, bool c) => (float[2] y) { y = If(c) <
        then_branch = t () => (float[2] a) { r = Relu(x)  a = Elu<alpha = 0.5>(r) },
        else_branch = e () => (float[2] b) { b = Relu(x) }> }"""
    found = compare_graphs(parse(text), parse(text.replace("0.5", "0.7")))
    assert summary(found) == ([], [], [("Elu", "alpha")])
