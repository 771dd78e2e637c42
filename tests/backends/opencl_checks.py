"""Comparing the `opencl` backend with ONNX Runtime."""

import graphscope as gs
from graphscope.backends.opencl import OPENCL
from support import assert_outputs, model, oracle

OWN = ', "graphscope" : 1'


def typed(proto):
    """Compiled for the hosts, which leaves the ops as written and their types inferred."""
    return gs.compile(gs.load(proto), disable=["simplify"]).graph


def refusals_of(proto):
    graph = typed(proto)
    return [refusal for op in graph.ops() if (refusal := OPENCL.check(graph, op))]


def of_any_size(body, feeds, opset=19, **weights):
    inputs = ", ".join(
        f"float[{','.join('?' * x.ndim)}] {name}" if x.ndim else f"float {name}"
        for name, x in feeds.items()
    )
    return model(f"g ({inputs}) => (y) {{ {body} }}", opset, 9, **weights)


def agrees(body, feeds, opset=19, **weights):
    """The backend takes every op, and gives what ONNX Runtime gives."""
    proto = of_any_size(body, feeds, opset, **weights)
    assert refusals_of(proto) == [], body
    try:
        assert_outputs(OPENCL.build(gs.load(proto))(feeds), oracle(proto, feeds))
    except AssertionError as error:
        error.add_note(f"{body} on {[x.shape for x in (*feeds.values(), *weights.values())]}")
        raise
