"""Backends and kernels that users write."""

import time

import numpy as np
import pytest

import graphscope as gs
from graphscope.testing import parse
from support import assert_outputs, floats

GRAPH = parse("g (float[2] x) => (float y) { s = ReduceSum <keepdims = 0> (x)  y = Neg(s) }")


def only_sums(graph, op):
    return None if op.kind == "ReduceSum" else gs.Refusal("unsupported-op", "no")


def device(**fields):
    return gs.Backend(**{"name": "device", "check": only_sums, "build": gs.interpret} | fields)


def test_a_numpy_scalar_crosses_to_the_next_island():
    def build(island):
        (operand,), (result,) = island.inputs(), island.outputs()
        return lambda feeds: {result.name: feeds[operand.name].sum()}

    program, x = gs.compile(GRAPH, backends=[device(build=build)]), floats(2)
    assert [island.backend for island in program.islands] == ["device", "onnxruntime"]
    assert_outputs(program.run({"x": x}), {"y": np.array(-x.sum())})


@pytest.mark.parametrize("fields", [{}, {"name": "npu"}, {"runs_on": "numpy"}])
def test_a_check_that_spins_is_stopped_and_its_line_named(fields, monkeypatch):
    def spin(graph, op):
        for _ in range(1000):  # bounded, so that a missing watchdog fails and does not hang
            time.sleep(0.01)

    monkeypatch.setenv("GRAPHSCOPE_STALL_SECONDS", "0.2")
    with pytest.raises(gs.GraphscopeError, match="no step for too long.*test_plugin_backends.py"):
        gs.compile(GRAPH, backends=[device(check=spin, **fields)])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": None}, "cannot be named None"),
        ({"name": "unsupported"}, "cannot be named 'unsupported'"),
        ({"max_island_ops": 0}, "from 1 up, not 0"),
        ({"max_island_ops": "3"}, "from 1 up, not '3'"),
    ],
)
def test_bad_fields_are_named(fields, message):
    with pytest.raises(gs.GraphscopeError, match=message):
        device(**fields)


def test_a_kernel_written_in_c_is_given_no_settings():
    graph = parse("g (float[3] x) => (float y) { y = my.Peak <unused = 1> (x) }")
    program = gs.compile(graph, plugins=[gs.Plugin(api=1, kernels={"Peak": max})])
    assert program.run({"x": np.float32([1, 3, 2])})["y"] == 3
