"""Other people's Caffe and OpenVINO models."""

import json
import shutil
import warnings

import numpy as np
import pytest

import graphscope as gs
from support import assert_outputs, caffemodel, detections, public_folder
from tui_driver import opened

pytestmark = pytest.mark.slow

SEEDED = """cifar10-full-v1 faster-rcnn-zf googlenet lenet-v1 mobilenet-ssd mobilenet-ssd-merged
rfcn-resnet50 squeezenet-v1.1 vgg-ssd300""".split()
TRAINED = """caffe/mtcnn-onet caffe/mtcnn-pnet caffe/samplenet caffe/wechat-qr-detect
caffe/wechat-qr-sr caffe/yufacedetectnet-v1 ir-legacy/face-detection-adas-0001-v5
ir-legacy/face-detection-retail-0004-v6 ir-legacy/samplenet-v2 ir-legacy/yufacedetectnet-v1-v4
ir/dtln-1-v11 ir/face-detection-retail-0004-v11 ir/landmarks-regression-0009-int8-v10 ir/mnist-v11
ir/ppocr-cls-v11 ir/samplenet-v10 ir/yufacedetectnet-v1-v11""".split()
BARE = "action-decoder-v6 lprnet-v4 mobilenet-ssd-v6 pvanet-rfcn-v4 text-detection-0004-v7".split()
ALL = [*TRAINED, *(f"caffe/{name}" for name in SEEDED), *(f"ir-legacy/{name}" for name in BARE)]


class Case:
    def __init__(self, path):
        index = json.loads((public_folder() / "index.json").read_text())["cases"]
        nets = {
            case["path"]: case for case in index if case["format"].startswith(("caffe", "open"))
        }
        assert sorted(nets) == sorted(ALL)
        self.folder, self.golden = public_folder() / path, nets[path]["golden"]
        self.model = self.folder / nets[path]["files"][0]

    def arrays(self, name):
        return dict(np.load(self.folder / f"{name}.npz"))

    def check(self, actual, expected):
        golden = self.golden
        if golden.get("min_score"):
            actual, expected = (
                {name: detections(rows, golden["min_score"]) for name, rows in side.items()}
                for side in (actual, expected)
            )
            assert all(len(rows) == 2 for rows in expected.values())  # two faces, or two codes
        assert_outputs(actual, expected, golden["rtol"], golden["atol"])


@pytest.mark.parametrize("backend", ["onnxruntime", "acl-cl"])
@pytest.mark.parametrize("path", TRAINED)
def test_a_trained_net_gives_its_outputs(path, backend):
    case = Case(path)
    with warnings.catch_warnings(action="error"):
        program = gs.compile(gs.load(case.model), backends=[backend])
    for inputs in sorted(case.folder.glob("inputs*.npz")):
        expected = case.arrays(inputs.stem.replace("inputs", "expected"))
        case.check(program.run(case.arrays(inputs.stem)), expected)
    assert inputs.stem == "inputs"


@pytest.mark.parametrize("name", SEEDED)
def test_a_net_with_seeded_weights_gives_its_outputs_or_its_intermediates(name, cli, tmp_path):
    case = Case(f"caffe/{name}")
    layers = {
        layer["layer"]: [
            np.random.RandomState(b["seed"]).uniform(b["low"], b["high"], b["shape"])
            for b in layer["blobs"]
        ]
        for layer in json.loads((case.folder / "weights.json").read_text())
    }
    (tmp_path / "seeded.bin").write_bytes(caffemodel(layers))
    model = case.folder / "model-proposal.prototxt" if "valid_rois" in case.golden else case.model
    expected = case.arrays("intermediates")
    if "valid_rois" in case.golden:  # OpenCV's Proposal, which made the golden, ignores min_size
        expected = {name: array for name, array in expected.items() if name.startswith("rpn_")}
    elif "compare" not in case.golden:
        expected |= case.arrays("expected")
    outputs = [word for name in expected for word in ("--output", name)]
    inputs = case.folder / "inputs.npz"
    result = cli(
        "run", model, "--weights", "seeded.bin", "--inputs", inputs, *outputs, "-o", "y.npz"
    )
    (tmp_path / "seeded.bin").unlink()
    assert (result.code, result.err) == (0, "")
    case.check(dict(np.load("y.npz")), expected)


@pytest.mark.parametrize("name", SEEDED)
def test_every_top_has_the_shape_that_opencv_gives_it(name):
    case = Case(f"caffe/{name}")
    model = case.folder / "model-proposal.prototxt" if "valid_rois" in case.golden else case.model
    shapes = json.loads((case.folder / "shapes.json").read_text())
    sizes = {name: array.shape for name, array in case.arrays("inputs").items()}
    graph = gs.compile(gs.load(model), shapes=sizes, outputs=[*shapes], disable=["simplify"]).graph
    assert {op.name: list(graph.value(op.inputs[0]).shape) for op in graph.outputs()} == shapes


@pytest.mark.parametrize("path", ALL)
async def test_it_partitions_and_opens_in_the_tui_without_its_weights(path, tmp_path):
    with warnings.catch_warnings(action="error"):
        graph = gs.load(shutil.copy(Case(path).model, tmp_path))
    trace = gs.record(graph, backends=["vpu", "acl-cl"])
    assert trace.status == "ok"
    assert not [step for step in trace.steps if step.reason and step.reason.code == "invalid-op"]
    opaque = {op.kind for op in trace.at("end").ops() if op.domain in ("caffe", "openvino")}
    assert opaque == ({"Python"} if path.endswith(("rcnn-zf", "rfcn-resnet50")) else set())
    async with opened(trace, size=(100, 30)) as tui:
        assert "vpu" in await tui.press("G")


@pytest.mark.parametrize(("backend", "atol"), [("acl-cl", 1e-4), ("opencl", 1e-4), ("vpu", 0.015)])
def test_the_qr_detector_finds_its_two_codes_on_each_device(backend, atol):
    case = Case("caffe/wechat-qr-detect")
    program = gs.compile(gs.load(case.model), backends=[backend])
    homes = [backend] if backend == "vpu" else [backend, "numpy"]
    assert [island.backend for island in program.islands] == homes
    (actual,), (expected,) = (
        program.run(case.arrays("inputs")).values(),
        case.arrays("expected").values(),
    )
    by_place = (
        sorted(detections(rows, 0.5).tolist(), key=lambda r: r[3]) for rows in (actual, expected)
    )
    np.testing.assert_allclose(*by_place, atol=atol)


def test_a_stored_trace_finds_the_weights_of_a_caffe_net_again(tmp_path):
    case = Case("caffe/wechat-qr-detect")
    gs.record(gs.load(case.model), backends=["acl-cl"]).save(tmp_path / "t.gstrace")
    for at in ("start", "end"):
        graph = gs.open_trace(tmp_path / "t.gstrace", weights=case.model).at(at)
        case.check(gs.interpret(graph)(case.arrays("inputs")), case.arrays("expected"))
