"""The child launcher. tests/external/test_stopping.py has what happens when the parent ends."""

import os
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from graphscope.base.errors import GraphscopeError
from graphscope.process.child import ChildProcess, run_child

ECHO = """
from graphscope.process.channel import connect_to_parent
parent = connect_to_parent()
while True:
    print("noise", flush=True)
    parent.put(parent.get())
"""


def test_a_child_has_its_own_group_and_folder_and_no_telemetry():
    code = """import os, sys, tempfile
print(os.getpgrp() == os.getpid(), os.environ["ORT_DISABLE_TELEMETRY"], *sys.argv[1:], input())
print(tempfile.mkdtemp())"""
    output, status = run_child(code, "argument", stdin=b"input", env={"ORT_DISABLE_TELEMETRY": "0"})
    facts, folder = output.decode().splitlines()
    assert (status.code, facts) == (0, "True 1 argument input")
    assert Path(folder).parent.name.startswith("graphscope-") and not Path(folder).parent.exists()


@pytest.mark.parametrize(
    ("code", "seconds", "cause"),
    [
        ("import os; os.abort()", None, "SIGABRT"),
        ("raise ValueError('no good.')", None, "exit code 1: ValueError: no good"),
        ("import time; time.sleep(100)", 0.1, "a time-out after 0.1 s"),
    ],
)
def test_the_cause_of_death_is_named(code, seconds, cause):
    assert run_child(code, seconds=seconds)[1].describe() == cause


def test_a_child_that_timed_out_restarts_with_its_folder():
    with closing(ChildProcess(ECHO)) as child:
        (kept := child.folder / "kept").touch()
        with child.time_limit(0.1), pytest.raises(EOFError):
            child.channel.get()
        assert child.wait().timed_out_after == 0.1
        child.restart()
        child.channel.put({1: [kept, b"\n", np.arange(3.0)]})
        path, data, array = child.channel.get()[1]
        assert os.path.exists(path) and data == b"\n" and array.tolist() == [0, 1, 2]
    assert child.wait().timed_out_after is None and not child.folder.exists()


def test_a_temporary_folder_that_cannot_be_made_gets_a_sentence(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with pytest.raises(GraphscopeError, match="cannot make a temporary folder.*TMPDIR"):
        run_child("pass")
