"""The layers other than DetectionOutput, against OpenVINO."""

import numpy as np
import pytest

from ops.layer_support import assert_close, label, run_layer, run_openvino
from support import floats

SIDES = [np.array([3, 5]), np.array([90, 160])]
VARIANCES = [0.1, 0.15, 0.2, 0.25]


@pytest.mark.parametrize(
    "attrs",
    [
        {"min_size": [30.0]},
        {"min_size": [30.0, 70.5], "max_size": [50.0, 99.0], "aspect_ratio": [2.0, 3.0]},
        {"min_size": [30.0, 40.0], "max_size": [50.0], "aspect_ratio": [2.0], "flip": True},
        {"min_size": [60.0], "aspect_ratio": [1.0, 2.0, 0.5, 2.0], "flip": True, "clip": True},
        {"min_size": [30.0], "step": 16.0, "offset": 0.25, "variance": VARIANCES},
        {"min_size": [9.0, 30.0], "max_size": [20.0, 50.0], "aspect_ratio": [2.0]}
        | {"min_max_aspect_ratios_order": False, "variance": [0.3]},
        {"min_size": [0.2, 0.5], "aspect_ratio": [2.0, 0.5], "scale_all_sizes": False},
        {"min_size": [0.2, 0.5], "aspect_ratio": [3.0], "scale_all_sizes": False, "step": -1.0},
        {"min_size": [0.2], "scale_all_sizes": False, "step": 0.1, "offset": 0.0},
        {"fixed_size": [32.0, 65.0], "density": [3.0, 2.0], "step": 32.0},
        {"fixed_size": [33.5], "density": [2.0], "aspect_ratio": [2.0], "flip": True},
        {"fixed_size": [50.0, 21.0], "density": [4.0, 1.0], "fixed_ratio": [2.0], "clip": True},
    ],
    ids=label,
)
def test_prior_box(attrs):
    attrs = {"offset": 0.5} | attrs
    expected = run_openvino("PriorBox", [], "opset8", SIDES, **attrs)  # folded, as in a real model
    step = attrs.pop("step", 0.0)
    assert_close(run_layer("PriorBox", SIDES, step_h=step, step_w=step, **attrs), expected)


@pytest.mark.parametrize(
    "attrs",
    [
        {"clip": False, "offset": 0.25},
        {"clip": True, "offset": 0.5, "step_h": 20.0, "step_w": 35.0, "variance": VARIANCES},
    ],
    ids=label,
)
def test_prior_box_clustered(attrs):
    attrs = attrs | {"width": [10.5, 80.0, 33.0], "height": [25.0, 60.0, 9.0]}
    expected = run_openvino("PriorBoxClustered", SIDES, **attrs)
    assert_close(run_layer("PriorBoxClustered", SIDES, **attrs), expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "uint8"])
def test_priors_read_only_the_shapes_of_tensors(dtype):
    """A copy of these would take petabytes."""
    feature, image = (np.broadcast_to(np.zeros((), dtype), (10**7, 10**7, 3, 5)) for _ in "ab")
    expected = run_openvino("PriorBox", SIDES, "opset8", min_size=[30.0], offset=0.5)[None]
    actual = run_layer("PriorBox", [feature, image], min_size=[30.0], img_h=90, img_w=160)
    assert_close(actual, expected.astype("float32" if dtype == "uint8" else dtype), atol=1e-3)


RPN = {
    "base_size": 16,
    "feat_stride": 16,
    "min_size": 8,
    "nms_thresh": 0.6,
    "post_nms_topn": 40,
    "pre_nms_topn": 200,
    "ratio": [0.5, 1.0, 2.669],
    "scale": [1.0, 3.0],
}


