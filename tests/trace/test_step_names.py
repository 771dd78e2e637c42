"""A plugin may call its steps anything, and a dump's clusters are not our islands."""

import onnx
import pytest

import graphscope as gs
from support import model

PLUGIN = """
from functools import partial
import graphscope as gs

def drop_relus(name, ed):
    for op in ed.ops():
        if op.kind == "Relu":
            with ed.step(name, op, via="rule 7", backend="mine", sizes="small"):
                ed.replace(op.outputs[0], op.inputs[0])
                ed.remove(op)

tidy = gs.graph_pass("tidy", stage="simplify")(partial(drop_relus, {name!r}))
plugin = gs.Plugin(api=1, passes=[tidy])
"""
OURS = "merge merge-all assign hardware-stage duplicate infer take-branch conv-bn".split()


@pytest.mark.parametrize("name", OURS)
def test_a_plugins_step_may_have_the_name_of_one_of_ours(name, cli, tmp_path):
    text = "g (float[4] x) => (float[4] y) { [relu] r = Relu(x) [neg] y = Neg(r) }"
    onnx.save(model(text), tmp_path / "m.onnx")
    (tmp_path / "tidy.py").write_text(PLUGIN.format(name=name))
    assert cli("record", "m.onnx", "--plugin", "tidy.py", "-o", "t.gstrace").code == 0
    log = cli("log", "t.gstrace", "--pass", "tidy").out.splitlines()
    assert log[1].split()[2:5] == [name, "relu", "-1"]
    diff = cli("diff", "t.gstrace", "--at", "tidy:1").out
    assert "rule 7" in diff and "pass tidy" in diff
    assert f"({name}) removed it" in cli("why", "t.gstrace", "relu").out
    verdict = cli("verify", "m.onnx", "--plugin", "tidy.py")
    assert verdict.code == 1
    assert next(row for row in verdict.out.splitlines() if "culprit" in row).split()[-1] == "tidy"


def test_a_pass_that_merges_after_fusion_is_summed_up_from_the_islands_before_it():
    from graphscope.describe.summary import summarize_pass

    @gs.graph_pass("join", stage="lower")
    def join(ed):
        with ed.step("join"):
            ed.merge(ed.graph.op("b"), ed.graph.op("c"))

    text = "g (float[4] x) => (y, z) { r = Neg(x) [b] y = Relu(r) [c] z = Sigmoid(r) }"
    plugin = gs.Plugin(api=1, passes=[join])
    trace = gs.record(
        gs.load(model(text)), backends=["npu"], plugins=[plugin], disable=["simplify"]
    )
    assert summarize_pass(trace, trace.passes[-1])[0].text == "3 → 2"


@pytest.fixture
def dumps(tmp_path):
    """Each file changes only the clusters, and spells them in another way."""
    clusters = [
        "",
        'subgraph x { b; c; cluster=true; label="npu" }',
        "subgraph cluster_gpu { a } subgraph npu { graph [cluster=yes] b; c }",
    ]
    (tmp_path / "dumps").mkdir()
    for number, each in enumerate(clusters):
        (tmp_path / f"dumps/{number}.dot").write_text(f"digraph {{ {each} a -> b -> c -> d }}")
    return "dumps"


def test_log_counts_the_clusters_of_each_snapshot(dumps, cli):
    headings = [row for row in cli("log", dumps).out.splitlines() if "inferred" in row]
    assert headings == ["1  (inferred)  0 → 1", "2  (inferred)  1 → 2"]


def test_why_speaks_of_a_dumps_clusters_and_of_no_option(dumps, cli):
    answer = cli("why", dumps).out
    assert "3 of 4 ops in 2 clusters" in answer and "gpu" in answer and "--island" not in answer
    assert "different clusters" in cli("why", dumps, "a", "b").out
    assert "d is in no cluster" in cli("why", dumps, "a", "d").err
