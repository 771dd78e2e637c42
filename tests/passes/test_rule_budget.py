"""A few bytes of a model cannot make a rule allocate what it likes."""

import numpy as np
import pytest

import graphscope as gs
from graphscope.ops.folding import budget
from support import LIGHT, floats, model, refusals

HUGE, ONE = 2**50, np.float32(1.5)  # no machine has that much, so a rule that tries fails at once
COLUMN, ROW = floats(1024, 1), floats(1, 1024)
CASES = {
    "rms-norm": (
        f"float[1,{HUGE}] x",
        "s = Mul(x, x)  m = ReduceMean <axes = [1]> (s)  a = Add(m, c)  r = Sqrt(a)  y = Div(x, r)",
        {"c": ONE},
    ),
    "norm-mul": (
        f"float[1,{HUGE}] x",
        "t = LayerNormalization(x, s)  y = Mul(t, c)",
        {"s": floats(1), "c": ONE},
    ),
    "norm-add": (
        f"float[1,{HUGE}] x, float[{HUGE}] s",
        "t = LayerNormalization(x, s)  y = Add(t, c)",
        {"c": ONE},
    ),
    "conv-add": (
        f"float[1,1,2] x, float[{HUGE},1,1] w",
        "t = Conv(x, w)  y = Add(t, c)",
        {"c": ONE},
    ),
    "gemm-add": (
        "float[1024,2] x, float[2,1024] w",
        "t = Gemm(x, w, b)  y = Add(t, c)",
        {"b": COLUMN, "c": ROW},
    ),
    "gemm-mul": (
        "float[1024,2] x",
        "t = Gemm(x, w, b)  y = Mul(t, c)",
        {"w": floats(2, 1024), "b": COLUMN, "c": ROW},
    ),
}


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr(budget, "BASE_BYTES", 0)


@pytest.mark.parametrize("rule", CASES)
def test_a_constant_far_larger_than_the_weights_is_not_made(rule):
    inputs, body, weights = CASES[rule]
    arrays = {name: np.asarray(data) for name, data in weights.items()}
    trace = gs.record(gs.load(model(f"g ({inputs}) => (y) {{ {body} }}", **arrays)))
    steps = [(step.name, step.reason and step.reason.code) for step in trace.steps]
    assert trace.error is None and (rule, "too-large") in steps


def test_weights_that_folding_made_are_rewritten_within_the_usual_budget(monkeypatch):
    monkeypatch.undo()
    graph = gs.compile(gs.load(LIGHT / "light_resnet50.onnx"), disable=["assign"]).graph
    assert "BatchNormalization" not in graph.kinds()


def test_a_shared_weight_is_copied_only_so_often():
    layers = (f"t{n} = Conv(x{n}, w)  x{n + 1} = Mul(t{n}, c)" for n in range(40))
    text = f"g (float[1,32,2] x0) => (x40) {{ {' '.join(layers)} }}"
    trace = gs.record(gs.load(model(text, w=floats(32, 32, 1), c=np.asarray(ONE))))
    assert 1 < trace.at("end").kinds().count("Mul") < 39
    assert {reason.code for reason in refusals(trace, "apply-rules")} == {"too-large"}
