"""What inference makes of the layers' operands, and what it says when they do not fit."""

import numpy as np
import pytest

from graphscope.ir.types import Type
from graphscope.ops.layers import LAYERS

SSD = [(2, 40), (2, 30), (1, 2, 40)]
RPN = {"base_size": 16, "feat_stride": 16, "min_size": 8, "nms_thresh": 0.6}
RPN |= {"pre_nms_topn": 90, "post_nms_topn": 30, "ratio": (1.0,), "scale": (1.0, 2.0, 4.0)}
MAPS = [(2, 6, 4, 5), (2, 12, 4, 5)]
POOLED = {"pooled_h": 2, "pooled_w": 3}
PSROI = {"output_dim": 2, "group_size": 3, "spatial_scale": 0.5}
YOLO = {"coords": 4, "classes": 3, "num": 2}
BOXES = {"min_size": (9.0,), "max_size": (20.0,), "aspect_ratio": (2.0,), "flip": 1}
TENSORS = [(1, 8, 3, 5), (1, 3, 30, 50)]


def infer(kind, shapes, attrs, data=None):
    types = [Type("float32", shape) for shape in shapes]
    return LAYERS[kind].from_attributes(attrs).infer_types(types, data or {})[0].shape


@pytest.mark.parametrize(
    "shapes, attrs, rows",
    [
        (SSD, {"keep_top_k": 5}, 10),
        (SSD, {"top_k": 4}, 24),
        (SSD, {}, 60),
        ([(2, 40, 1, 1), (2, 10, 3), (2, 2, 40)], {"num_classes": 3}, 60),
        ([("N", 40), (2, 30), None], {}, 60),
        ([("N", 40), ("N", 30), (2, 2, 40)], {"keep_top_k": 5}, None),
        ([("N", "L"), ("M", "C"), (1, 2, "P")], {"keep_top_k": 1}, "N"),
        ([(1, None), (1, None), (1, None, None)], {"top_k": 4, "num_classes": 3}, 12),
        ([(1, 120), (1, 30), None], {"share_location": 0, "num_classes": 3}, 30),
        ([(1, 120), (1, 30), None], {"share_location": 0, "keep_top_k": 5}, 5),
        ([None, None, None], {"keep_top_k": 5}, None),
    ],
)
def test_the_rows_of_a_detection_output(shapes, attrs, rows):
    assert infer("DetectionOutput", shapes, attrs) == (1, 1, rows, 7)


@pytest.mark.parametrize(
    "changes, attrs, message",
    [
        ({1: (3, 30)}, {}, "the batch is 2 in locations but 3 in confidences"),
        ({2: (3, 2, 40)}, {}, "the batch is 2 in locations but 3 in priors"),
        ({0: (2, 44)}, {}, "locations have 44 values for each image, but 10 priors need 40"),
        ({0: (2, 42)}, {}, "the length of locations is 42, which is not a multiple of 4"),
        ({}, {"share_location": 0}, "have 40 values .* but 10 priors and 3 classes need 120"),
        ({2: None}, {"share_location": 0}, "have 40 values .* but 30 confidences need 120"),
        ({}, {"num_classes": 4}, "confidences have 30 .* but 10 priors and 4 classes need 40"),
        ({1: (2, 31)}, {}, r"confidences is 31, .* multiple of 10 \(the number of priors\)"),
        ({1: (2, 31), 2: None}, {}, "confidences is 31, which is not a multiple of 10"),
        ({2: (1, 1, 40)}, {}, "priors have 1 row, and need a second with the variances"),
        ({2: (1, 3, 40)}, {}, "priors have 3 rows"),
        ({2: (1, 2, 44)}, {"normalized": 0}, "priors is 44, which is not a multiple of 5"),
        ({2: (2, 40)}, {}, r"priors must have rank 3, not 2 \(2×40\)"),
        ({0: (80,)}, {}, "locations must have rank 2, 3 or 4, not 1"),
        ({3: (2, 20)}, {}, "arm_confidences need arm_locations"),
        ({3: (2, 30), 4: (2, 40)}, {}, "arm_confidences have 30 .* but 10 priors need 20"),
        ({3: (2, 20), 4: (2, 44)}, {}, "arm_locations have 44 .* but 10 priors need 40"),
        ({}, {"code_type": "center"}, "must be CORNER, CENTER_SIZE or CORNER_SIZE, not 'center'"),
        ({}, {"keep_topk": 5}, "no attribute 'keep_topk'; did you mean .?keep_top_k"),
        ({}, {"keep_top_k": (5,)}, "keep_top_k must be a whole number"),
    ],
)
def test_a_detection_output_says_how_its_operands_disagree(changes, attrs, message):
    with pytest.raises(ValueError, match=message):
        infer("DetectionOutput", (dict(enumerate(SSD)) | changes).values(), attrs)


