"""IR 10 and 11, op by op: OpenVINO writes each model, and its CPU plugin says what it gives."""

from itertools import product

import numpy as np
import openvino.opset15 as o
import pytest

import graphscope as gs
from formats.openvino_files import (
    Cases,
    check_file,
    f,
    feeds_of,
    i,
    model_of,
    node,
    on_cpu,
    opaque_kinds,
    recurrent_weights,
    saved,
    window,
)
from support import assert_outputs

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error::graphscope.base.errors.GraphscopeWarning"),
]

IMAGE, CUBE, ROWS = f(2, 4, 7, 6), f(3, 4, 5), f(3, 5)
WHOLE = i(7, -7, 7, -7, 0, 6, dtype="i"), i(2, 2, -2, -2, 3, 3, dtype="i")
SAME = ("same_upper", "same_lower", "valid")
F32 = np.float32
CASES = Cases()

WINDOWS = [
    window(),
    window((2, 1), (1, 0), (2, 1), (1, 2)),
    *(
        window(s, (1, 1), (1, 1), d, pad)
        for pad in SAME
        for s, d in product([(1, 1), (2, 4)], [(1, 1), (2, 1)])
    ),
]


@CASES.add("convolutions", IMAGE)
def _(x):
    filters = {"Convolution": f(5, 4, 3, 2), "GroupConvolution": f(2, 3, 2, 3, 2)}
    return [node(kind, x, w, **each) for kind, w in filters.items() for each in WINDOWS]


@CASES.add(
    "convolutions of other ranks, and by computed weights", CUBE, f(1, 2, 3, 4, 5), f(2, 1, 2, 3)
)
def _(line, volume, w):
    return [
        node("GroupConvolution", line, w, **window([2], [1], [0], [1])),
        node("Convolution", volume, f(3, 2, 2, 2, 3), **window(*[[1, 2, 1]] * 4)),
    ]


@CASES.add("deconvolutions", IMAGE)
def _(x):
    filters = {"Convolution": f(4, 3, 3, 2), "GroupConvolution": f(2, 2, 3, 3, 2)}
    settings = [
        ([], each | {"output_padding": [each["strides"][0] - 1, 0]}) for each in WINDOWS[::3]
    ] + [
        ([i(*size)], window((2, 2), (1, 0), auto_pad=pad) | {"output_padding": [0, 0]})
        for pad in ("explicit", *SAME)
        for size in [(14, 12), (12, 9), (16, 13)]
    ]
    return [
        node(f"{kind}BackpropData", x, w, *size, **attrs)
        for kind, w in filters.items()
        for size, attrs in settings
    ]


def pools(roundings):
    shapes = [
        ((3, 2), (2, 2), (1, 0), (0, 0)),
        ((2, 2), (2, 3), (1, 1), (1, 1)),
        ((1, 1), (2, 2), (0, 0), (0, 0)),
    ]
    every = [(k, window(*rest)) for k, *rest in shapes]
    every += [((3, 2), window((2, 2), auto_pad=pad)) for pad in SAME]
    for (kernel, attrs), rounding in product(every, roundings):
        yield attrs | {"kernel": list(kernel), "rounding_type": rounding}


@CASES.add("max pools", IMAGE)
def _(x):
    indexed = {"kernel": [2, 2], "rounding_type": "floor", **window((2, 1), dilations=(1, 2))}
    return [
        *(node("MaxPool", x, opset=1, **each) for each in pools(["floor", "ceil"])),
        *(node("MaxPool", x, opset=14, **each).output(0) for each in pools(["ceil", "ceil_torch"])),
        node("MaxPool", x, opset=8, **indexed, axis=0, index_element_type="i64"),
        node("MaxPool", x, opset=8, **indexed, axis=2, index_element_type="i32"),
    ]


