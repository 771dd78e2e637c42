"""The real command, on a real pseudo-terminal."""

import os
import select
import subprocess
import sys
import termios

import pytest

from graphscope_samples import PLUGINS


def read_until(terminal, *texts):
    seen = b""
    for text in texts:
        while text.encode() not in seen:
            assert select.select([terminal], [], [], 60)[0], f"{text!r} never appeared"
            seen += os.read(terminal, 65536)
        seen = seen.partition(text.encode())[2]


@pytest.mark.parametrize("quit_key", [b"q", b"\x03"])
def test_it_starts_steps_and_leaves_the_terminal_as_it_was(quit_key):
    master, tty = os.openpty()
    termios.tcsetwinsize(tty, (36, 120))
    settings = termios.tcgetattr(tty)
    argv = [sys.executable, "-m", "graphscope", "tui", "--at", "end"]
    child = subprocess.Popen(argv, stdin=tty, stdout=tty, stderr=tty)
    try:
        read_until(master, "Merged")
        os.write(master, b"X")
        read_until(master, "npu has no MaxPool kernel")
        os.write(master, quit_key)
        read_until(master, "\x1b[?1049l")  # back from the alternate screen
        assert child.wait(60) == 0
        assert termios.tcgetattr(tty) == settings
    finally:
        child.kill()
        os.close(master)
        os.close(tty)


def test_keys_typed_ahead_reach_the_search_and_the_editor_opens_at_the_rule(tmp_path):
    (editor := tmp_path / "my editor").write_text('#!/bin/sh\necho "edited $@"\n')
    editor.chmod(0o755)
    master, tty = os.openpty()
    termios.tcsetwinsize(tty, (36, 120))
    argv = [sys.executable, "-m", "graphscope", "tui", "sample:deep", "--at", "end"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), tty)
    env = os.environ | {"EDITOR": f"'{editor}' -n", "TMPDIR": str(tmp_path)}
    child = subprocess.Popen([*argv, "--plugin", "sample:swapped-sub"], env=env, **streams)
    try:
        read_until(master, "Merged")
        os.write(master, b"/add-negated\ro")
        read_until(master, f"edited -n +7 {PLUGINS['swapped-sub']}", "2 Graph")
        os.write(master, b"V")
        read_until(master, "verifying")
        os.write(master, b"\x03")
        read_until(master, "\x1b[?1049l")
        assert child.wait(60) == 0
        assert list(tmp_path.iterdir()) == [editor]
    finally:
        child.kill()
        os.close(master)
        os.close(tty)
