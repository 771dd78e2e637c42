from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

import onnx
import pytest

from graphscope.request.sources import Request
from graphscope.trace.model import Trace

pytestmark = pytest.mark.slow

HEAD = '<ir_version: 8, opset_import: ["": 17]> g (float[1,1,4,4] x) => (float[1,1,4,4] y)'


def traced(folder: Path, compiler: str, text: str) -> Trace:
    onnx.save(onnx.parser.parse_model(HEAD + text), folder / "m.onnx")
    return Request(str(folder / "m.onnx"), compiler=compiler).trace()


def test_openvino_names_the_pass_that_drops_the_casts(tmp_path: Path) -> None:
    if find_spec("openvino") is None:
        pytest.skip("needs openvino")
    body = "{ half = Cast<to=10>(x) full = Cast<to=1>(half) y = Relu(full) }"
    trace = traced(tmp_path, "openvino", body)
    assert [op.name for op in trace.at("start").ops()] == ["half", "full", "y"]
    assert trace.at("start").value(trace.at(0).op("half").outputs[0]).dtype == "float16"
    assert trace.at("ov::pass::ConvertPrecision").kinds() == ["Relu"]


def test_opencv_has_a_step_for_each_fused_group(tmp_path: Path) -> None:
    pytest.importorskip("cv2")
    body = """<float[1,1,1,1] w = {2}>
        { a = Conv(x, w) b = Relu(a) c = Conv(b, w) d = Relu(c) y = Softmax(d) }"""
    trace = traced(tmp_path, "opencv", body)
    assert [(run.name, len(run.steps)) for run in trace.passes] == [("layer fusion", 2)]
    assert trace.at("end").kinds().count("Convolution+ReLU") == 2