@CASES.add("average pools", IMAGE)
def _(x):
    every = [(1, each) for each in pools(["floor", "ceil"])] + [
        (14, each) for each in pools(["ceil_torch"])
    ]
    found = [
        node("AvgPool", x, opset=opset, **each, **{"exclude-pad": exclude})
        for (opset, each), exclude in product(every, [True, False])
    ]
    return [*found, *(o.adaptive_avg_pool(x, i(*size)) for size in [(1, 1), (3, 4)])]


@CASES.add("products", ROWS, f(5, 3), CUBE, f(5))
def _(a, b, cube, vector):
    return [
        o.matmul(a, b, False, False),
        o.matmul(a, b, True, True),
        o.matmul(a, f(4, 5), False, True),
        o.matmul(cube, f(2, 5), False, True),
        o.matmul(cube, cube, True, False),
        o.matmul(cube, vector, False, True),
        o.matmul(vector, cube, True, True),
        o.einsum([cube, b], "abc,cd->dab"),
    ]


@CASES.add("attention", f(2, 3, 4), f(2, 5, 4), f(2, 5, 6), ROWS)
def _(q, k, v, mask):
    attend = o.scaled_dot_product_attention
    return [
        attend(q, k, v),
        attend(q, k, v, causal=True),
        attend(q, k, v, mask, o.constant(F32(0.3))),
        attend(q, k, v, o.greater(mask, F32(-1))),
    ]


@CASES.add(
    "unary",
    f(3, 5, low=-3, high=3),
    f(2, 5, low=0.1, high=0.9),
    i(0.5, -0.5, 2.5, -1.5, 0.7, dtype="f"),
)
def _(x, small, halves):
    anywhere = "Abs Asinh Atan Ceiling Cos Cosh Erf Exp Floor HSigmoid HSwish Mish Negative Relu "
    anywhere += "Sigmoid Sign Sin Sinh SoftPlus SoftSign Swish Tanh"
    return [
        *(node(kind, x) for kind in anywhere.split()),
        *(node(kind, small) for kind in ("Acos", "Asin", "Atanh", "Log", "Sqrt", "Tan")),
        *(o.round(halves, mode) for mode in ("half_to_even", "half_away_from_zero")),
        *(o.gelu(x, mode) for mode in ("erf", "tanh")),
        node("Gelu", x, opset=2),
        o.elu(x, 0.3),
        o.clamp(x, -0.5, 1e300),
        o.swish(x, F32(1.7)),
        o.selu(x, i(1.2, dtype="f"), i(0.7, dtype="f")),
        o.hard_sigmoid(x, F32(0.3), F32(0.4)),
        o.softmax(x, -2),
        node("Softmax", x, opset=1, axis=1),
        o.log_softmax(x, 0),
        o.cum_sum(x, 1, True, True),
        o.convert(x, "i32"),
        o.convert_like(x, i(1)),
    ]


COMPARISONS = ["Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"]
ARITHMETIC = "Add Subtract Multiply Divide Maximum Minimum SquaredDifference Mod FloorMod".split()


@CASES.add("binary", f(2, 3, 5), ROWS, *WHOLE)
def _(a, b, m, n):
    p, q = o.greater(a, F32(0)), o.greater(b, F32(0))
    return [
        *(node(k, *pair) for k in ARITHMETIC + COMPARISONS for pair in [(a, b), (m, n)]),
        *(node(f"Logical{kind}", p, q) for kind in ("And", "Or", "Xor")),
        *(node(f"Bitwise{kind}", m, n) for kind in ("And", "Or", "Xor")),
        node("Divide", m, n, m_pythondiv=False),
        o.power(o.abs(a), b),
        o.logical_not(p),
        o.select(q, a, b),
        o.clamp(m, -2.5, 6.5),
    ]


@CASES.add("prelu", f(2, 3, 4, 3), ROWS)
def _(x, rows):
    slopes = [f(3), f(1), f(1, 3, 1, 1), f(4, 3)]
    return [*(o.prelu(x, slope) for slope in slopes), o.prelu(rows, f(5))]


