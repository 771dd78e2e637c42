"""Our `prepare` and `simplify` stages beside onnxscript.optimizer, on all-MiniLM-L6-v2."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import gc
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import onnx
import onnx_ir
import onnxscript.optimizer
from huggingface_hub import hf_hub_download

import graphscope as gs

ROUNDS = 9
TARGET = 0.5


def ours(proto: onnx.ModelProto) -> tuple[float, int]:
    graph = gs.load(proto)
    seconds, program = timed(lambda: gs.compile(graph, disable=["assign", "partition", "lower"]))
    return seconds, len(program.graph.ops())


def theirs(proto: onnx.ModelProto) -> tuple[float, int]:
    model = onnx_ir.from_proto(proto)
    seconds, _ = timed(lambda: onnxscript.optimizer.optimize(model))
    return seconds, len(model.graph)


def timed(work: Callable[[], object]) -> tuple[float, Any]:
    gc.collect()
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def main() -> int:
    """Each side starts from its own graph in memory, so neither is timed reading or writing."""
    path = (
        sys.argv[1]
        if sys.argv[1:]
        else hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    )
    proto = onnx.load(path)
    sides = {"graphscope": ours, f"onnxscript {onnxscript.__version__}": theirs}
    rounds = [[side(proto) for side in sides.values()] for _ in range(1 + ROUNDS)][1:]
    medians = []
    for name, results in zip(sides, zip(*rounds, strict=True), strict=True):
        medians.append(statistics.median(seconds for seconds, _ in results))
        print(f"{name:<18} {medians[-1]:.3f} s  {len(proto.graph.node)} → {results[0][1]} nodes")
    ratio = medians[0] / medians[1]
    print(f"ratio {ratio:.2f} (median of {ROUNDS} alternating rounds; the target is {TARGET})")
    return int(ratio > TARGET)


if __name__ == "__main__":
    sys.exit(main())