@pytest.mark.parametrize(
    "kind, shapes, attrs, expected",
    [
        ("PriorBox", [("N", "C", 3, 5), None], BOXES, (1, 2, 240)),
        ("PriorBox", [None, (1, 3, 30, 50)], BOXES, (1, 2, None)),
        ("PriorBox", [(2,), (2,)], BOXES, (2, None)),
        ("PriorBox", [None, None], BOXES, None),
        ("Proposal", [("N", 6, "H", "W"), None, (2, 3)], RPN, (60, 5)),
        ("Proposal", [None, None, None], RPN, (None, 5)),
        ("ROIPooling", [None, ("R", 5)], POOLED, ("R", None, 2, 3)),
        ("ROIPooling", [(1, 8, "H", "W"), None], POOLED, (None, 8, 2, 3)),
        ("PSROIPooling", [None, (9, 5, 1, 1)], PSROI, (9, 2, 3, 3)),
        ("RegionYolo", [("N", None, 2, 3)], YOLO, ("N", 96)),
        ("ReorgYolo", [("N", 4, "H", 6)], {"stride": 2}, ("N", 16, None, 3)),
        ("CTCGreedyDecoder", [("T", "N", 9), (7, None)], {}, ("N", 7, 1, 1)),
        ("FakeQuantize", [("N", None, 1), (3, 1), (), (1,), (4,)], {"levels": 2}, ("N", 3, 4)),
    ],
)
def test_what_is_known_of_a_result_when_operands_are_partly_known(kind, shapes, attrs, expected):
    assert infer(kind, shapes, attrs) == expected


def test_priors_take_their_size_from_a_constant_vector():
    assert infer("PriorBox", [(2,), (2,)], BOXES, {0: np.array([3, 5])}) == (2, 240)


@pytest.mark.parametrize(
    "kind, shapes, attrs, message",
    [
        ("PriorBox", [(3,), (2,)], BOXES, "feature must hold a height and a width, not 3 values"),
        ("PriorBox", [(2,), (3, 9, 9)], BOXES, "image must have rank 1 or 4, not 3"),
        ("PriorBox", TENSORS, {}, "needs a min_size or a fixed_size"),
        ("PriorBox", TENSORS, BOXES | {"variance": (1.0, 2.0)}, "0, 1 or 4 values, not 2"),
        ("PriorBox", TENSORS, BOXES | {"aspect_ratio": (0.0,)}, "aspect_ratio must be above 0"),
        ("PriorBox", TENSORS, BOXES | {"density": (2.0,)}, "density must be .* each fixed_size"),
        ("PriorBoxClustered", TENSORS, {"width": (1.0,), "height": ()}, "but have 1 and 0"),
        ("Proposal", [(2, 8, 4, 5), MAPS[1], (3,)], RPN, "8 channels, but 3 anchors .* need 6"),
        ("Proposal", [MAPS[0], (2, 12, 4, 6), (3,)], RPN, "width is 5 in scores but 6 in deltas"),
        ("Proposal", [*MAPS, (3, 3)], RPN, "the batch is 2 in scores but 3 in im_info"),
        ("Proposal", [*MAPS, (1, 2)], RPN, "a height, a width and a scale, not 2 values"),
        ("Proposal", MAPS, RPN, r"it takes 3 operands \(scores, deltas, im_info\), not 2"),
        ("ROIPooling", [MAPS[0], (9, 4)], POOLED, "an image and 4 corners, not 9×4"),
        ("ROIPooling", [MAPS[0], (9, 5)], {"pooled_h": 2}, "needs the attribute pooled_w"),
        ("PSROIPooling", [MAPS[1], (9, 5)], PSROI, "12 channels, but .* 2 in 3×3 bins needs 18"),
        ("RegionYolo", MAPS[:1], YOLO, "x has 6 channels, but 2 anchors .* need 16"),
        ("RegionYolo", [None], YOLO | {"axis": 3, "end_axis": 1}, "is not a range"),
        ("ReorgYolo", MAPS[1:], {"stride": 2}, "the width is 5, which is not a multiple of 2"),
        ("ReorgYolo", [(1, 6, 4, 4)], {"stride": 2}, "channels is 6, .* not a multiple of 4"),
        ("CTCGreedyDecoder", [(7, 1, 9), (8, 1)], {}, "steps is 7 in scores but 8 in mask"),
        (
            "FakeQuantize",
            [(2, 3), (), (2,), (), ()],
            {"levels": 2},
            r"in_high is \[2\], .* with 2×3",
        ),
        ("FakeQuantize", [()] * 5, {"levels": 1}, "levels must be 2 or more"),
        ("MVN", [(2, 3)], {"axes": (2,)}, "do not fit an operand of rank 2"),
    ],
)
def test_a_layer_says_what_does_not_fit(kind, shapes, attrs, message):
    with pytest.raises(ValueError, match=message):
        infer(kind, shapes, attrs)
