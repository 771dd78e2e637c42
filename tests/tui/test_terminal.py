"""The real command, on a real pseudo-terminal."""

import os
import select
import subprocess
import sys
import termios

import pytest


def read_until(terminal, text):
    seen = b""
    while text.encode() not in seen:
        assert select.select([terminal], [], [], 60)[0], f"{text!r} never appeared"
        seen += os.read(terminal, 65536)


@pytest.mark.parametrize("quit_key", [b"q", b"\x03"])
def test_it_starts_steps_and_leaves_the_terminal_as_it_was(quit_key):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (36, 120))
    settings = termios.tcgetattr(theirs)
    argv = [sys.executable, "-m", "graphscope", "tui", "--at", "end"]
    child = subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs)
    try:
        read_until(ours, "Merged")
        os.write(ours, b"X")
        read_until(ours, "npu has no MaxPool kernel")
        os.write(ours, quit_key)
        read_until(ours, "\x1b[?1049l")  # back from the alternate screen
        assert child.wait(60) == 0
        assert termios.tcgetattr(theirs) == settings
    finally:
        child.kill()
        os.close(ours)
        os.close(theirs)
