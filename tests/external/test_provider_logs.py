"""`--provider-log`: real logs of QNN and WebGPU, and others worded as in ONNX Runtime's source."""

import gzip
import json
from collections import Counter

import numpy as np
import onnx
import pytest

from support import DATA, floats, model

FOLDER = DATA / "partitions"
CASES = json.loads((FOLDER / "index.json").read_text())
LOGGED = sorted(path.parent.name for path in FOLDER.glob("*/provider.log.gz"))
NODES = [("Conv", "c1"), ("Pad", "pad"), ("Conv", "c2"), ("Softsign", "sign (1)"), ("Relu", "end")]
PREFIXES = {
    "linux": "2026-01-02 03:04:05.678 [V:onnxruntime:, helper.cc:88 IsNodeSupported] ",
    "colour": "\x1b[0;93m2026-01-02 03:04:05.678 [W:onnxruntime:Default, a.cc:1 operator()] ",
    "windows": "2026-01-02 03:04:05.6 [V:onnxruntime:, a.cc:1 onnxruntime::Verify::operator ()] ",
    "logcat": "01-02 03:04:05.678  4242  4243 V onnxruntime:  [V:onnxruntime:, a.cc:1 Get] ",
    "rust": "2026-01-02T03:04:05.678Z TRACE ort::logging: ",
    "bare": "",
}


def real_log(name):
    return gzip.decompress((FOLDER / name / "provider.log.gz").read_bytes()).decode()


def placed(provider, nodes):
    yield f" Node(s) placed on [{provider}ExecutionProvider]. Number of nodes: {len(nodes)}"
    yield from (f"  {kind} ({name})" for kind, name in nodes)


def verdicts(provider):
    for index, (kind, name) in enumerate(NODES):
        if kind == "Pad":
            yield "Only `constant` mode Pad is currently supported, mode: reflect"
        taken, node = 1 - index % 2, f"type: [{kind}] index: [{index}] name: [{name}]"
        if provider == "CoreML":
            yield f"Operator {node} supported: [{taken}]"
        else:
            yield f"Node supported: [{taken}] Operator {node} as part of the NodeUnit {node}"
    name = provider.replace("Nnapi", "NNAPI")
    yield (
        f"{provider}ExecutionProvider::GetCapability, number of partitions supported by {name}: 3 "
        f"number of nodes in the graph: 5 number of nodes supported by {name}: 3"
    )


def messages(provider):
    """What a provider would log if it refused the Pad and the Softsign."""
    left, fused = NODES[1::2], [("Fused", f"part_{n}") for n in range(3)]
    yield "Initializing session."
    if provider in ("CoreML", "Nnapi"):
        yield from verdicts(provider)
    if provider == "Tensorrt":
        yield (
            "[TensorRT EP] Graph is partitioned and number of subgraphs running on TensorRT "
            "execution provider is 3"
        )
        yield from placed("CUDA", left[:1])
        left = left[1:]
    if provider in ("CUDA", "Tensorrt"):
        for kind, name in left:
            yield f"CUDA kernel not found in registries for Op type: {kind} node name: {name}"
    own = [*NODES[::2], ("MemcpyFromHost", "Memcpy_token_1")]
    yield from placed(provider, own if provider in ("CUDA", "Dml") else fused)
    yield from placed("CPU", left)


@pytest.fixture
def why(cli, tmp_path):
    def run(log, source=None, *words, encoding="utf-8"):
        if source is None:
            text = """g (float[1,2,4,4] x) => (y) {
                a = Conv(x, w)  b = Pad<mode="reflect">(a, pads)  c = Conv(b, w)
                d = Softsign(c)  y = Relu(d)
            }"""
            proto = model(text, w=floats(2, 2, 1, 1), pads=np.int64([0, 0, 1, 1] * 2))
            for node, (_, name) in zip(proto.graph.node, NODES, strict=True):
                node.name = name
            onnx.save(proto, source := "m.onnx")
        (tmp_path / "phone.txt").write_bytes(log.encode(encoding))
        return cli("why", source, "--provider-log", "phone.txt", *words)

    return run


