"""A signal while a child is busy. The children are stand-ins that say so, and never finish."""

import contextlib
import os
import select
import signal
import subprocess
import sys

import pytest

# All that inherit the pipe hold it open, so it ends only when every one of them is gone.
BUSY = """
import ctypes, os, subprocess, sys
pipe = os.open(os.environ["BUSY_PIPE"], os.O_WRONLY)
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"], pass_fds=[pipe])
os.write(pipe, b".")
ctypes.PyDLL(None).sleep(100)  # as native code that holds the GIL
"""


@pytest.mark.parametrize(
    ("words", "module", "stop"),
    [
        ("log --with onnxoptimizer", "onnxoptimizer", signal.SIGINT),
        ("verify --with onnxoptimizer --reduce out", "onnxoptimizer", signal.SIGTERM),
        ("dump --svg -o out.svg", "pygraphviz", signal.SIGHUP),
        ("log --with onnxoptimizer", "onnxoptimizer", signal.SIGKILL),
        ("dump --svg -o out.svg", "pygraphviz", signal.SIGKILL),
    ],
)
def test_a_signal_leaves_no_process_and_no_file(words, module, stop, tmp_path):
    (work := tmp_path / "work").mkdir()
    (tmp_path / f"{module}.py").write_text(BUSY)
    os.mkfifo(fifo := tmp_path / "pipe")
    env = os.environ | {"PYTHONPATH": str(tmp_path), "TMPDIR": str(work), "BUSY_PIPE": str(fifo)}
    command = [sys.executable, "-m", "graphscope", *words.split(), "sample:diamond"]

    def heeding():  # a test run under nohup or in the background ignores some
        for each in (signal.SIGINT, signal.SIGHUP):
            signal.signal(each, signal.SIG_DFL)

    with contextlib.ExitStack() as stack:
        stack.callback(os.close, pipe := os.open(fifo, os.O_RDONLY | os.O_NONBLOCK))
        process = subprocess.Popen(
            command, cwd=work, env=env, stderr=subprocess.PIPE, preexec_fn=heeding
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        assert select.select([pipe], [], [], 60)[0] and os.read(pipe, 1) == b"."
        process.send_signal(stop)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == (-stop if stop == signal.SIGKILL else 130)
        assert select.select([pipe], [], [], 30)[0] and os.read(pipe, 1) == b""
    assert not list(work.iterdir())
