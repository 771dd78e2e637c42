from dataclasses import dataclass

import pytest

import graphscope as gs
from graphscope.testing import parse

GRAPH = parse("g (float[2] x) => (float[2] y) { [a] t = Exp(x) [b] y = Neg(t) }")


def record(function, stage="lower"):
    plugin = gs.Plugin(api=1, passes=[gs.graph_pass("mine", stage=stage)(function)])
    return gs.record(GRAPH, plugins=[plugin])


def insert_relu(ed):
    op = ed.graph.op("a")
    ed.replace(op.outputs[0], ed.builder(op).op("Relu", op.outputs[0]))


def test_a_step_is_kept_and_the_callers_graph_is_not_touched():
    def work(ed):
        with ed.step("insert"):
            insert_relu(ed)

    assert record(work, "simplify").at("end").kinds() == ["Exp", "Relu", "Neg"]
    assert GRAPH.kinds() == ["Exp", "Neg"]


def test_a_refused_step_is_undone():
    def work(ed):
        with ed.step("insert"):
            insert_relu(ed)
            ed.refuse(gs.Refusal("no", "on second thoughts", shape=(1, 2)))
        assert ed.graph.kinds() == ["Exp", "Neg"]

    last = record(work).steps[-1]
    assert (last.outcome, last.changes, last.reason.details["shape"]) == ("refused", (), (1, 2))


def test_an_exception_undoes_the_open_step_and_is_recorded_with_its_traceback():
    def work(ed):
        with ed.step("insert"):
            insert_relu(ed)
            raise KeyError("oops")

    trace = record(work)
    assert trace.status == "failed" and "pass mine failed in insert: KeyError" in trace.error
    assert [step.outcome for step in trace.steps].count("failed") == 1
    assert "test_editor.py" in trace.steps[-1].reason.details["traceback"]
    assert trace.at("end").kinds() == ["Exp", "Neg"]


def remove_a_read_op(ed):
    with ed.step("bad"):
        ed.remove(ed.graph.op("a"))


def make_a_cycle(ed):
    with ed.step("bad"):
        ed.replace(ed.graph.op("a").inputs[0], ed.graph.op("b").outputs[0])


def never_finish(ed):
    while True:
        with ed.step("again"):
            pass


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (remove_a_read_op, "a is gone, but b still reads"),
        (make_a_cycle, "cycle: . → . → ."),
        (insert_relu, "only inside"),
        (never_finish, "still going after .* again"),
    ],
)
def test_a_pass_that_breaks_the_rules_fails_the_compilation(work, message):
    plugin = gs.Plugin(api=1, passes=[gs.graph_pass("mine", stage="simplify")(work)])
    with pytest.raises(gs.GraphscopeError, match=f"pass mine failed.*: .*{message}"):
        gs.compile(GRAPH, plugins=[plugin])


def test_facts_are_found_by_their_class_and_survive_a_trace_file(tmp_path):
    @dataclass(frozen=True)
    class Cost:
        cycles: float
        tiles: tuple[int, ...]

    def work(ed):
        with ed.step("cost"):
            ed.set_fact(ed.graph.op("a"), Cost(float("inf"), (1, 2)))

    record(work).save(tmp_path / "t.gstrace")
    graph = gs.open_trace(tmp_path / "t.gstrace").at("end")
    assert graph.fact(graph.op("a"), Cost) == Cost(float("inf"), (1, 2))
    assert graph.fact(graph.op("b"), Cost) is None