@CASES.add("reductions", CUBE)
def _(x):
    settings = [(i(1), True), (i(-1, 0), False), (np.int32(2), False), (i(0, 1, 2), False)]
    kinds = ["L1", "L2", "Max", "Mean", "Min", "Prod", "Sum", "LogicalAnd", "LogicalOr"]
    return [
        node(f"Reduce{kind}", o.greater(x, F32(0)) if "Log" in kind else x, axes, keep_dims=keep)
        for kind, (axes, keep) in product(kinds, settings)
    ] + [o.reduce_sum(x, i())]


@CASES.add("norms", IMAGE, CUBE)
def _(x, cube):
    old = dict(opset=2, eps=0.1, normalize_variance=True)
    lrns = [(x, [1], 3), (x, [1], 4), (x, [2, 3], 3), (x, [2, 3], 2)]
    return [
        *(node("MVN", x, across_channels=each, **old) for each in (True, False)),
        o.mvn(x, i(-1), True, 0.1, "inside_sqrt"),
        o.mvn(x, i(2, 3), True, 0.1, "outside_sqrt"),
        o.mvn(cube, i(0, 2), False, 0.1, "inside_sqrt"),
        *(o.lrn(y, i(*axes), 0.7, 0.75, 2.0, size) for y, axes, size in lrns),
        *(
            o.normalize_l2(x, i(*a), 3.0, m)
            for a, m in product([[1], [1, 2, 3], []], ["add", "max"])
        ),
        o.grn(x, 0.5),
        o.batch_norm_inference(x, f(4), -f(4), f(4) / 2, f(4) ** 2, 0.1),
        node("BatchNormInference", f(4), -f(4), x, f(4) / 2, f(4) ** 2, opset=1, epsilon=0.1),
        o.group_normalization(x, f(4), -f(4), 2, 0.1),
        o.fake_quantize(x, -abs(f(4, 1, 1)), F32(1), F32(0), F32(5), 7),
    ]


@CASES.add("shapes", f(2, 1, 6, 1), CUBE)
def _(x, cube):
    sizes = o.shape_of(cube)
    return [
        o.reshape(x, i(0, -1, 2), True),
        o.reshape(cube, o.gather(sizes, i(2, 0, 1), 0), False),
        *(o.squeeze(x, *axes) for axes in ([], [i(-1)], [i(1, 3)], [np.int32(1)])),
        *(o.unsqueeze(cube, axes) for axes in (i(0, -1), np.int32(2))),
        *(o.transpose(cube, order) for order in (i(1, 2, 0), i())),
        *(o.tile(cube, repeats) for repeats in (i(2), i(1, 2, 1), i(2, 1, 1, 3))),
        o.concat([cube, cube], -2),
        o.split(cube, -2, 2),
        *(o.variadic_split(cube, 2, lengths) for lengths in (i(1, 4), i(2, -1, 1))),
        o.broadcast(x, i(3, 2, 4, 6, 2)),
        o.broadcast(x, i(5, 1, 1), broadcast_spec="BIDIRECTIONAL"),
        o.broadcast(cube, i(3, 2, 4, 5, 2), i(0, 2, 3), "EXPLICIT"),
        o.shape_of(x, "i32"),
        node("ShapeOf", x, opset=1),
        o.range(np.int32(1), o.gather(sizes, 2, 0), np.int32(2), "f32"),
    ]


@CASES.add("blocks", f(2, 8, 4, 6))
def _(x):
    modes = ("blocks_first", "depth_first")
    return [
        *(move(x, mode, 2) for move in (o.depth_to_space, o.space_to_depth) for mode in modes),
        *(o.shuffle_channels(x, axis, 2) for axis in (1, -1)),
    ]


@CASES.add("pads", CUBE)
def _(x):
    modes = ("constant", "edge", "reflect", "symmetric")
    return [
        *(node("Pad", x, i(0, 2, 1), i(1, 0, 3), opset=1, pad_mode=mode) for mode in modes),
        *(o.pad(x, i(-1, 2, 0), i(1, -2, 3), mode) for mode in modes),
        o.pad(x, i(0, 0, 1), i(0, 1, 0), "constant", F32(1.5)),
        o.pad(x, i(0, 0, 3), i(3, 4, 0), "symmetric"),
    ]


