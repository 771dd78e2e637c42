"""What the benchmarks share. Importing it switches telemetry off."""

import gc
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

for _name in ("ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT", "HF_HUB_DISABLE_TELEMETRY"):
    os.environ[_name] = "1"


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    gc.collect()
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def time_python(*words: object, code: int = 0, env: dict[str, str] | None = None) -> float:
    """Time Python with these arguments, in a process that must exit with `code`."""
    command = [sys.executable, *map(str, words)]
    seconds, done = timed(lambda: subprocess.run(command, capture_output=True, env=env))
    assert done.returncode == code, done.stderr.decode()
    return seconds


def time_verb(*words: object, code: int = 0) -> float:
    """Time a graphscope command."""
    return time_python("-m", "graphscope", *words, code=code)


def medians(rounds: int, *sides: Callable[[], float]) -> list[float]:
    """Each side gives its own time. They alternate, so a busy moment falls on both."""
    times = [[side() for side in sides] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def report(
    what: str, figure: float, detail: str, *, most: float = 0, least: float = 0, aim: float = 0
) -> bool:
    """Print a figure beside its limit, and return whether it is within that.

    `aim` is a target that has not been reached yet; `most` then guards what has.
    """
    met = figure <= most if most else figure >= least
    target = f"≤ {most:g}" if most else f"≥ {least:g}"
    target += f", but the aim is {aim:g}" if aim else ""
    label = "MISS " if not met else "SHORT" if 0 < aim < figure else "ok   "
    print(f"{label} {what}: {figure:,.2f} ({target}); {detail}", flush=True)
    return met
