import textwrap

import pytest

import graphscope as gs
from graphscope.testing import parse, run_checked
from support import command

HEAD = """from __future__ import annotations
import dataclasses, sys
import graphscope as gs
from graphscope import P
"""
MODEL = "g (float[2] x) => (float[2] y) { [a] t = Neg(x) [b] u = Neg(t) [c] y = Exp(u) }"
GOOD = """
    print("loading")

    @dataclasses.dataclass(frozen=True)
    class Cost:
        cycles: int

    @gs.rule("double-neg", P.op("Neg", P.op("Neg", "x")))
    def double_neg(m, b):
        "-(-x) → x"
        print("firing")
        return m["x"]

    @gs.graph_pass("cost", stage="lower")
    def cost(ed):
        for op in ed.ops():
            with ed.step("price", op):
                ed.set_fact(op, Cost(1))

    toy = gs.Backend(name="toy", check=lambda graph, op: None, build=gs.interpret, passes=[cost])
    plugin = gs.Plugin(api=1, rules=[double_neg], backends=[toy])
"""


@pytest.fixture
def write(tmp_path):
    (tmp_path / "m.onnxtxt").write_text(MODEL)

    def plugin(text):
        (tmp_path / "mine.py").write_text(HEAD + textwrap.dedent(text))
        return "m.onnxtxt", "--plugin", "mine.py"

    return plugin


def a_pass(body, stage="simplify"):
    lines = textwrap.indent(textwrap.dedent(body), "    ")
    return f"""@gs.graph_pass("mine", stage="{stage}")
def mine(ed):
    a, c = ed.graph.op("a"), ed.graph.op("c")
{lines}
plugin = gs.Plugin(api=1, passes=[mine])"""


def test_rules_passes_and_backends_come_from_a_file(cli, write):
    words = write(GOOD)
    passes = cli("log", *words, "--backend", "toy", "--json").json()["passes"]
    steps = {step["name"]: step for run in passes for step in run["steps"]}
    assert steps["double-neg"]["source"] == {"file": "mine.py", "line": 12}
    assert steps["price"]["ops"] == ["c"]
    assert cli("run", *words, "--backend", "toy").out.startswith("y ")
    assert len(cli("dump", *words, "--json", "--disable", "double-neg").json()["ops"]) == 3
    for what, name in ("rules", "double-neg"), ("backends", "toy"):
        assert name in [row["name"] for row in cli("list", what, *words[1:], "--json").json()[what]]


def test_the_trace_reads_without_its_plugin(cli, write, tmp_path):
    cli("record", *write(GOOD), "-o", "t.gstrace")
    (tmp_path / "mine.py").unlink()
    assert "mine.py:12" in cli("why", "t.gstrace", "a", "--rule", "double-neg").out


def test_a_rule_takes_the_place_of_a_built_in_of_its_name():
    never = gs.rule("conv-bn", gs.P.op("Erf", "x"))(lambda m, b: None)
    program = gs.compile(gs.load("sample:resnet"), plugins=[gs.Plugin(api=1, rules=[never])])
    assert program.graph.kinds().count("BatchNormalization") == 6


