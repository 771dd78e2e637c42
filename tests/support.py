"""Helpers shared by the tests."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnx.parser
import pytest

from graphscope.ir.invariants import check_acyclic, check_changes
from graphscope.ir.records import Change

DATA = Path(__file__).parent / "data"
REPO = Path(__file__).parent.parent
LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
PUBLIC_ONNX = """dtln-1 mnist-opset8 ppocr-cls silero-vad-16k squeezenet-fp16-opset7
torch-loop-decoder tract-qlstm-scan ultraface-slim-320 yunet-s-dynamic yunet-s-qdq""".split()


class Result(NamedTuple):
    code: int
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.data)


def command(*words, env=None, **options):
    """The command in a process of its own."""
    argv = [sys.executable, "-m", "graphscope", *map(str, words)]
    done = subprocess.run(argv, capture_output=True, env=os.environ | (env or {}), **options)
    return Result(done.returncode, done.stdout, done.stderr.decode())


def public_folder():
    folder = REPO.parent / "shared" / "public"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no public models at {folder}")
    return folder


def model(text, opset=17, ir=8, domains="", **weights):
    """An onnx.ModelProto from text, with arrays as initializers."""
    header = f'<ir_version: {ir}, opset_import: ["" : {opset}{domains}]>'
    proto = onnx.parser.parse_model(header + text)
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in weights.items())
    return proto


def oracle(proto, feeds):
    """What unoptimised ONNX Runtime makes of a model, with none of our code involved."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    source = str(proto) if isinstance(proto, Path) else proto.SerializeToString()
    session = ort.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, dict(feeds)), strict=True))


def assert_outputs(actual, expected, rtol=1e-4, atol=1e-5):
    assert sorted(actual) == sorted(expected)
    for name in expected:
        if expected[name].dtype.kind == "f":
            np.testing.assert_allclose(
                actual[name], expected[name], rtol, atol, err_msg=name, strict=True
            )
        else:
            np.testing.assert_array_equal(actual[name], expected[name], name, strict=True)


def floats(*shape, seed=0, low=-1, high=1):
    return np.asarray(np.random.RandomState(seed).uniform(low, high, shape), np.float32)


def refusals(trace, pass_name=None):
    runs = [run for run in trace.passes if pass_name in (None, run.name)]
    return [step.reason for run in runs for step in run.steps if step.outcome == "refused"]


def cycle_step(trace):
    return next(step for step in trace.steps if step.reason and step.reason.code == "cycle")


def caffemodel(layers):
    """The bytes of a caffemodel, from each layer's arrays by its name."""

    def varint(n):
        return bytes([n & 127 | 128]) + varint(n >> 7) if n > 127 else bytes([n])

    def field(number, *parts):
        return b"".join([varint(number << 3 | 2), varint(sum(map(len, parts))), *parts])

    def blob(array):
        shape = field(7, field(1, *map(varint, array.shape)))
        return field(7, shape, field(5, array.astype("<f4").tobytes()))

    return b"".join(
        field(100, field(1, name.encode()), *map(blob, arrays)) for name, arrays in layers.items()
    )


def detections(result, min_score=0):
    """Runtimes pad and order the rows differently, so cut and sort before comparing."""
    rows = result.reshape(-1, 7)
    rows = rows[np.logical_and.accumulate((rows[:, 0] >= 0) & (rows[:, 2] > 0))]
    rows = rows[rows[:, 2] >= min_score]
    return rows[np.lexsort((-rows[:, 2], rows[:, 1], rows[:, 0]))]


def positions(trace):
    """The start and every step; or, of a long trace, the end of each pass that did something."""
    if len(trace.steps) <= 100:
        return range(len(trace.steps) + 1)
    return sorted({0, *(run.end for run in trace.passes)})


def check_graph(graph):
    check_changes(graph, [Change("op", op.id, None, op) for op in graph.store.ops.values()])
    check_acyclic(graph)


def minilm_file(name="model.onnx"):
    """The path of one of all-MiniLM-L6-v2's ONNX files, which is fetched if need be."""
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}")
    except Exception as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"cannot fetch MiniLM: {error}")
