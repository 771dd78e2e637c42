"""Time and weigh five commands on a decoder of today's size: 24 layers, and 2.2 GB of weights."""

import os
import subprocess
import sys
import tempfile
import termios
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from harness import report
from llama import write_llama

_TUI_SECONDS = 15


def tree_bytes(process: psutil.Process) -> int:
    """The memory of a process and its descendants. A page that several share counts once."""
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += each.memory_full_info().pss
    return total


def measure(words: str, folder: Path) -> tuple[float, int]:
    """Run a command on a terminal, and return its seconds and its peak memory in bytes.

    The TUI is given time to compile, and is then taken to its last step.
    """
    master, tty = os.openpty()
    termios.tcsetwinsize(tty, (36, 120))
    threading.Thread(target=_discard, args=[master], daemon=True).start()
    argv, start = [sys.executable, "-m", "graphscope", *words.split()], time.perf_counter()
    child = psutil.Popen(argv, cwd=folder, stdin=tty, stdout=tty, stderr=tty)
    keys, peak = [(_TUI_SECONDS, b"G"), (_TUI_SECONDS + 1, b"\x03")] * words.startswith("tui"), 0
    while child.poll() is None:
        peak = max(peak, tree_bytes(child))
        if keys and time.perf_counter() - start > keys[0][0]:
            os.write(master, keys.pop(0)[1])
        time.sleep(0.2)
    os.close(tty)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, argv)
    return time.perf_counter() - start, peak


def _discard(terminal: int) -> None:
    with suppress(OSError):
        while os.read(terminal, 1 << 16):
            pass


def bench(folder: Path) -> Iterator[bool]:
    weights = write_llama(folder / "model.onnx", "float32")
    both = weights + write_llama(folder / "half.onnx", "float16")
    for words in ("tui model.onnx --backend npu", "log model.onnx --with onnxruntime"):
        seconds, peak = measure(words, folder)
        yield report(f"MB for {words}", peak / 1e6, f"{seconds:.0f} s", most=500)
    for words, size in [
        ("why model.onnx --with qnn", weights),
        ("verify model.onnx --with onnxruntime", weights),
        ("verify model.onnx --against half.onnx", both),
        ("report model.onnx -o report.html", weights),
    ]:
        seconds, peak = measure(words, folder)
        detail = f"{peak / 1e9:.1f} GB for {size / 1e9:.2f}, in {seconds:.0f} s"
        yield report(f"memory over weights, {words}", peak / size, detail, most=2.3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not all(list(bench(Path(scratch)))))