@CASES.add("slices", IMAGE, i(1, -3, 2))
def _(x, given):
    def strided(begin, end, steps, *masks):
        bits = ([int(bit) for bit in mask] for mask in (*masks, "", "", "", "", "")[:5])
        bits = ([*mask, 0, 0, 0, 0][: len(end)] for mask in bits)
        return o.strided_slice(x, begin, i(*end), i(*steps), *bits)

    return [
        strided(i(0, 1), (2, 3), (1, 1)),
        strided(i(1, 1, -1, 4), (1, 9, 0, 1), (1, 2, -2, -1), "1001", "1010"),
        strided(i(0, 1, -1), (0, 2, 0), (1, 1, 1), "100", "100", "", "011"),
        strided(i(0, 0, 0, 1), (0, 0, 0, 4), (1, 1, 1, 2), "", "", "1010", "", "0100"),
        strided(i(1, 0, 0, 2), (2, 0, 0, 3), (1, 1, 1, 1), "", "", "0100", "1001", "0010"),
        o.slice(x, i(1, -1), i(9, -9), i(2, -3), i(-1, 2)),
        o.slice(x, i(1, 0), i(2, 3), i(1, 2)),
    ]


@CASES.add("computed bounds", IMAGE, i(1, -3, 2))
def _(x, begin):
    end = o.subtract(o.gather(o.shape_of(x), i(0, 1, 2), 0), i(0, 1, 1))
    return [
        o.strided_slice(x, begin, end, i(1, 1, 2), [0, 0, 1], [1, 0, 0]),
        o.strided_slice(x, begin, end, i(1, 1, 1), [0] * 3, [0] * 3, [], [0, 1, 0]),
        o.pad(x, i(0, 0, 1, 0), o.concat([i(0), o.abs(begin)], 0), "edge"),
    ]


@CASES.add("gathers", IMAGE, i([1, -1, 0], [2, 3, 1], dtype="i"))
def _(x, places):
    deep = np.arange(16).reshape(2, 4, 2) % 3
    return [
        node("Gather", x, i([0, 2], [1, 1]), 2, opset=1),
        node("Gather", x, deep, 3, opset=7, batch_dims=2),
        *(o.gather(x, places, axis, batch) for axis, batch in [(1, 0), (1, 1), (-1, 1), (2, -1)]),
        o.gather(x, np.int32(1), -1),
        o.gather_elements(x, (f(2, 4, 3, 6) > 0).astype("i"), 2),
        *(node("GatherND", x, deep, opset=opset, batch_dims=2) for opset in (5, 8)),
        o.scatter_nd_update(x, i([0, 1], [1, 3]), f(2, 7, 6)),
        o.scatter_elements_update(x, np.ones((2, 1, 7, 6), "i"), f(2, 1, 7, 6), 1, "sum"),
        *(o.one_hot(o.abs(places), 3, F32(2), F32(-1), axis) for axis in (-1, 1)),
    ]


@CASES.add("top k", IMAGE)
def _(x):
    settings = product([1, 3, 11], ["max", "min"], ["value", "index"])
    return [
        *(node("TopK", x, 3, opset=n, axis=-2, mode=mode, sort=sort) for n, mode, sort in settings),
        o.topk(x, 1, 1, "max", "value", "i64").output(1),
    ]


@CASES.add("reverse sequence", f(3, 4, 3, 5), i(1, 3, 2, dtype="i"))
def _(x, lengths):
    return [o.reverse_sequence(x, lengths, *axes) for axes in [(0, 1), (2, 0), (0, -1), (2, 1)]]


@CASES.add("interpolate 1", IMAGE)
def _(x):
    settings = product(["nearest", "linear", "cubic"], [True, False], [(11, 13), (4, 5), (5, 9)])
    return [
        node("Interpolate", x, i(*size), opset=1, axes=[2, 3], mode=mode, align_corners=aligned)
        for mode, aligned, size in settings
    ]


