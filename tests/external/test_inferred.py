"""Steps inferred from snapshots."""

import random

import pytest

import graphscope as gs
from graphscope.compare.matching import match
from graphscope.external.inferred_trace import TraceBuilder
from graphscope.formats.onnx.writer import model_from_graph
from graphscope.testing import parse
from graphscope.trace.sections import TraceHeader
from passes.random_graphs import RECIPES, random_model
from support import assert_outputs, check_graph, oracle


def scrambled(graph, seed):
    """With other names inside, and its nodes in another order."""
    proto, dice = model_from_graph(graph), random.Random(seed)
    kept = {"", *(info.name for info in (*proto.graph.input, *proto.graph.output))}
    names, bodies = {name: name for name in kept}, [proto.graph]

    def rename(name):
        return names.setdefault(name, f"v{dice.getrandbits(48)}")

    for body in bodies:
        for item in (*body.input, *body.output, *body.initializer, *body.value_info):
            item.name = rename(item.name)
        for node in body.node:
            node.name = f"n{dice.getrandbits(48)}"
            node.input[:], node.output[:] = [*map(rename, node.input)], [*map(rename, node.output)]
            bodies += [each.g for each in node.attribute if each.HasField("g")]
        body.node.sort(key=lambda node: node.name)
    return gs.load(proto)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.__name__)
def test_renamed_snapshots_of_our_passes_replay_to_the_same_graph(recipe):
    for seed in range(6):
        proto, feeds = random_model(recipe, seed)
        ours = gs.record(gs.load(proto))
        ends = sorted({0, *(run.end for run in ours.passes if run.stage == "simplify")})
        inferred = TraceBuilder(scrambled(ours.at(0), -1), TraceHeader({}, {}, {}))
        for end in ends:
            inferred.add_snapshot(f"pass{end}", scrambled(ours.at(end), end))
            assert not inferred.add_snapshot("again", scrambled(ours.at(end), end + 1000))
        trace = inferred.finish()
        for step in trace.steps:
            check_graph(trace.at(step.number))
        last = scrambled(ours.at(ends[-1]), -2)
        found = match(trace.at("end"), last)
        assert (found.removed(), found.added(), found.changed()) == ([], [], [])
        try:
            expected = oracle(model_from_graph(last), feeds)
        except Exception:  # a recipe that is one detail off may not run at all
            continue
        assert_outputs(oracle(model_from_graph(trace.at("end")), feeds), expected)


def test_the_last_graph_is_what_onnxruntime_itself_saves(tmp_path):
    import onnxruntime as ort

    graph = gs.load("sample:resnet")
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "real.onnx"), 4
    ort.InferenceSession(model_from_graph(graph).SerializeToString(), options)
    trace = gs.record(graph, compiler="onnxruntime")
    found = match(trace.at("end"), gs.load(tmp_path / "real.onnx"))
    assert trace.steps and (found.removed(), found.added(), found.changed()) == ([], [], [])


def test_a_fold_that_keeps_the_name_of_the_first_result_is_one_step():
    text = "g (float[2] x) => (float[2] y) <float a = {%d}> { n = Neg(x)  m = Mul(n, a)  %s }"
    inferred = TraceBuilder(
        parse(text % (2, "s = Add(m, m)  y = Relu(s)")), TraceHeader({}, {}, {})
    )
    inferred.add_snapshot("fold", parse(text % (4, "y = Relu(m)")))
    trace = inferred.finish()
    assert [[trace.known_ops[key].kind for key in s.about] for s in trace.steps] == [["Mul", "Add"]]
