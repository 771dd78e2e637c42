"""Measures the TUI on a real pseudo-terminal, from a key press to the last byte of its frame."""

import os
import random
import re
import select
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import onnx
from graphs import SHAPES, as_model
from harness import report

QUIET_SECONDS = 0.06
# The views in the order of `v`. Two of them count every op at each key, and ops draws only a part.
MAX_GROWTH = {"modules": 4, "ops": 2, "islands": 4}


class Terminal:
    """A TUI process on a pseudo-terminal, which has finished compiling a model."""

    def __init__(self, model: Path) -> None:
        self._master, self._tty = os.openpty()
        termios.tcsetwinsize(self._tty, (36, 120))
        argv = [sys.executable, "-m", "graphscope", "tui", model, "--backend", "npu"]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._tty)
        start = time.perf_counter()
        self._child = subprocess.Popen(argv, env=os.environ | {"COLORTERM": "truecolor"}, **streams)
        seen = self._until(b"2 Graph")
        self.first_frame = time.perf_counter() - start
        self._until(b" quit", seen)  # while it compiles, the footer says so in place of this
        self.compiled = time.perf_counter() - start
        self._drain(1)
        screen = self.press(b"G")[1] + self.press(b"g")[1]
        self.steps = int(
            re.findall(rb"([\d,]+) steps \x1b|([\d,]+) steps\x1b", screen)[-1][1].replace(b",", b"")
        )

    def press(self, keys: bytes) -> tuple[float, bytes]:
        """Send keys, and return the milliseconds until the output ends, with that output."""
        start = time.perf_counter()
        os.write(self._master, keys)
        assert select.select([self._master], [], [], 30)[0], f"{keys!r} changed nothing"
        last, data = self._drain(QUIET_SECONDS)
        return 1000 * (last - start), data

    def seek(self, step: int) -> float:
        """Jump to a step through the search dialog, and return the milliseconds taken."""
        return self.press(b"/%d\r" % step)[0]

    def close(self) -> None:
        os.write(self._master, b"q")
        self._drain(0.5)
        self._child.wait(60)
        os.close(self._master)
        os.close(self._tty)

    def _until(self, text: bytes, seen: bytes = b"") -> bytes:
        """Read output until it contains `text`."""
        while text not in seen:
            assert select.select([self._master], [], [], 300)[0], f"{text!r} never appeared"
            seen = seen[-100:] + os.read(self._master, 1 << 16)
        return seen

    def _drain(self, seconds: float) -> tuple[float, bytes]:
        """Read until a pause of `seconds`; return the last byte's time, and the data."""
        last, data = 0.0, b""
        while select.select([self._master], [], [], seconds)[0]:
            data += os.read(self._master, 1 << 16)
            last = time.perf_counter()
        return last, data


def measure_view(title: str, small: Terminal, large: Terminal, growth: int) -> Iterator[bool]:
    """Time keys and seeks in the view that two terminals show."""
    places, keys, seeks = random.Random(0), {small: [], large: []}, []
    for share in (places.random() for _ in range(20)):
        for terminal, times in keys.items():
            seek = terminal.seek(1 + int(share * (terminal.steps - 12)))
            seeks += [seek] * (terminal is large)
            times += [terminal.press(key)[0] for key in [b"j"] * 8 + [b"k"] * 2]
    usual, slow = statistics.median(keys[small]), statistics.quantiles(keys[small], n=20)[-1]
    big, seek = statistics.median(keys[large]), statistics.median(seeks)
    print(f"{title}:")
    yield report("ms from key to paint, median", usual, "10,000 ops", most=50)
    yield report("ms from key to paint, p95", slow, "10,000 ops", most=120)
    yield report("115,000 ops over 10,000", big / usual, f"{big:.1f} ms", most=growth)
    detail = f"{seek:.1f} ms among {large.steps:,} steps; the slowest {max(seeks):.0f} ms"
    yield report("a seek over a key", seek / big, detail, most=2)


def measure(shape: str, folder: Path) -> Iterator[bool]:
    """Time keys and seeks on a small and a large graph, and yield whether each budget is met.

    Both stay open and take turns, so that a busy moment on the machine falls on both.
    """
    paths = [folder / f"{size}.onnx" for size in (10_000, 115_000)]  # over 100,000 steps too
    for path in paths:
        onnx.save(as_model(SHAPES[shape](int(path.stem))), path)
    with closing(Terminal(paths[0])) as small, closing(Terminal(paths[1])) as large:
        for view, growth in MAX_GROWTH.items():
            yield from measure_view(f"{shape}, the {view} view", small, large, growth)
            for terminal in (small, large):
                terminal.press(b"v")
    for terminal, path in zip((small, large), paths, strict=True):
        detail = (
            f"{int(path.stem):,} ops: {terminal.first_frame:.1f} s of {terminal.compiled:.1f} s"
        )
        yield report(
            "first frame over compiled", terminal.first_frame / terminal.compiled, detail, most=0.9
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shapes = sys.argv[1:] or ["residual blocks"]
        sys.exit(not all([met for shape in shapes for met in measure(shape, Path(scratch))]))
