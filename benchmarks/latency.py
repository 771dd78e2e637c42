"""How long a user waits: for each command, beside its imports, a runtime, or the first release.

Give the names of some of the `bench_` functions, without that prefix, to run only those.
"""

import os
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

import onnx
from graphs import as_model, conv_blocks, residual_blocks, wide_concat
from harness import medians, report, time_python, time_verb
from huggingface_hub import hf_hub_download

REPO = Path(__file__).resolve().parent.parent
FIRST_RELEASE = "167012e"
_LOAD = "import sys, onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"
_WRONG_ERF = """
import graphscope as gs

@gs.rule("erf-as-tanh", gs.P.op("Erf", "x"))
def erf_as_tanh(m, b):
    return b.op("Tanh", m["x"])

plugin = gs.Plugin(api=1, rules=[erf_as_tanh])
"""


@cache
def released() -> dict[str, str]:
    """An environment in which Python imports the first release, which is unpacked from git."""
    (root := Path("released").resolve()).mkdir()
    archive = subprocess.check_output(["git", "-C", REPO, "archive", FIRST_RELEASE])
    subprocess.run(["tar", "-xC", root], input=archive, check=True)
    time_python("-m", "compileall", root)
    return os.environ | {"PYTHONPATH": f"{root}:{root / 'tui'}:{root / 'samples'}"}


def saved(name: str, model: onnx.ModelProto) -> str:
    onnx.save(model, f"{name}.onnx")
    return f"{name}.onnx"


@cache
def blocks(size: int) -> str:
    return saved(f"blocks-{size}", as_model(residual_blocks(size)))


def minilm() -> str:
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def over_release(what: str, rounds: int, *words: object, code: int = 0, **limits: float) -> bool:
    """Report a command's time over that of the same command in the first release."""
    then = partial(time_python, "-m", "graphscope", *words, code=code, env=released())
    ours, theirs = medians(rounds, partial(time_verb, *words, code=code), then)
    detail = f"{ours:.1f} s, against {theirs:.1f} s"
    return report(f"{what}, over the first release", ours / theirs, detail, **limits)


def bench_start() -> Iterator[bool]:
    for words, imports, limits in [
        (["--help"], "typer, rich", {"most": 2}),
        *(
            ([verb, blocks(10)], "onnx, onnxruntime", {"most": 5, "aim": 1.3})
            for verb in ("log", "why", "verify")
        ),
    ]:
        baseline = partial(time_python, "-c", f"import {imports}")
        ours, theirs = medians(9, partial(time_verb, *words), baseline)
        detail = f"{ours:.2f} s, against {theirs:.2f} s"
        yield report(f"{words[0]} over importing {imports}", ours / theirs, detail, **limits)


def first_frame(model: str, env: dict[str, str] | None) -> float:
    """The seconds until the TUI has drawn its panes."""
    master, tty = os.openpty()
    termios.tcsetwinsize(tty, (36, 120))
    argv, seen = [sys.executable, "-m", "graphscope", "tui", model, "--backend", "npu"], b""
    start = time.perf_counter()
    child = subprocess.Popen(argv, stdin=tty, stdout=tty, stderr=tty, env=env)
    os.close(tty)
    while b"2 Graph" not in seen:
        seen += os.read(master, 1 << 16)
    seconds = time.perf_counter() - start
    child.terminate()
    os.close(master)
    child.wait()
    return seconds


def bench_first_frame() -> Iterator[bool]:
    """The time of the imports is taken to be that of the first frame of ten ops."""
    sides = [partial(first_frame, blocks(n), e) for e in (None, released()) for n in (10, 10_000)]
    small, large, small_then, large_then = medians(5, *sides)
    ours, theirs = large - small, large_then - small_then
    detail = f"{small:.2f} + {ours:.2f} s, against {small_then:.2f} + {theirs:.2f} s"
    what = "the first frame at 10,000 ops after imports, over the first release"
    yield report(what, ours / theirs, detail, most=2.2, aim=0.33)


def bench_log_with_onnxruntime() -> Iterator[bool]:
    tracing = partial(time_verb, "log", minilm(), "--with", "onnxruntime")
    ours, theirs = medians(5, tracing, partial(time_python, "-c", _LOAD, minilm()))
    detail = f"{ours:.1f} s, against {theirs:.2f} s"
    yield report("log --with on MiniLM, over one load", ours / theirs, detail, most=8, aim=4)
    words = "log", saved("convs", conv_blocks(10_000)), "--with", "onnxruntime"
    yield over_release("log --with at 10,000 ops", 1, *words, most=0.9, aim=0.33)


def bench_reduce() -> Iterator[bool]:
    Path("erf.py").write_text(_WRONG_ERF)
    words = "verify", minilm(), "--plugin", "erf.py", "--disable", "gelu", "--reduce", "reduced"
    yield over_release("verify --reduce on MiniLM", 1, *words, code=1, most=0.33)


def bench_svg() -> Iterator[bool]:
    def dump(size: int, flag: str) -> float:
        return time_verb("dump", blocks(size), "--view", "ops", flag)

    cases = (1_000, "--svg"), (10_000, "--svg"), (10_000, "--text")
    small, large, text = medians(3, *(partial(dump, *each) for each in cases))
    yield report("dump --svg over --text", large / text, f"{large:.1f} s at 10,000 ops", most=3)
    yield report("dump --svg, 10,000 ops over 1,000", large / small, f"{small:.1f} s", most=10)


def bench_compile() -> Iterator[bool]:
    words = "log", blocks(115_000), "--backend", "npu", "--pass", "infer-shapes"
    yield over_release("compiling 115,000 ops", 1, *words, most=0.85, aim=0.33)


def bench_folding() -> Iterator[bool]:
    models = [saved(f"wide-{size}", wide_concat(size)) for size in (1_000, 4_000)]
    small, large = medians(3, *(partial(time_verb, "log", each) for each in models))
    detail = f"{large:.1f} s, against {small:.1f} s"
    yield report("folding 4,000 operands, over 1,000", large / small, detail, most=4.5)


if __name__ == "__main__":
    benches = {name[6:]: each for name, each in globals().items() if name.startswith("bench_")}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        time_python("-m", "compileall", *(REPO / each for each in ("graphscope", "tui", "samples")))
        sys.exit(not all([met for name in sys.argv[1:] or benches for met in benches[name]()]))
