"""Every question about where an op came from, or went, has one answer."""

import pytest

import graphscope as gs
from graphscope.compiler.driver import run_passes
from graphscope.compiler.options import Options
from graphscope.compiler.pipeline import plan
from graphscope.ir.facts import SourceLayer
from graphscope.rewrite.provenance import Provenance
from graphscope.testing import parse
from graphscope.trace.index.trace_index import TraceIndex
from graphscope.trace.lineage.descent import follow_op, op_lifetime, steps_about_op
from graphscope.trace.lineage.history import find_op, history_of
from graphscope.trace.lineage.source_layers import source_layers
from graphscope.trace.model import Trace
from graphscope.trace.query import find_stand_in
from graphscope_samples import SAMPLES
from support import DATA
from tui_driver import request

FUSABLE = {path.parent.name: path for path in sorted(DATA.glob("fusable/*/model.onnx"))}
REQUESTS = {
    **{name: request(f"sample:{name}") for name in SAMPLES},
    **{name: request(path) for name, path in FUSABLE.items()},
    "lowered": request("sample:tiny-ssd", backends=["vpu"]),
    "inferred": request("sample:loop", "onnxruntime"),
}


def computing_ops(trace):
    return [op for op in trace.known_ops.values() if op.computes]


@pytest.mark.parametrize("name", REQUESTS)
def test_the_queries_agree(name):
    trace = REQUESTS[name].trace()
    index, lineage, ops = TraceIndex(trace), trace.lineage, computing_ops(trace)
    start, end = trace.at("start"), trace.at("end")
    for op in ops[:: 1 + len(ops) // 60]:
        history = history_of(trace, op)
        created, removed = op_lifetime(index, op.id)
        assert (op in start, op in end) == (not created, not removed)
        for numbers in (steps_about_op(index, op.id), [step.number for step in history.steps]):
            assert {created, removed} - {0, None} <= set(numbers)

        first, last = follow_op(index, op.id, 0), follow_op(index, op.id, index.length)
        replaced = list(lineage.replaced_sources(op.id))
        assert first in [each.id for each in replaced] or (first, replaced) == (None, [])
        assert {each.id for each in replaced} <= {each.id for each in history.sources}
        assert all(op.id in lineage.heirs(each.id) for each in replaced)
        assert last is None or end.op(last) in history.heirs_in(end)
        layers = {start.fact(each, SourceLayer) for each in replaced} - {None}
        assert set(source_layers(trace, op)) == layers

        if sum(each.name == op.name for each in ops) == 1:
            for graph, key in ((start, first), (end, last)):
                assert key is None or find_stand_in(trace, graph, op.name) == [graph.op(key)]


@pytest.mark.parametrize("name", FUSABLE)
def test_ancestors_are_those_by_which_the_editor_names_vetoes(name):
    graph = gs.load(FUSABLE[name])
    editors = Provenance(graph.store.ops.values())
    run_passes(graph, plan(Options()), (), editors)
    trace = gs.record(graph)
    for op in computing_ops(trace):
        sources = [each.name for each in history_of(trace, op).sources]
        assert sources == [each.name for each in editors.sources(op)]


def test_around_an_op_that_was_fused_twice_shows_the_fused_op():
    trace = REQUESTS["conv-mul-add"].trace()
    assert [op.name for op in find_stand_in(trace, trace.at("end"), "conv_3")] == ["conv_3_mul_add"]


def test_a_duplicate_lives_on_in_its_twin_and_an_identity_in_nothing():
    trace = gs.record(
        parse("""g (float[2] x) => (float[2] y) {
        [twin] a = Exp(x)  [copy] b = Exp(x)  [same] c = Identity(b)  [sum] y = Sub(a, c) }""")
    )
    end = trace.at("end")
    for name, heirs, nearest in (("copy", ["twin"], "twin"), ("same", [], "sum")):
        assert [op.name for op in history_of(trace, find_op(trace, name)).heirs_in(end)] == heirs
        assert [op.name for op in find_stand_in(trace, end, name)] == [nearest]


def test_a_growing_trace_gives_the_answers_of_the_finished_one():
    whole = REQUESTS["lowered"].trace()
    growing = Trace(whole.first, whole.header)
    growing.begin_pass("all", "simplify", "", None)
    for step in whole.steps:
        growing.add_step(step)
        for op in computing_ops(growing):
            assert source_layers(growing, op) == source_layers(whole, op)
            for position in (0, step.number):
                assert growing.lineage.follow(op.id, position) == whole.lineage.follow(
                    op.id, position
                )
