"""The debugger runs production code, and only observes it."""

import os
import subprocess
import sys

import numpy as np
import pytest

import graphscope as gs
from graphscope.request.inputs.seeded import seeded_feeds
from graphscope.request.sources import Request
from graphscope.session.cursor import Cursor
from graphscope.session.recording import Recording
from graphscope.trace.file.fingerprint import Fingerprinter
from graphscope_samples import SAMPLES
from support import positions


@pytest.fixture(params=SAMPLES)
def source(request):
    return f"sample:{request.param}"


def test_the_result_is_the_same_with_and_without_an_observer(source):
    plain = gs.compile(gs.load(source), backends=["npu"]).graph
    observed = gs.record(gs.load(source), backends=["npu"]).at("end")
    assert Fingerprinter()(plain) == Fingerprinter()(observed) != Fingerprinter()(gs.load(source))
    feeds = seeded_feeds(plain)
    np.testing.assert_equal(gs.interpret(plain)(feeds), gs.interpret(observed)(feeds))


def test_replay_gives_the_fingerprint_stored_at_each_pass_end(source, cli, tmp_path):
    cli("record", source, "-o", "t.gstrace")
    trace = gs.open_trace(tmp_path / "t.gstrace")
    stored = [run.fingerprint for run in trace.passes]
    assert stored == [Fingerprinter()(trace.at(run.name)) for run in trace.passes]
    assert len(set(stored)) > 1


@pytest.mark.slow
def test_traces_and_dot_do_not_depend_on_the_hash_seed(tmp_path):
    code = """from graphscope.cli.app import build_app
from graphscope_samples import SAMPLES
for name in SAMPLES:
    assert not build_app("record")(["record", f"sample:{name}", "-o", name], standalone_mode=False)
    print(open(name).read(), flush=True)
    assert not build_app("dump")(["dump", name, "--dot"], standalone_mode=False)"""
    results = {
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in ("0", "1", "77")
    }
    assert len(results) == 1 and results.pop().count(b"digraph") == len(SAMPLES)


@pytest.mark.slow
def test_the_dot_that_the_tui_shows_is_what_dump_writes(source, cli):
    recording = Recording(Request(source))
    recording.wait()
    recording.close()
    for number in positions(recording.trace):
        shown = [row.text for row in Cursor(recording.index, number).dot_diff() if row.sign != "-"]
        assert shown == cli("dump", source, "--dot", "--at", number).out.splitlines()


def test_viewing_a_trace_imports_no_runtime(source, tmp_path):
    Request(source).trace().save(tmp_path / "t.gstrace")
    code = """import sys, graphscope, graphscope.cli
graphscope.to_dot(graphscope.open_trace(sys.argv[1]).at("end"))
print([name for name in ("onnx", "onnxruntime", "textual") if name in sys.modules])"""
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "t.gstrace"])
    assert output == b"[]\n"
