"""How a script is run, and what is said when it goes wrong. None of these needs torch."""

import pytest

from support import DATA


def run(cli, tmp_path, source, *words):
    (tmp_path / "s.py").write_text(source)
    return cli("log", "s.py", "--with", "inductor", *words)


@pytest.mark.parametrize("verb", ["log", "dump", "why", "verify", "tui", "run"])
def test_without_the_option_a_script_is_refused_and_not_run(cli, tmp_path, verb):
    (tmp_path / "s.py").write_text("try:\n    open('ran', 'w')\nfinally:\n    pass\n")
    result = cli(verb, "s.py")
    assert (result.code, "add --with inductor" in result.err) == (2, True)
    assert not (tmp_path / "ran").exists()


def test_it_runs_as_python_would_run_it_and_prints_to_stderr(cli, tmp_path):
    (tmp_path / "helper.py").write_text("WORD = 'beside'")
    source = (
        "import sys, helper\nfile = open('out', 'w')\nfile.write('flushed')\nprint(__name__, "
        "helper.WORD, sys.argv[1:])"
    )
    result = run(cli, tmp_path, source, "--", "--json", "a b", "--")
    assert (result.code, result.out) == (2, "")
    assert result.err.startswith("__main__ beside ['--json', 'a b', '--']\n")
    assert "compiled no graph" in result.err and (tmp_path / "out").read_text() == "flushed"


@pytest.mark.parametrize(
    ("source", "sentence"),
    [
        ("x = 1\nraise KeyError('k')", "raised KeyError at line 2 ('k')"),
        ("def f(:", "raised SyntaxError"),
        ("import sys; sys.exit(7)", "exited with code 7"),
        ("import os; os.abort()", "ended its process (SIGABRT)"),
        ("while True:\n    try: input()\n    except Exception: pass", "was stopped after 1 s"),
        ("import signal, time\nsignal.alarm(0)\ntime.sleep(99)", "was killed after 1 s"),
    ],
)
def test_a_script_that_ends_badly_gets_a_sentence(cli, tmp_path, source, sentence):
    result = run(cli, tmp_path, source, *["--timeout", "1"] * ("after 1 s" in sentence))
    assert (result.code, sentence in result.err.splitlines()[-1]) == (2, True), result.err


@pytest.mark.parametrize(
    ("words", "sentence"),
    [
        (["--veto", "conv-bn@conv1"], "a veto is pattern:NAME"),
        (["--veto", "decomp:os.system('x')"], "a veto is pattern:NAME"),
        (["--backend", "npu"], "only --veto applies"),
        (["--option", "a=b"], "only --veto applies"),
    ],
)
def test_options_are_checked_before_the_script_runs(cli, tmp_path, words, sentence):
    result = run(cli, tmp_path, "open('ran', 'w')", *words)
    assert (result.code, sentence in result.err, (tmp_path / "ran").exists()) == (2, True, False)


def test_only_a_script_is_run_and_only_a_script_has_graphs(cli):
    model = next(DATA.glob("live/*/model.onnx"))
    assert "takes a Python script" in cli("log", model, "--with", "inductor").err
    assert "needs --with inductor" in cli("log", model, "--graph", "0/0").err
    assert "no such file" in cli("log", "missing.py", "--with", "inductor").err