FAULTS = {
    "ZeroDivisionError: division by zero (at mine.py:8)": a_pass("1 / 0"),
    "SystemExit": a_pass("sys.exit(0)"),
    "a is gone, but b still reads": a_pass("with ed.step('s', a): ed.remove(a)"),
    "would make a cycle": a_pass("with ed.step('s', a): ed.replace(a.inputs[0], c.outputs[0])"),
    "again (mine.py:5) keeps firing": a_pass("while True:\n  with ed.step('again', a): pass"),
    "no step for too long": a_pass("while True:\n  try: pass\n  except Exception: pass"),
    "there (mine.py:5) keep undoing each other": """\
        there = gs.rule("there", P.op("Exp", "x"))(lambda m, b: b.op("Tanh", m["x"]))
        back = gs.rule("back", P.op("Tanh", "x"))(lambda m, b: b.op("Exp", m["x"]))
        plugin = gs.Plugin(api=1, rules=[there, back])""",
    "in narrow: it would change the result of c from f32 [2] to f16 [2]": """\
        narrow = gs.rule("narrow", P.op("Exp", "x"))(lambda m, b: b.op("Cast", m["x"], to=10))
        plugin = gs.Plugin(api=1, rules=[narrow])""",
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_plugin_leaves_a_trace_that_ends_at_its_failure(
    cli, write, tmp_path, monkeypatch, message
):
    monkeypatch.setenv("GRAPHSCOPE_STALL_SECONDS", "0.3" if "too long" in message else "0")
    result = cli("record", *write(FAULTS[message]), "-o", "t.gstrace")
    name = "mine" if "graph_pass" in FAULTS[message] else "apply-rules"
    assert result.code == 3 and f"pass {name} failed" in result.err and message in result.err
    assert "Traceback" not in result.err
    trace = gs.open_trace(tmp_path / "t.gstrace")
    last = trace.steps[-1]
    assert (trace.status, last.outcome, trace.passes[-1].name) == ("failed", "failed", name)
    assert ".py:" in last.reason.details["traceback"]
    shown = cli("dump", "t.gstrace", "--text")
    assert shown.code == 3 and "Neg" in shown.out


def test_a_pass_that_kills_the_process_is_named_by_what_was_written(cli, write, tmp_path):
    words = write(a_pass("import os; os._exit(9)"))
    assert command("record", *words, "-o", "t.gstrace", cwd=tmp_path).code == 9
    assert "in pass mine" in cli("log", "t.gstrace").err


def test_a_backend_that_fails_to_build_is_named(cli, write):
    words = write("""
        toy = gs.Backend(name="toy", check=lambda graph, op: None, build=lambda island: {}["k"])
        plugin = gs.Plugin(api=1, backends=[toy])""")
    result = cli("run", *words, "--backend", "toy")
    assert result.code == 3 and "on toy failed: KeyError: 'k' (at mine.py:6)" in result.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(:", "mine.py:5: the plugin does not load (SyntaxError"),
        ("import no_such_module", "mine.py:5: the plugin does not load (ModuleNotFoundError"),
        ("x = 1", "mine.py: it must define `plugin"),
        ("plugin = gs.Plugin(api=2)", "plugin api 1, not 2"),
        ("plugin = gs.Plugin(api=1, rules=[print])", "rules takes a list of what @rule makes"),
        ("gs.rule('r', 'x')", "must have a P.op at the top"),
        ("gs.graph_pass('p', stage='simplfy')", "did you mean 'simplify'"),
    ],
)
def test_a_plugin_that_does_not_load_is_bad_input(cli, write, text, message):
    result = cli("log", *write(text))
    assert result.code == 2 and message in result.err and result.err.count("\n") == 1


def a_rule(body):
    return f"""mine = gs.rule("mine", P.op("Exp", "x"))(lambda m, b: {body})
plugin = gs.Plugin(api=1, rules=[mine])"""


def a_backend(check="None", build="gs.interpret(island)"):
    return f"""toy = gs.Backend(name="toy", check=lambda *_: {check}, build=lambda island: {build})
plugin = gs.Plugin(api=1, backends=[toy])"""


MISTAKES = {
    "a type is like": a_pass("with ed.step('s', a): ed.set_type(a.outputs[0], 'f32', 'abc')"),
    "a step takes a name": a_pass("with ed.step(a): pass"),
    "write op.outputs[0]": a_pass("with ed.step('s', a): ed.replace(a, c)"),
    "replace it first": a_pass("with ed.step('s'):\n  ed.remove(a)\n  ed.replace(a.outputs[0], 1)"),
    "did you mean 'Relu'": a_rule("b.op('Rleu', m['x'])"),
    "write b.const(array)": a_rule("b.op('Max', m['x'], 0.0)"),
    "match it with P.const('x')": a_rule("m.array('x')"),
    "this match has no 'q'": a_rule("m['q']"),
    "not Op (at mine.py:5)": a_rule("m.root"),
    "check of toy returns None or a Refusal": a_backend(check="True"),
    "must return a function": a_backend(build="None"),
    "must return a dict": a_backend(build="lambda inputs: []"),
    "it gave i64 scalar for y": a_backend(build="lambda _: {o.name: 1 for o in island.outputs()}"),
    "on toy failed: SystemExit": a_backend(build="sys.exit(0)"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_common_mistake_leads_to_its_fix(cli, write, message):
    backend = ["--backend", "toy"] * ("toy" in MISTAKES[message])
    result = cli("run", *write(MISTAKES[message]), *backend)
    assert result.code == 3 and message in result.err


def test_run_checked_refuses_what_it_would_not_run():
    wrong = gs.rule("wrong", gs.P.op("Exp", "x"))(lambda m, b: b.op("Abs", m["x"]))
    with pytest.raises(AssertionError, match="wrong"):
        run_checked(parse(MODEL), gs.Plugin(api=1, rules=[wrong]))
    with pytest.raises(gs.GraphscopeError, match="takes a graph, then"):
        run_checked(parse(MODEL), [wrong])