def rpn_operands(batch=1, info=(100, 140, 1.5)):
    return [floats(batch, 12, 6, 9, low=0), floats(batch, 24, 6, 9, seed=1), np.float32(info)]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"batch": 2, "pre_nms_topn": 30},
        {"pre_nms_topn": 6000, "post_nms_topn": 300, "min_size": 0, "nms_thresh": 0.3},
        {"min_size": 16, "info": (100, 140, 0.5, 2)},
        {"base_size": 9, "feat_stride": 12, "ratio": [0.5, 1.5, 4.0]},
        {"clip_before_nms": False},
        {"clip_before_nms": False, "clip_after_nms": True, "normalize": True},
        {"box_size_scale": 5.0, "box_coordinate_scale": 10.0},
        {"framework": "tensorflow", "batch": 2, "info": (100, 140, 0.5, 2)},
        {"framework": "tensorflow", "clip_before_nms": False, "clip_after_nms": True}
        | {"normalize": True, "box_size_scale": 5.0},
    ],
    ids=label,
)
def test_proposal(changes):
    attrs = RPN | changes
    operands = rpn_operands(
        **{name: attrs.pop(name) for name in ("batch", "info") if name in attrs}
    )
    rois, scores = run_layer("Proposal", operands, **attrs)
    expected, expected_scores = run_openvino("Proposal", operands, "opset4", **attrs)
    assert_close(rois, expected, atol=1e-4)
    # OpenVINO leaves the scores of spare rows unwritten.
    assert_close(scores, np.where(expected[:, 1:].any(axis=1), expected_scores, 0))


def test_each_image_may_have_its_own_im_info():
    scores, deltas, infos = rpn_operands(2, [(100, 140, 1, 2, 1, 2), (60, 90, 2, 1, 2, 1)])
    rois, _ = run_layer("Proposal", [scores, deltas, infos], **RPN)
    for n, rows in enumerate(np.split(rois, 2)):
        expected = run_openvino(
            "Proposal", [scores[n : n + 1], deltas[n : n + 1], infos[n, :4]], **RPN
        )
        assert_close(rows[:, 1:], expected[:, 1:], atol=1e-4)


def test_an_image_of_no_size_has_no_proposals():
    rois, _ = run_layer("Proposal", rpn_operands(info=(-0.3, 0.8, 0.1)), **RPN)
    assert rois[0, 0] == -1 and np.count_nonzero(rois) == 1


def regions(size):
    """In two images. Some are tiny, inverted or past the border, and the last few are padding."""
    low = floats(40, 2, low=-0.2, high=1.1)
    boxes = np.hstack([low, low + floats(40, 2, seed=1, low=-0.1, high=0.7)]) * size
    if size > 1:
        boxes[:12] = np.round(boxes[:12] * 2) / 2
    boxes[12] = 0, 0, size, size
    rois = np.hstack([np.arange(40, dtype="f")[:, None] % 2, boxes])
    rois[-3:] = 0
    rois[-3, 0] = -1
    return rois


@pytest.mark.parametrize("pooled", [(1, 1), (3, 2), (7, 7)])
@pytest.mark.parametrize(
    "method, scale, size", [("max", 1.0, 30), ("max", 0.25, 90), ("bilinear", 1.0, 1)]
)
def test_roi_pooling(method, scale, size, pooled):
    x, rois = floats(2, 3, 21, 30), regions(size)
    attrs = {"method": method, "spatial_scale": scale, "pooled_h": pooled[0], "pooled_w": pooled[1]}
    expected = run_openvino("ROIPooling", [x, rois], "opset2", output_size=pooled, **attrs)
    assert_close(run_layer("ROIPooling", [x, rois], **attrs), expected)
    assert_close(run_layer("ROIPooling", [x, rois[..., None, None]], **attrs), expected)


@pytest.mark.parametrize("group", [1, 3, 7])
@pytest.mark.parametrize(
    "mode, scale, size, bins",
    [
        ("average", 1.0, 20, (1, 1)),
        ("average", 0.0625, 300, (1, 1)),
        ("bilinear", 1.0, 1, (3, 2)),
        ("bilinear", 0.5, 1, (1, 1)),
    ],
)
def test_psroi_pooling(mode, scale, size, bins, group):
    channels = 2 * (group**2 if mode == "average" else bins[0] * bins[1])
    operands = [floats(2, channels, 14, 19), regions(size)]
    attrs = {"output_dim": 2, "group_size": group, "spatial_scale": scale, "mode": mode}
    attrs |= {"spatial_bins_x": bins[0], "spatial_bins_y": bins[1]}
    assert_close(
        run_layer("PSROIPooling", operands, **attrs),
        run_openvino("PSROIPooling", operands, **attrs),
    )