GRIDS = ["half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"]


def interpolate(x, target, mode, grid="half_pixel", **attrs):
    how = "scales" if target.dtype == F32 else "sizes"
    attrs = {"axes": i(2, 3), "coordinate_transformation_mode": grid} | attrs
    return o.interpolate(x, target, mode, how, **attrs)


@CASES.add("interpolate nearest", IMAGE)
def _(x):
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"]
    return [
        interpolate(x, target, "nearest", grid, nearest_mode=rounding)
        for grid, rounding, target in product(GRIDS, roundings, [i(12, 11), i(0.6, 0.7, dtype="f")])
    ]


@CASES.add("interpolate smooth", IMAGE)
def _(x):
    targets = [i(12, 11), i(0.6, 0.7, dtype="f")]
    pillows = product(targets, ["bilinear_pillow", "bicubic_pillow"])
    old = dict(opset=4, mode="linear_onnx", pads_begin=[0, 0, 1, 0], pads_end=[0, 0, 0, 2])
    return [
        *(
            interpolate(x, *each)
            for each in product(targets, ["linear", "linear_onnx", "cubic"], GRIDS[:3] + GRIDS[4:])
        ),
        *(interpolate(x, *each, cube_coeff=-0.5) for each in pillows),
        *(interpolate(x, target, "linear", antialias=True) for target in targets),
        interpolate(x, i(1, 1, 2, 1.5, dtype="f"), "nearest", axes=None),
        interpolate(x, i(0.428571, 0.833333, dtype="f"), "linear"),
        interpolate(o.unsqueeze(x, 0), i(3, 5, 4), "linear", antialias=True, axes=i(2, 3, 4)),
        interpolate(x, i(9), "linear_onnx", axes=i(3)),
        *(
            node(
                "Interpolate",
                x,
                i(9, 5),
                i(2, 1.5, dtype="f"),
                i(2, 3),
                shape_calculation_mode=how,
                **old,
            )
            for how in ("sizes", "scales")
        ),
    ]


@CASES.add("cells", f(2, 5), f(2, 3), f(2, 3) * 2)
def _(x, h, c):
    w, r, b = recurrent_weights(4)
    return [
        o.lstm_cell(x, h, c, w, r, b, 3),
        node("LSTMCell", x, h, c, w, r, b, f(9), opset=1, hidden_size=3),
        o.lstm_cell(x, h, c, w, r, b, 3, clip=0.6),
        o.lstm_cell(x, h, c, o.negative(w), r, o.negative(b), 3, ["tanh", "relu", "sigmoid"]),
        o.gru_cell(x, h, *recurrent_weights(3), 3, clip=0.6),
        o.gru_cell(x, h, *recurrent_weights(3, biases=4), 3, linear_before_reset=True),
        *(o.rnn_cell(x, h, *recurrent_weights(1), 3, [name], [], []) for name in ("tanh", "relu")),
    ]


for direction, ways in [("forward", 1), ("reverse", 1), ("bidirectional", 2)]:

    @CASES.add(
        f"sequences {direction}", f(2, 4, 5), f(2, ways, 3), -f(2, ways, 3), i(4, 2, dtype="i")
    )
    def _(x, h, c, lengths, direction=direction, ways=ways):
        linear = recurrent_weights(3, ways, biases=4)
        return [
            o.lstm_sequence(x, h, c, lengths, *recurrent_weights(4, ways), 3, direction),
            o.gru_sequence(x, h, lengths, *recurrent_weights(3, ways), 3, direction),
            o.gru_sequence(x, h, lengths, *linear, 3, direction, linear_before_reset=True),
            o.rnn_sequence(x, h, lengths, *recurrent_weights(1, ways), 3, direction),
        ]


