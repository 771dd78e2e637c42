"""An external partitioner's decisions, carried from its process, become our own kinds of step."""

from pathlib import Path

import onnx
import pytest

import graphscope as gs
from external.stand_in_adapter import StandIn
from graphscope.external.adapters import COMPILERS
from graphscope.external.compiler_process import CompilerProcess
from graphscope.external.events import AssignEvent, MergeEvent, RefusalEvent, Snapshot
from graphscope.ir.decisions import as_merge, cycle_path
from graphscope.ir.islands import IslandModel
from support import model
from tui_driver import opened

TEXT = """g (float[2] x) => (float[2] y) {
    a = Relu(x)  b = Neg(a)  soft = Softsign(b)  c = Add(b, soft)
    d = Exp(c)  e = Abs(c)  y = Mul(d, e) }"""
ASSIGNED = [
    AssignEvent("capability", ["a", "b", "c", "d", "e", "y"], "npu"),
    RefusalEvent("capability", ["soft"], "unsupported-op", "it has no Softsign", "npu"),
    AssignEvent("capability", ["soft"], "cpu"),
]
MERGED = [
    MergeEvent("group", ["b", "a"]),
    RefusalEvent("group", ["b", "c"], "cycle", "Softsign lies between them"),
    MergeEvent("group", ["d", "e"]),  # which no edge joins
    RefusalEvent("group", ["c", "d"], "too-large", "the partition would not fit"),
    MergeEvent("group", ["d", "e", "y"]),
    MergeEvent("group", ["d", "y"]),  # which are together already
]


@pytest.fixture
def record(monkeypatch, tmp_path):
    """Records the stand-in as it reports some events, saves the trace, and opens it again."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(COMPILERS, "stand-in", StandIn())
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=":")

    def run(*events):
        monkeypatch.setenv("STAND_IN_EVENTS", repr(events))
        gs.record(load(TEXT, "m.onnx"), compiler="stand-in").save("t.gstrace")
        return gs.open_trace("t.gstrace")

    return run


def load(text, path):
    proto = model(text)
    for node in proto.graph.node:
        node.name = node.output[0]
    onnx.save(proto, path)
    return gs.load(path)


def islands(graph):
    found = IslandModel(graph).islands.values()
    return [(island.backend, [op.name for op in island.ops]) for island in found]


def test_decisions_are_recorded_steps_and_islands(record):
    trace = record(*ASSIGNED, *MERGED)
    assert [(run.name, run.inferred, len(run.steps)) for run in trace.passes] == [
        ("capability", False, 3),
        ("group", False, 5),
    ]
    assert islands(trace.at("end")) == [
        ("npu", ["a", "b"]),
        ("cpu", ["soft"]),
        ("npu", ["c"]),
        ("npu", ["d", "e", "y"]),
    ]
    assert as_merge(trace.steps[3]).numbers == (1, 2) and len(cycle_path(trace.steps[4])) == 3


def test_the_verbs_explain_them(record, cli):
    trace = record(*ASSIGNED, *MERGED)
    log = cli("log", "t.gstrace").out
    assert "npu takes" in log and "I1 + I2" in log and "7 → 4" in log
    assert "7 ops in 4 islands" in cli("why", "t.gstrace").out
    assert "it has no Softsign" in cli("why", "t.gstrace", "soft").out
    assert "the partition would not fit" in cli("why", "t.gstrace", "c", "y").out
    for step in trace.steps:
        assert cli("dump", "t.gstrace", "--dot", "--at", step.number).code == 0


async def test_the_tui_steps_through_them(record):
    trace = record(*ASSIGNED, *MERGED)
    async with opened("t.gstrace") as tui:
        screens = [await tui.press("j") for _ in trace.steps]
    assert "it has no Softsign" in screens[1] and "I1 + I2" in screens[3]


def test_decisions_are_about_the_graph_that_the_snapshots_left(record):
    load(TEXT.replace("soft = Softsign(b)", "t = Tanh(b)").replace("soft", "t"), "1.onnx")
    load(TEXT.replace("Relu", "Sin"), "2.onnx")
    trace = record(
        Snapshot("rewrite", "1.onnx"),
        AssignEvent("place", ["a", "b", "t", "c", "d", "e", "y"], "npu"),
        MergeEvent("place", ["b", "t", "c"]),
        Snapshot("lower", "2.onnx"),
    )
    assert ("npu", ["b", "t", "c"]) in islands(trace.at("place"))
    assert trace.status == "ok" and not islands(trace.at("end"))


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (MergeEvent("group", ["a", "z"]), "an op that the graph does not have, 'z'"),
        (MergeEvent("group", ["b", "soft"]), "different backends"),
        (MergeEvent("group", ["b", "c"]), "the islands form a cycle"),
        (AssignEvent("group", ["a"], "cpu"), "it assigns a twice"),
        (None, "its process died with SIGABRT"),
    ],
)
def test_a_decision_that_does_not_fit_or_a_crash_ends_the_trace(event, cause, record, cli):
    trace = record(*ASSIGNED, event)
    assert trace.status == "failed" and cause in trace.error
    assert len(trace.passes[0].steps) == 3 and len(islands(trace.at(3))) == 7
    assert cause in " ".join(cli("log", "t.gstrace").out.split())


def test_events_that_nobody_read_are_not_taken_for_the_next_reply(record):
    record(*ASSIGNED)
    with CompilerProcess("stand-in") as process:
        assert next(process.events(Path("m.onnx"))) == ASSIGNED[0]
        assert process.call("switches", None) == {}
