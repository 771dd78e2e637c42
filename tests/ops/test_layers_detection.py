"""DetectionOutput against OpenVINO, row for row."""

import numpy as np
import pytest

from ops.layer_support import assert_close, label, run_layer, run_openvino
from support import floats

PRIORS, CLASSES = 60, 4
SSD = {
    "background_label_id": 0,
    "code_type": "CENTER_SIZE",
    "confidence_threshold": 0.3,
    "keep_top_k": 100,
    "nms_threshold": 0.35,
    "normalized": True,
    "share_location": True,
    "top_k": 30,
    "variance_encoded_in_target": False,
}


def operands_for(attrs, batch=2, sets=1, arm=False, seed=0):
    low = floats(sets, PRIORS, 2, seed=seed, low=-0.1, high=0.7)
    boxes = np.dstack([low, low + floats(sets, PRIORS, 2, seed=seed + 1, low=0.2, high=0.5)])
    if not attrs["normalized"]:
        pixels = boxes * np.float32([attrs["input_width"], attrs["input_height"]] * 2)
        boxes = np.dstack([np.zeros((sets, PRIORS), "f"), pixels])
        boxes[-1, PRIORS - 9, 0] = -1
    priors = boxes.reshape(sets, 1, -1)
    if not attrs["variance_encoded_in_target"]:
        priors = np.hstack([priors, floats(*priors.shape, seed=seed + 2, low=0.1, high=0.3)])
    length = PRIORS * 4 * (1 if attrs["share_location"] else CLASSES)
    locations = floats(batch, length, seed=seed + 3) / 3
    operands = [locations, floats(batch, PRIORS * CLASSES, seed=seed + 4, low=0), priors]
    if arm:
        operands += [floats(batch, PRIORS * 2, seed=seed + 5, low=0), locations[::-1, ::-1].copy()]
    return operands


def openvino_rows(operands, **attrs):
    attrs["code_type"] = "caffe.PriorBoxParameter." + attrs["code_type"]
    attrs["keep_top_k"] = [attrs["keep_top_k"]]
    return run_openvino("DetectionOutput", operands, "opset8", **attrs)


def detections(result):
    rows = result[0, 0]
    return rows[np.logical_and.accumulate(rows[:, 0] >= 0)]


PIXELS = {"normalized": False, "input_height": 40, "input_width": 70}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"batch": 1, "code_type": "CORNER"},
        {"batch": 3, "sets": 3},
        {"keep_top_k": 7},
        {"keep_top_k": -1},
        {"keep_top_k": -1, "top_k": -1, "confidence_threshold": 0.0},
        {"top_k": 3},
        {"nms_threshold": 0.0},
        {"background_label_id": 2},
        {"background_label_id": -1, "share_location": False},
        {"share_location": False, "code_type": "CORNER", "sets": 2},
        {"variance_encoded_in_target": True},
        {"variance_encoded_in_target": True, "code_type": "CORNER", "sets": 2},
        {"clip_before_nms": True},
        {"clip_after_nms": True},
        {"decrease_label_id": True},
        {"decrease_label_id": True, "share_location": False, "keep_top_k": 9, "top_k": -1},
        PIXELS,
        PIXELS | {"variance_encoded_in_target": True, "share_location": False, "sets": 2},
        {"arm": True, "objectness_score": 0.4},
        {"arm": True, "objectness_score": 0.6, "share_location": False, "clip_before_nms": True},
        {"arm": True, "objectness_score": 0.4, "decrease_label_id": True, "batch": 1},
    ],
    ids=label,
)
def test_the_rows_are_openvinos(changes):
    attrs = SSD | changes
    sizes = {name: attrs.pop(name) for name in ("batch", "sets", "arm") if name in attrs}
    operands = operands_for(attrs, **sizes)
    expected = openvino_rows(operands, **attrs)
    assert len(detections(expected)) > 5
    assert_close(run_layer("DetectionOutput", operands, **attrs), expected)


def test_equal_scores_and_scores_at_the_threshold_go_as_in_openvino():
    attrs = SSD | {"confidence_threshold": 0.5, "background_label_id": -1, "keep_top_k": 200}
    locations, confidences, priors = operands_for(attrs)
    operands = [locations, np.round(confidences * 4) / 4, priors]
    assert_close(run_layer("DetectionOutput", operands, **attrs), openvino_rows(operands, **attrs))


def test_when_nothing_is_found_the_first_row_is_the_end_marker():
    result = run_layer("DetectionOutput", operands_for(SSD), **SSD | {"confidence_threshold": 2.0})
    assert result.shape == (1, 1, 200, 7)
    assert result[0, 0, 0, 0] == -1 and np.count_nonzero(result) == 1


@pytest.mark.parametrize("in_target", [False, True])
def test_corner_size_is_corner_with_offsets_scaled_by_the_priors(in_target):
    attrs = SSD | {"variance_encoded_in_target": in_target}
    locations, confidences, priors = operands = operands_for(attrs)
    boxes = priors[0, 0].reshape(-1, 4)
    scaled = locations * np.tile(boxes[:, 2:] - boxes[:, :2], 2).ravel()
    assert_close(
        run_layer("DetectionOutput", operands, **attrs | {"code_type": "CORNER_SIZE"}),
        openvino_rows([scaled, confidences, priors], **attrs | {"code_type": "CORNER"}),
    )


def test_caffes_operands_have_more_axes_and_a_variance_row_that_is_not_read():
    attrs = SSD | {"variance_encoded_in_target": True}
    locations, confidences, priors = operands_for(SSD, sets=2)
    caffe = [locations[..., None, None], confidences.reshape(2, PRIORS, CLASSES), priors]
    assert_close(
        run_layer("DetectionOutput", caffe, num_classes=CLASSES, **attrs),
        openvino_rows([locations, confidences, priors[:, :1].copy()], **attrs),
    )


def test_eta_lowers_the_threshold_as_in_opencv():
    cv2 = pytest.importorskip("cv2")
    attrs = SSD | {"code_type": "CORNER", "nms_threshold": 0.9, "top_k": -1}
    locations, confidences, priors = operands_for(attrs, batch=1)
    operands = [locations * 0, confidences, priors]
    boxes, scores = priors[0, 0].reshape(-1, 4), confidences.reshape(-1, CLASSES)[:, 1]
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
    counts = set()
    for eta in (1.0, 0.98, 0.8, 0.3):
        rows = detections(
            run_layer("DetectionOutput", operands, eta=eta, **attrs | {"keep_top_k": -1})
        )
        kept = cv2.dnn.NMSBoxes(rectangles, scores.tolist(), 0.3, 0.9, eta=eta)
        assert_close(rows[rows[:, 1] == 1, 3:], boxes[kept])
        counts.add(len(kept))
    assert len(counts) == 4


def test_float16_operands_are_computed_in_float32():
    attrs = SSD | {"keep_top_k": -1}
    narrow = [x.astype("float16") for x in operands_for(attrs)]
    expected = openvino_rows([x.astype("f") for x in narrow], **attrs)
    assert_close(
        run_layer("DetectionOutput", narrow, **attrs), expected.astype("float16"), atol=1e-3
    )
