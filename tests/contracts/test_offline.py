"""Nothing leaves the machine: every verb and every extra, with no network, under strace."""

import os
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

COMMANDS = """
list ops
dump sample:diamond --svg -o m.svg
dump sample:diamond --png -o m.png
dump sample:diamond --onnx --at start -o m.onnx
record m.onnx --backend npu -o t
diff t
why m.onnx --backend npu
run m.onnx --backend openvino
run m.onnx --backend opencl
verify m.onnx --with onnxruntime
verify m.onnx --with openvino
verify m.onnx --with opencv
verify m.onnx --with qnn
why m.onnx --with webgpu
log m.onnx --with onnxscript
log m.onnx --with onnxoptimizer
"""
SCRIPT = f"""
import atexit, os, re, select, subprocess, sys, termios
from graphscope.cli import main_in_this_process
for line in {COMMANDS!r}.strip().splitlines():
    sys.argv = ["graphscope", *line.split()]
    try:
        main_in_this_process()
    except SystemExit as stop:
        assert not stop.code, line
ours, theirs = os.openpty()
termios.tcsetwinsize(theirs, (36, 120))
argv = [sys.executable, "-m", "graphscope", "learn"]
tui = subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs)
atexit.register(tui.terminate)
for text, key in [(b"2 Graph", b"r"), (b" in all; ", b"\\x03"), (b"\\x1b[?1049l", b"")]:
    seen = b""
    while text not in re.sub(rb"\\x1b\\[[0-9;]*[Hm]", b"", seen):
        assert select.select([ours], [], [], 60)[0], seen[-9000:].decode(errors="replace")
        seen += os.read(ours, 65536)
    os.write(ours, key)
assert tui.wait() == 0
"""


def internet_calls(code, folder):
    tracer = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-o",
        "calls",
        "-e",
        "connect,sendto,sendmsg,sendmmsg",
    ]
    argv = ["unshare", "--map-root-user", "--net", *tracer]
    if not shutil.which("strace") or subprocess.run([*argv, "true"], cwd=folder).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs strace and unshare")
    # The product must switch telemetry off by itself, and some runtimes keep quiet in CI anyway.
    env = {k: v for k, v in os.environ.items() if "TELEMETRY" not in k and k != "CI"}
    done = subprocess.run(
        [*argv, sys.executable, "-c", code],
        cwd=folder, env=env | {"HOME": str(folder)}, capture_output=True, text=True, timeout=200,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    return [line for line in (folder / "calls").read_text().splitlines() if "AF_INET" in line]


def test_no_command_tries_to_connect(tmp_path):
    assert internet_calls(SCRIPT, tmp_path) == []


def test_an_attempt_would_be_seen(tmp_path):
    assert internet_calls("import socket; socket.socket().connect_ex(('127.0.0.1', 9))", tmp_path)
