"""Ten times the size, in every reader and view; and the memory that a 3 GB model takes to open."""

import gc
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import onnx
from graphs import SHAPES, Node, as_model
from harness import report

import graphscope as gs
from graphscope.describe.json_reports import graph_report, log_report
from graphscope.draw.render import frame_to_lines
from graphscope.draw.scene.frame import Frame
from graphscope.explain.model_answer import PartitionAnswer
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.text.spans import plain_text

SIZES = (2_000, 20_000)
Work = Callable[[], object]


def as_prototxt(nodes: Sequence[Node]) -> str:
    text = ['input: "v0" input_shape { dim: 8 dim: 8 }']
    for n, (kind, operands) in enumerate(nodes, start=1):
        bottoms = " ".join(f'bottom: "v{k}"' for k in operands)
        layer = "Eltwise" if kind == "Add" else "ReLU"
        text.append(f'layer {{ name: "l{n}" type: "{layer}" {bottoms} top: "v{n}" }}')
    return "\n".join(text)


def as_ir(nodes: Sequence[Node]) -> str:
    dims, layers, edges = "<dim>8</dim><dim>8</dim>", [], []
    for n, (kind, operands) in enumerate([("Parameter", []), *nodes, ("Result", [len(nodes)])]):
        kind = "ReLU" if kind in ("Relu", "Transpose") else kind
        ports = "".join(f'<port id="{p}">{dims}</port>' for p in range(len(operands)))
        data = '<data shape="8,8" element_type="f32"/>' * (kind == "Parameter")
        result = f'<output><port id="9" precision="FP32">{dims}</port></output>'
        inside = f"{data}<input>{ports}</input>{result * (kind != 'Result')}"
        layers.append(
            f'<layer id="{n}" name="l{n}" type="{kind}" version="opset1">{inside}</layer>'
        )
        for port, k in enumerate(operands):
            edges.append(f'<edge from-layer="{k}" from-port="9" to-layer="{n}" to-port="{port}"/>')
    body = f"<layers>{''.join(layers)}</layers><edges>{''.join(edges)}</edges>"
    return f'<net name="synthetic" version="11">{body}</net>'


def works(nodes: Sequence[Node], folder: Path) -> dict[str, Work]:
    folder.mkdir()
    model = as_model(nodes)
    trace = gs.record(gs.load(model), backends=["npu"])
    trace.save(folder / "trace")
    end = trace.at("end")
    files = {
        "ONNX": model.SerializeToString(),
        "ONNX text": onnx.printer.to_text(model).encode(),
        "Caffe": as_prototxt(nodes).encode(),
        "OpenVINO IR": as_ir(nodes).encode(),
        "DOT": gs.to_dot(end).encode(),
    }
    jobs: dict[str, Work] = {"reading a trace": lambda: gs.open_trace(folder / "trace")}
    for name, data in files.items():
        (folder / name).write_bytes(data)
        jobs[f"reading {name}"] = lambda name=name: gs.load(folder / name)
    for view in ("modules", "ops", "islands", "lanes"):
        jobs[f"the {view} view"] = lambda view=view: plain_text(frame_to_lines(Frame(end), view))
    passes = [(run, run.steps) for run in trace.passes]
    return jobs | {
        "writing DOT": lambda: gs.to_dot(end),
        "dump --json": lambda: json.dumps(graph_report(trace, Frame(end))),
        "log --json": lambda: json.dumps(log_report(trace, passes, False)),
        "why": lambda: PartitionAnswer(Request(str(folder / "trace")), trace).explain(Page(20)),
    }


def seconds(work: Work, times: int) -> float:
    gc.collect()
    start = time.process_time()
    for _ in range(times):
        work()
    return (time.process_time() - start) / times


def peak_bytes(work: Work) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth(shape: str, folder: Path) -> Iterator[bool]:
    small, large = (works(SHAPES[shape](size), folder / f"{shape} {size}") for size in SIZES)
    gc.freeze()  # or each collection would scan the other size's graphs
    print(f"{shape}:")
    for name in small:
        small[name]()
        rounds = [(seconds(small[name], 5), seconds(large[name], 1)) for _ in range(2)]
        short, long = map(min, zip(*rounds, strict=True))
        yield report(f"time of {name}", long / short, f"{short:.3f} s, {long:.2f} s", most=15)
        less, more = peak_bytes(small[name]), peak_bytes(large[name])
        yield report(f"memory of {name}", more / less, f"{more / 2**20:.0f} MB", most=15)


def large_weights(folder: Path) -> Iterator[bool]:
    """48 MatMuls with 64 MB of weights each, in a sparse file."""
    ops = " ".join(f"v{n + 1} = MatMul(v{n}, w{n})" for n in range(48))
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    model = onnx.parser.parse_model(
        f"{header} g (float[1,4096] v0) => (float[1,4096] v48) {{{ops}}}"
    )
    with (folder / "big.data").open("wb") as data:
        for n in range(48):
            weight = model.graph.initializer.add(name=f"w{n}", data_type=1, dims=[4096, 4096])
            weight.data_location = weight.EXTERNAL
            for key, value in {
                "location": "big.data",
                "offset": n << 26,
                "length": 1 << 26,
            }.items():
                weight.external_data.add(key=key, value=str(value))
            data.seek(n << 26)
            data.write(bytes([n + 1]))  # so that no two are alike
        data.truncate(48 << 26)
    (folder / "big.onnx").write_bytes(model.SerializeToString())
    for verb in ("dump", "why", "record -o big.gstrace"):
        argv = [sys.executable, "-m", "graphscope", *verb.split(), "big.onnx", "--backend", "npu"]
        child = subprocess.Popen(argv, cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        met = report(f"MB for {verb}", usage.ru_maxrss / 1024, "a 3 GB model", most=500)
        yield met and not status


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        results = list(large_weights(Path(scratch)))  # first, as a child starts at our own peak
        for each in sys.argv[1:] or ["residual blocks"]:
            results += growth(each, Path(scratch))
        sys.exit(not all(results))
