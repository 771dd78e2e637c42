"""Island fusion, recording, `why` and the executor, each beside its peer. Arguments pick parts."""

import contextlib
import gc
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from graphs import SHAPES, Node, as_model, residual_blocks
from harness import medians, report, timed

import graphscope as gs
from graphscope.cli.app import build_app

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"


def assigned(nodes: Sequence[Node]) -> gs.Graph:
    """The stages before `assign` would change nothing in these graphs."""
    off = ["prepare", "simplify", "partition"]
    return gs.compile(gs.load(as_model(nodes)), backends=["npu"], disable=off).graph


def fusion_seconds(graph: gs.Graph, repeats: int = 1) -> float:
    """The mean time of recording this pass alone. The pass's own stopwatch would favour small
    graphs: their garbage collection is put off until just after it stops."""
    record = partial(gs.record, graph, backends=["npu"], disable=["prepare", "simplify", "assign"])
    gc.collect()
    total = 0.0
    for _ in range(repeats):
        start = time.perf_counter()
        trace = record()
        total += time.perf_counter() - start
        del trace  # freed off the clock, at every size
    return total / repeats


def gapi_seconds(nodes: Sequence[Node], *, split: bool) -> float:
    """With the Fluid kernels, add and bitwise_not go to Fluid, and transpose stays on the CPU."""
    import cv2

    ops = {"Add": cv2.gapi.add, "Relu": cv2.gapi.bitwise_not, "Transpose": cv2.gapi.transpose}
    values = [cv2.GMat()]
    for kind, operands in nodes:
        values.append(ops[kind](*(values[n] for n in operands)))
    computation = cv2.GComputation(cv2.GIn(values[0]), cv2.GOut(values[-1]))
    kernels = cv2.gapi.core.fluid.kernels() if split else cv2.gapi.core.cpu.kernels()
    image, args = np.zeros((8, 8), np.uint8), cv2.gapi.compile_args(kernels)
    return timed(lambda: computation.apply(cv2.gin(image), args=args))[0]


def gapi() -> Iterator[bool]:
    """G-API cannot time one pass, so its time on one backend, with no merging, is taken off."""
    nodes = residual_blocks(3000)
    graph = assigned(nodes)
    ours, split, whole = medians(
        3,
        lambda: fusion_seconds(graph),
        lambda: gapi_seconds(nodes, split=True),
        lambda: gapi_seconds(nodes, split=False),
    )
    detail = f"3,000 ops in {ours:.3f} s, against {split:.1f} s - {whole:.1f} s"
    yield report("times faster than cv2.gapi", (split - whole) / ours, detail, least=100)


def scaling() -> Iterator[bool]:
    """Each sample covers 100,000 ops, so that a busy machine slows every size alike."""
    for name, make in SHAPES.items():
        graphs = {size: assigned(make(size)) for size in (1_000, 10_000, 100_000)}
        rounds = [
            [fusion_seconds(g, 100_000 // size) for size, g in graphs.items()] for _ in range(3)
        ]
        times = [min(column) for column in zip(*rounds, strict=True)]
        detail = ", ".join(f"{each:.3f} s" for each in times) + " for 1,000 to 100,000 ops"
        growth = max(times[1] / times[0], times[2] / times[1])
        yield report(f"ten times the ops, {name}", growth, detail, most=15)


def memory() -> Iterator[bool]:
    peak = float(subprocess.check_output([sys.executable, __file__, "_peak"]))
    detail = "the peak of a process that builds, loads and records 100,000 ops"
    yield report("GiB for a whole recorded compile", peak / 2**20, detail, most=1)


def _peak() -> Iterator[bool]:
    trace = gs.record(gs.load(as_model(residual_blocks(100_000))), backends=["npu"])
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    yield trace.status == "ok"


def recording() -> Iterator[bool]:
    graph = gs.load(as_model(residual_blocks(5_000)))
    plain, recorded = medians(
        7,
        lambda: timed(lambda: gs.compile(graph, backends=["npu"]))[0],
        lambda: timed(lambda: gs.record(graph, backends=["npu"]))[0],
    )
    detail = f"5,000 ops in {recorded:.2f} s, against {plain:.2f} s"
    yield report("record over compile", recorded / plain, detail, most=1.3)


def islands() -> Iterator[bool]:
    graph = gs.load(LIGHT / "light_resnet50.onnx")
    one = gs.compile(graph)
    ops, parts = one.graph.ops(), {}
    for op in ops:  # cut after each of the first nine residual sums
        sums = sum(each.kind == "Sum" for each in ops[: len(parts)])
        parts[op.name] = f"part{min(sums, 9)}"
    ten = gs.compile(graph, islands=parts)
    assert [island.backend for island in ten.islands] == ["onnxruntime"] * 10
    (name,) = (op.name for op in graph.inputs())
    feeds = {name: np.random.RandomState(0).rand(1, 3, 224, 224).astype(np.float32)}
    sides = [lambda each=each: timed(lambda: each.run(feeds))[0] for each in (one, ten)]
    medians(2, *sides)
    whole, cut = medians(31, *sides)
    detail = f"{1000 * cut:.1f} ms, against {1000 * whole:.1f} ms"
    yield report("ResNet-50 in 10 islands over 1", cut / whole, detail, most=1.2)


def why() -> Iterator[bool]:
    """Twenty kinds that npu lacks, so that there are more changes to try than time for them."""
    kinds = "Abs Ceil Cos Elu Erf Exp Floor Log Neg Round Selu Sign Sin Softplus Softsign Sqrt"
    lacking = [*kinds.split(), "Tan", "Tanh", "Softmax", "Reciprocal"]
    nodes = [
        (lacking[n // 10 % 20] if kind == "Transpose" else "Sigmoid" if kind == "Relu" else kind, x)
        for n, (kind, x) in enumerate(residual_blocks(1000))
    ]
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as nowhere:
        onnx.save(as_model(nodes), path := Path(folder, "model.onnx"))

        def ask() -> None:
            with contextlib.redirect_stdout(nowhere):
                build_app("why")(["why", str(path), "--backend", "npu"], standalone_mode=False)

        once, asked = medians(
            7,
            lambda: timed(lambda: gs.compile(gs.load(path), backends=["npu"]))[0],
            lambda: timed(ask)[0],
        )
    detail = f"1,000 ops in {asked:.2f} s, against {once:.2f} s"
    yield report("why over compile", asked / once, detail, most=25)


if __name__ == "__main__":
    # Memory is first, as a child starts at our own peak.
    parts = sys.argv[1:] or ["memory", "gapi", "scaling", "recording", "islands", "why"]
    sys.exit(not all([met for part in parts for met in globals()[part]()]))