@pytest.mark.parametrize("name", LOGGED)
def test_a_real_log_gives_the_providers_count_and_predicts_the_cure(why, name):
    report = why(real_log(name), FOLDER / name / "model.onnx", "--json").json()
    assert report["partitions"] == CASES[name]["partitions"]
    assert Counter(op["kind"] for op in report["host_ops"]) == CASES[name]["host_ops"]
    assert report["plan"][-1]["partitions"] == CASES[name]["partitions_after"]
    assert not any(entry["tried"] for entry in report["plan"])


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("provider", ["CoreML", "Nnapi", "CUDA", "Tensorrt", "Dml"])
def test_each_providers_log_is_read_under_any_prefix(why, provider, prefix):
    end = "\x1b[m\n" if prefix == "colour" else "\r\n"
    log = "".join(PREFIXES[prefix] + message + end for message in messages(provider))
    report = why(log, None, "--json").json()
    assert report["partitions"] == 3 and report["backends"][0]["name"] == provider.lower()
    assert [op["name"] for op in report["host_ops"]] == ["pad", "sign (1)"]
    assert report["plan"][-1]["partitions"] == 1
    if provider in ("CoreML", "Nnapi"):
        pad, sign = (op["reason"] for op in report["host_ops"])
        assert "its mode is reflect" in pad["text"] and "Only `constant` mode" in pad["text"]
        assert sign["code"] == "unsupported-op"


def test_what_was_not_tried_is_called_predicted(why):
    text = " ".join(why("\n".join(messages("CoreML")), None, "--fix", "out.onnx").out.split())
    assert "changes to the model, predicted" in text and "each tried" not in text
    assert "The log shows no Abs, Add, Concat, Div, Slice being taken" in text


def test_arithmetic_on_sizes_that_is_on_the_cpu_on_purpose_is_no_cut(why):
    text = """g (float[n,4] x) => (y) {
        [a] a = Relu(x)  [s] s = Shape(a)  [m] m = Abs(s)  [r] y = Reshape(a, m)
    }"""
    onnx.save(model(text), "sizes.onnx")
    log = [
        "ORT optimization- Force fallback to CPU execution for node: m because the CPU execution "
        "path is deemed faster than overhead involved with execution on other EPs",
        *placed("CUDA", [("Relu", "a"), ("Shape", "s"), ("Reshape", "r")]),
        *placed("CPU", [("Abs", "m")]),
    ]
    report = why("\n".join(log), "sizes.onnx", "--json").json()
    assert (report["partitions"], report["host_ops"], report["plan"]) == (1, [], [])


@pytest.mark.parametrize("name", ["two-causes", "spelt-default"])
def test_the_right_session_is_found_in_a_log_that_a_console_wrapped(why, name):
    lines = (real_log("two-causes") + real_log("spelt-default")).splitlines()
    log = "\r\n".join(line[n : n + 120] for line in lines for n in range(0, len(line) or 1, 120))
    report = why(log, FOLDER / name / "model.onnx", "--json", encoding="utf-16").json()
    assert Counter(op["kind"] for op in report["host_ops"]) == CASES[name]["host_ops"]


@pytest.mark.parametrize("log", LOGGED)
def test_a_log_of_any_other_model_is_refused(why, log):
    for name in CASES.keys() - {log}:
        result = why(real_log(log), FOLDER / name / "model.onnx")
        assert result.code == 2 and "phone.txt: it is a log of another model" in result.err, name


@pytest.mark.parametrize("name", ["two-causes", "int64"])
@pytest.mark.parametrize("levels", ["IWE", "WE", ""])
def test_a_log_of_too_low_a_level_says_how_to_take_the_right_one(why, name, levels):
    lines = real_log(name).splitlines()
    log = "\n".join(line for line in lines if any(f"[{each}:onnx" in line for each in levels))
    result = why(log, FOLDER / name / "model.onnx")
    assert result.code == 2 and "not verbose enough" in result.err
    assert "log_severity_level = 0" in result.err and "set_default_logger_severity(0)" in result.err


def test_a_log_that_stops_halfway_is_not_believed(why):
    log = real_log("two-causes")
    result = why(log[: log.index("/block.2/Tanh")], FOLDER / "two-causes/model.onnx")
    assert result.code == 2 and "cut short" in result.err