def test_a_region_must_be_in_an_image_and_a_nan_stays_in_its_row():
    x, attrs = floats(2, 3, 4, 4), {"pooled_h": 2, "pooled_w": 2}
    result = run_layer(
        "ROIPooling", [x, np.float32([[0, 0, np.nan, 3, 3], [1, 0, 0, 1, 1]])], **attrs
    )
    assert np.isnan(result[0]).all() and (result[1] == x[1, :, :2, :2]).all()
    with pytest.raises(ValueError, match="row 0 of rois is in image 2, but x has 2"):
        run_layer("ROIPooling", [x, np.float32([[2, 0, 0, 3, 3]])], **attrs)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"axis": 2, "end_axis": -1},
        {"axis": 0, "end_axis": 1},
        {"coords": 2, "classes": 5},
        {"do_softmax": False, "num": 9, "mask": [3, 4, 5]},
    ],
    ids=label,
)
def test_region_yolo(changes):
    attrs = {"coords": 4, "classes": 3, "num": 3, "do_softmax": True, "axis": 1, "end_axis": 3}
    x, attrs = [floats(2, 24, 4, 5) * 5], attrs | changes
    assert_close(run_layer("RegionYolo", x, **attrs), run_openvino("RegionYolo", x, **attrs))


@pytest.mark.parametrize("shape, stride", [((2, 8, 4, 6), 2), ((1, 18, 6, 9), 3)])
def test_reorg_yolo(shape, stride):
    x = [floats(*shape)]
    expected = run_openvino("ReorgYolo", x, "opset2", stride=[stride, stride])
    assert_close(run_layer("ReorgYolo", x, stride=stride), expected)


@pytest.mark.parametrize("merge", [False, True])
def test_ctc_greedy_decoder(merge):
    scores, mask = floats(20, 4, 3), np.float32(np.arange(20)[:, None] < [20, 7, 1, 0])
    mask[12:, 1] = 1  # too late to count
    expected = run_openvino("CTCGreedyDecoder", [scores, mask], ctc_merge_repeated=merge)
    assert_close(run_layer("CTCGreedyDecoder", [scores, mask], ctc_merge_repeated=merge), expected)
    mask[0, :2] = 0  # as Caffe marks the start of a sequence
    assert_close(run_layer("CTCGreedyDecoder", [scores, mask], ctc_merge_repeated=merge), expected)


@pytest.mark.parametrize("levels", [2, 5, 256])
@pytest.mark.parametrize("inner, outer", [((), ()), ((1, 3, 1, 1), (1,)), ((4, 5), (3, 1, 1))])
def test_fake_quantize(levels, inner, outer):
    limits = [floats(*inner, low=-0.8, high=0), floats(*inner, seed=1, low=0.1, high=0.9)]
    limits += [floats(*outer, seed=2), floats(*outer, seed=3)]
    x = [floats(2, 3, 4, 5, seed=4)]
    expected = run_openvino("FakeQuantize", x, constants=limits, levels=levels)
    assert_close(run_layer("FakeQuantize", x + limits, levels=levels), expected)


@pytest.mark.parametrize("axes", [[1], [-1, -2], [1, 2, 3]])
@pytest.mark.parametrize(
    "kind, opset, attrs",
    [
        ("NormalizeL2", "opset1", {"eps_mode": "add"}),
        ("NormalizeL2", "opset1", {"eps_mode": "max"}),
        ("MVN", "opset6", {"eps_mode": "inside_sqrt", "normalize_variance": True}),
        ("MVN", "opset6", {"eps_mode": "outside_sqrt", "normalize_variance": True}),
        ("MVN", "opset6", {"eps_mode": "inside_sqrt", "normalize_variance": False}),
    ],
)
def test_norms(kind, opset, attrs, axes):
    x = [floats(2, 3, 4, 5)]
    expected = run_openvino(kind, x, opset, [np.array(axes)], eps=0.75, **attrs)
    assert_close(run_layer(kind, x, axes=axes, eps=0.75, **attrs), expected)