@CASES.add("regions", f(2, 12, 6, 8), i([0, 0.1, 0.2, 0.8, 0.7], [1, 0, 0.3, 0.5, 1], dtype="f"))
def _(x, rois):
    return [
        o.roi_pooling(x, rois, [2, 3], 1.0, "bilinear"),
        o.psroi_pooling(x, rois, 2, 3, 1.0, 3, 2, "bilinear"),
        o.region_yolo(x, 4, 1, 5, False, [0, 1], 1, 3),
    ]


@CASES.add("priors", IMAGE)
def _(x):
    sides = [o.slice(o.shape_of(x), i(2), i(4), i(1)), i(70, 90)]
    sides[1] = o.multiply(sides[0], i(10, 15))
    boxes = {"width": [9.0, 20.0], "height": [12.0, 7.0], "offset": 0.25, "variance": [0.1]}
    return [
        node(
            "PriorBox",
            *sides,
            min_size=[0.2, 0.4],
            aspect_ratio=[2.0],
            scale_all_sizes=False,
            step=0.1,
            offset=0.3,
        ),
        node("PriorBoxClustered", *sides, **boxes),
        node("PriorBoxClustered", *sides, **boxes, step=8.0, step_w=5.0, clip=False),
    ]


@CASES.add("proposals", f(1, 4, 5, 6), f(1, 8, 5, 6) / 4, i(80, 96, 1, dtype="f"))
def _(*operands):
    attrs = dict(base_size=16, pre_nms_topn=40, post_nms_topn=5, nms_thresh=0.6, feat_stride=16)
    attrs |= dict(min_size=2, ratio=[0.5, 2.0], scale=[2.0], clip_after_nms=True, normalize=True)
    return node("Proposal", *operands, opset=4, **attrs)


@CASES.add("detections", f(1, 32) / 4, abs(f(1, 24)) / 2, abs(f(1, 16)) / 2, f(1, 32) / 8)
def _(locations, scores, *refined):
    corners = np.sort(f(8, 2, 2, low=0, high=1), 1).reshape(8, 4)
    pixels = np.pad(corners * 50, [(0, 0), (1, 0)]).reshape(1, 1, -1)
    priors = np.stack([corners.ravel(), np.full(32, 0.1, F32)])[None]
    attrs = dict(keep_top_k=[6], nms_threshold=0.4, top_k=8, confidence_threshold=0.1)
    attrs |= dict(code_type="caffe.PriorBoxParameter.CENTER_SIZE", background_label_id=0)
    sized = dict(input_height=50, input_width=50, variance_encoded_in_target=True)
    given = locations, scores
    return [
        node("DetectionOutput", *given, pixels, normalized=False, **sized, **attrs),
        node(
            "DetectionOutput",
            *given,
            priors,
            *refined,
            normalized=True,
            objectness_score=0.3,
            **attrs,
        ),
    ]


@CASES.add("ctc by length", f(3, 9, 4), i(9, 4, 1, dtype="i"))
def _(scores, lengths):
    return [o.ctc_greedy_decoder_seq_len(scores, lengths, None, merge) for merge in (True, False)]


@pytest.mark.parametrize("name", CASES)
def test_ops_give_what_openvino_gives(name, tmp_path):
    build, arrays = CASES[name]
    model = model_of(build, arrays)
    # An average over no elements is NaN there, and 0 here.
    expected = {key: np.nan_to_num(y) for key, y in on_cpu(model, arrays).items()}
    check_file(saved(model, tmp_path), arrays, expected)


DYNAMIC = ["max pools", "products", "shapes", "pads", "slices", "gathers", "interpolate 1", "cells"]


@pytest.mark.parametrize("name", DYNAMIC)
def test_ops_need_no_sizes(name, tmp_path):
    build, arrays = CASES[name]
    expected = on_cpu(model_of(build, arrays), arrays)
    graph = gs.load(saved(model_of(build, arrays, dynamic=True), tmp_path))
    assert opaque_kinds(graph) == []
    assert_outputs(gs.interpret(graph)(feeds_of(arrays)), expected, atol=1e-4)
