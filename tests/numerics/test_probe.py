"""Reading intermediate values from one run of a graph."""

from functools import partial

import numpy as np
import pytest

import graphscope as gs
from graphscope.numerics.probe import build_as_placed, probe
from support import model

X = np.float32([-1, 2, -3, 4])


def value_ids(graph, *names):
    """Of each name, the value in the innermost body that has one."""
    by_name = {graph.value(v).name: v for op in graph.all_nodes() for v in op.outputs}
    return [by_name[name] for name in names]


def test_many_values_come_from_one_run_that_leaves_out_the_other_ops():
    graph = gs.load(
        model("""g (float[4] x) => (y, z) <float k = {2}, int64[1] three = {3}> {
            a = Mul(x, k)
            b = Relu(a)
            y = Reshape(b, three)
            z = Exp(x)
        }""")
    )
    built = []

    def build(part):
        built.append(part.kinds())
        return gs.compile(part)

    values = value_ids(graph, "x", "k", "a", "b")
    data = probe(graph, values, {"x": X}, build)
    assert [data[v].tolist() for v in values] == [X.tolist(), 2, [-2, 4, -6, 8], [0, 4, 0, 8]]
    assert built == [["Mul", "Relu"]]


def test_an_input_alone_needs_no_op():
    graph = gs.load(model("g (float[4] x) => (y) { y = Exp(x) }"))
    [x] = value_ids(graph, "x")
    assert probe(graph, [x], {"x": X}, gs.compile)[x].tolist() == X.tolist()


def test_a_body_shows_what_it_captures_and_not_what_it_computes():
    graph = gs.load(
        model("""g (float[4] x, bool c) => (y) {
            low, high = Split(x)
            y = If(c) <then_branch = t () => (p) { [inner] p = Neg(high) },
                       else_branch = e () => (q) { q = Abs(high) }>
        }""")
    )
    captured, computed = value_ids(graph, "high", "p")
    feeds = {"x": X, "c": np.array(True)}
    assert probe(graph, [captured], feeds, gs.compile)[captured].tolist() == [-3, 4]
    with pytest.raises(gs.GraphscopeError, match="inner runs inside"):
        probe(graph, [computed], feeds, gs.compile)


def test_ops_stay_on_their_backends_and_in_their_islands():
    def build(island):
        count = np.full(4, len(island.ops()), np.float32)
        return lambda inputs: {op.name: count for op in island.outputs()}

    counter = gs.Backend(name="counter", check=lambda graph, op: None, build=build)
    source = gs.load(model("g (float[4] x) => (y) { a = Abs(x) b = Sqrt(a) y = Exp(b) }"))
    graph = gs.compile(source, backends=[counter]).graph
    [b] = value_ids(graph, "b")
    data = probe(graph, [b], {"x": X}, partial(build_as_placed, graph, [counter]))
    assert data[b].tolist() == [2] * 4
