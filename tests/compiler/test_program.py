import numpy as np
import pytest

import graphscope as gs
from graphscope.compiler.program import Program
from graphscope.request.inputs.seeded import seeded_feeds
from graphscope.request.sources import Request
from graphscope_samples import SAMPLES
from support import assert_outputs, floats, model, oracle, positions

RELU = gs.load(model("g (float[n,2] x) => (float[n,2] y) { y = Relu(x) }"))


@pytest.mark.parametrize("name", SAMPLES)
def test_the_graph_runs_right_after_every_step(name):
    request = Request(f"sample:{name}")
    trace, backends = request.trace(), request.pipeline.backends
    feeds = seeded_feeds(trace.at(0))
    if name.endswith("-ssd"):  # ONNX Runtime lacks their layers, so numpy computes all
        expected = gs.interpret(trace.at(0))(feeds)
    else:
        expected = oracle(SAMPLES[name].build(), feeds)
    for number in positions(trace):
        assert_outputs(Program(trace.at(number), backends).run(feeds), expected)


def test_the_default_sample_shows_each_kind_of_step_in_about_forty(inception):
    kinds = {
        (step.name, step.outcome, step.reason and step.reason.code) for step in inception.steps
    }
    assert len(inception.steps) <= 40
    assert kinds >= {
        ("fold", "applied", None),
        ("conv-bn", "applied", None),
        ("conv-bn", "refused", "shared-result"),
        ("merge", "applied", None),
        ("merge", "refused", "cycle"),
    }


def test_a_symbolic_dimension_takes_any_size():
    program = gs.compile(RELU)
    assert [program.run({"x": floats(n, 2)})["y"].shape for n in (1, 5, 0)] == [
        (1, 2),
        (5, 2),
        (0, 2),
    ]


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, "input 'x' was not given"),
        ({"X": floats(1, 2)}, "no input named 'X'"),
        ({0: floats(1, 2)}, "no input named 0"),
        ({"x": np.zeros((1, 2))}, "must be float32, not float64"),
        ({"x": floats(2)}, r"must have shape n×2, not \[2\]"),
    ],
)
def test_bad_inputs_are_named(feeds, message):
    with pytest.raises(gs.GraphscopeError, match=message):
        gs.compile(RELU).run(feeds)


def test_a_list_is_not_rounded_to_fit_an_integer_input():
    program = gs.compile(gs.load(model("g (int64[2] x) => (int64[2] y) { y = Neg(x) }")))
    assert program.run({"x": [1, 2.0]})["y"].tolist() == [-1, -2]
    with pytest.raises(gs.GraphscopeError, match="'x' must be int64, so it takes only whole"):
        program.run({"x": [1, 2.5]})


def test_writing_to_a_result_harms_nothing():
    text = "g (float[2] x) => (float[2] a, float[2] b) { a = Identity(x) b = Neg(w) }"
    program, x = gs.compile(gs.load(model(text, w=floats(2)))), floats(2)
    for result in program.run({"x": x}).values():
        result[:] = 9
    assert_outputs(program.run({"x": x}), {"a": floats(2), "b": -floats(2)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"disable": ["fold-constant"]}, "did you mean 'fold-constants'"),
        ({"backends": ["npuu"]}, "did you mean 'npu'"),
        ({"backends": "npu"}, "takes a list"),
        ({"backends": [None]}, "takes a list of names, paths or Backends"),
        ({"plugins": [["a.py"]]}, "takes a list of Plugins or paths"),
        ({"disable": ["preprocess"]}, "leave out the option"),
        ({"fusion": "magic"}, "not a fusion strategy"),
        ({"fusion": ["gapi"]}, "not a fusion strategy"),
        ({"mean": np.ones(3)}, "takes finite numbers by input"),
        ({"mean": {0: 1}}, "no input named 0"),
        ({"shapes": {"x": [np.ones(2)]}}, "must be a list of sizes"),
        ({"shapes": {"x": [1] * 65}}, "more than 64 axes"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(gs.GraphscopeError, match=message):
        gs.compile(RELU, **options)


@pytest.mark.parametrize("name", ["simplify", "apply-rules", "conv-bn"])
def test_a_stage_a_pass_or_a_rule_can_be_disabled(name):
    assert (
        gs.compile(gs.load("sample:resnet"), disable=[name])
        .graph.kinds()
        .count("BatchNormalization")
        == 6
    )
