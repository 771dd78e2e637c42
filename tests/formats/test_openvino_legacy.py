"""Legacy IR, layer by layer. No runtime reads it, so each layer has a twin that OpenVINO runs."""

from itertools import product

import numpy as np
import openvino as ov
import openvino.opset15 as o
import pytest

from formats.openvino_files import (
    Cases,
    Legacy,
    check_file,
    f,
    i,
    model_of,
    node,
    on_cpu,
    recurrent_weights,
    window,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error::graphscope.base.errors.GraphscopeWarning"),
]

IMAGE, CUBE, ROWS = f(2, 4, 7, 6), f(3, 4, 5), f(3, 5)
F32 = np.float32
# A case yields a layer's type, its attributes, its inputs, its twin and its blobs.
CASES = Cases()


def channels(array):
    return array.reshape(1, -1, 1, 1)


def as_float(x):
    return o.convert(x, "f32")


@CASES.add("convolutions", IMAGE)
def _(x):
    w, b, up = f(2, 3, 2, 3, 2), f(6), f(2, 2, 3, 3, 2)
    twin = o.add(
        node("GroupConvolution", x, w, **window((2, 1), (1, 0), (2, 1), (1, 2))), channels(b)
    )
    new = "group=2 output=6 kernel=3,2 strides=2,1 pads_begin=1,0 pads_end=2,1 dilations=1,2"
    old = "group=2 output=6 kernel-x=2 kernel-y=3 stride-y=2 pad-y=1 pad-r=1 pad-b=2 dilation-x=2"
    yield "Convolution", new, [x], twin, {"weights": w, "biases": b}
    yield "Convolution", old, [x], twin, {"weights": w, "biases": b}
    yield "Convolution", new, [x, w.reshape(6, 2, 3, 2), b], twin
    twin = node("GroupConvolution", x, w, **window((2, 2), auto_pad="same_upper"))
    yield (
        "Convolution",
        "group=2 output=6 kernel=3,2 strides=2,2 auto_pad=same_upper",
        [x],
        twin,
        {"weights": w},
    )
    for more in ([0, 0], [1, 0]):
        attrs = window((2, 2), (1, 0), (1, 0)) | {"output_padding": more}
        twin = o.add(node("GroupConvolutionBackpropData", x, up, **attrs), channels(b))
        data = "group=2 output=6 kernel=3,2 strides=2,2 pads_begin=1,0 pads_end=1,0"
        yield "Deconvolution", data, [x], twin, {"weights": up, "biases": b}
    twin = node(
        "GroupConvolutionBackpropData",
        x,
        up,
        **window((2, 2), (0, 0), (1, 0)),
        output_padding=[0, 0],
    )
    data = "group=2 output=6 kernel=3,2 strides=2,2 pads_begin=0,0 pads_end=1,0 auto_pad=same_upper"
    yield "Deconvolution", data, [x], twin, {"weights": up}


@CASES.add("pools", IMAGE)
def _(x):
    def pool(kind, kernel, rounding, attrs, exclude=True):
        attrs = attrs | {"kernel": kernel, "rounding_type": rounding, "exclude-pad": exclude}
        return node(kind, x, opset=14, **attrs).output(0)

    wide, padded = window((2, 2)), window((2, 2), (1, 1), (1, 1))
    for rounding in ("floor", "ceil"):
        twin = pool("MaxPool", [2, 3], rounding, wide)
        yield (
            "Pooling",
            f"pool-method=max kernel=2,3 strides=2,2 rounding_type={rounding}",
            [x],
            twin,
        )
        yield "Pooling", "pool-method=max kernel-y=2 kernel-x=3 stride-x=2 stride-y=2", [x], twin
    for rounding in ("ceil", "ceil_torch"):  # the port says whether a window past the end is kept
        data = "pool-method=max kernel=2,2 strides=2,2 pads_begin=1,1 rounding_type=ceil"
        yield "Pooling", data, [x], pool("MaxPool", [2, 2], rounding, padded)
    for exclude in (True, False):
        data = f"pool-method=avg kernel=3,3 strides=2,2 pads_begin=1,1 exclude-pad={exclude}"
        yield "Pooling", data, [x], pool("AvgPool", [3, 3], "floor", padded, exclude)
    twin = pool("AvgPool", [3, 3], "floor", window((2, 2), auto_pad="same_upper"))
    yield (
        "Pooling",
        "pool-method=avg kernel=3,3 strides=2,2 auto_pad=same_upper exclude-pad=true",
        [x],
        twin,
    )


@CASES.add("weights by channel", IMAGE, CUBE, f(4))
def _(x, cube, given):
    w, b, variance, full = f(4) * 3, -f(4), f(4) ** 2, f(3, 168)
    for type_ in ("ScaleShift", "Scale"):
        twin = o.add(o.multiply(x, channels(w)), channels(b))
        yield type_, "", [x], twin, {"weights": w, "biases": b}
    yield "ScaleShift", "", [cube], o.multiply(cube, w[:, None]), {"weights": w}
    yield "Bias", "", [x], o.add(x, channels(b)), {"biases": b}
    yield "Bias", "", [x, given], o.add(x, o.reshape(given, i(4, 1, 1), False))
    for type_ in ("BatchNormalization", "BatchNorm"):
        twin = o.batch_norm_inference(x, np.ones(4, F32), np.zeros(4, F32), b, variance, 0.1)
        yield type_, "epsilon=0.1", [x], twin, {"weights": variance, "biases": b}
    for slope in (w, w[:1]):
        yield (
            "PReLU",
            f"channel_shared={int(slope.size == 1)}",
            [x],
            o.prelu(x, slope),
            {"weights": slope},
        )
    for across, axes, scale in [(0, i(1), w), (1, i(1, 2, 3), w[:1])]:
        twin = o.multiply(o.normalize_l2(x, axes, 0.5, "add"), channels(scale))
        yield "Normalize", f"across_spatial={across} eps=0.5", [x], twin, {"weights": scale}
    twin = o.add(o.matmul(o.reshape(x, i(2, -1), False), full, False, True), b[:3])
    yield "FullyConnected", "out-size=3", [x], twin, {"weights": full, "biases": b[:3]}
    yield (
        "FullyConnected",
        "out-size=3",
        [cube],
        o.matmul(cube, ROWS, False, True),
        {"weights": ROWS},
    )


@CASES.add("norms", IMAGE)
def _(x):
    for type_, (region, axes) in product(["Norm", "LRN"], [("across", i(1)), ("same", i(2, 3))]):
        yield (
            type_,
            f"alpha=0.7 beta=0.75 local-size=3 region={region}",
            [x],
            o.lrn(x, axes, 0.7, 0.75, 1.0, 3),
        )
    for across, variance in product((0, 1), (0, 1)):
        twin = o.mvn(x, i(*range(2 - across, 4)), bool(variance), 0.1, "inside_sqrt")
        yield "MVN", f"across_channels={across} normalize_variance={variance} eps=0.1", [x], twin
    yield "GRN", "bias=0.5", [x], o.grn(x, 0.5)
    yield "SoftMax", "", [x], o.softmax(x, 1)
    limits = [i(each, dtype="f") for each in (-1, 1, 0, 5)]
    for type_ in ("FakeQuantize", "Quantize"):
        yield type_, "levels=4", [x, *limits], o.fake_quantize(x, *limits, 4)


@CASES.add("activations", ROWS * 4, abs(ROWS))
def _(x, positive):
    twins = {"sigmoid": o.sigmoid(x), "tanh": o.tanh(x), "exp": o.exp(x), "elu": o.elu(x, 1.0)}
    for function, twin in (twins | {"relu6": o.clamp(x, 0, 6), "floor": o.floor(x)}).items():
        yield "Activation", f"type={function}", [x], twin
        yield function.upper(), "", [x], twin
    yield "ReLU", "negative_slope=0.25", [x], o.prelu(x, F32(0.25))
    yield "ELU", "alpha=0.3", [x], o.elu(x, 0.3)
    yield "Clamp", "min=-1 max=2.5", [x], o.clamp(x, -1, 2.5)
    yield "Log", "", [positive], o.log(positive)
    twin = o.power(o.add(o.multiply(positive, F32(2)), F32(0.5)), F32(1.5))
    yield "Power", "power=1.5 scale=2 shift=0.5", [positive], twin
    yield "Copy", "", [x], o.negative(o.negative(x))


@CASES.add("eltwise", np.round(f(2, 3, 5)) + 3, np.round(ROWS) + 3, ROWS)
def _(a, b, c):
    names = "sum=Add sub=Subtract mul=Multiply prod=Multiply div=Divide max=Maximum min=Minimum "
    names += "pow=Power squared_diff=SquaredDifference floor_mod=FloorMod equal=Equal less=Less "
    names += "not_equal=NotEqual less_equal=LessEqual greater=Greater greater_equal=GreaterEqual"
    for operation, kind in (pair.split("=") for pair in names.split()):
        yield "Eltwise", f"operation={operation}", [a, b], as_float(node(kind, a, b))
    bits = [(each > 0).astype(F32) for each in (f(3, 5), f(1, 5))]
    for kind in ("And", "Or", "Xor"):
        twin = as_float(node(f"Logical{kind}", *(each > 0 for each in bits)))
        yield "Eltwise", f"operation=logical_{kind.lower()}", bits, twin
    twin = o.add(o.subtract(o.multiply(a, F32(2)), b), o.multiply(c, F32(0.5)))
    yield "Eltwise", "coeff=2,-1,0.5", [a, b, c], twin
    yield "Eltwise", "operation=max", [a, b, c], o.maximum(o.maximum(a, b), c)
    yield "Eltwise", "operation=mean", [a, b], o.divide(o.add(a, b), F32(2))
    yield "Select", "", [bits[0].astype("i"), b, c], o.select(bits[0] > 0, b, c)


@CASES.add("products", CUBE, f(3, 2, 5), ROWS)
def _(a, b, rows):
    product_, c = o.matmul(a, b, False, True), f(3, 4, 2)
    twin = o.add(o.multiply(product_, F32(2)), c / 2)
    yield "GEMM", "transpose_b=true alpha=2 beta=0.5", [a, b, c], twin
    yield (
        "Gemm",
        "transpose_a=1 alpha=3",
        [rows, rows],
        o.multiply(o.matmul(rows, rows, True, False), F32(3)),
    )


@CASES.add("reductions", IMAGE)
def _(x):
    axes = i(1, -1, dtype="i")
    for kind, keep in product(["L1", "L2", "Max", "Mean", "Min", "Prod", "Sum"], (True, False)):
        yield (
            f"Reduce{kind}",
            f"keep_dims={keep}",
            [x, axes],
            node(f"Reduce{kind}", x, axes, keep_dims=keep),
        )
    yield "ReduceSumSquare", "", [x, axes], o.reduce_sum(o.multiply(x, x), axes, True)
    yield "ReduceLogSumExp", "", [x, axes], o.log(o.reduce_sum(o.exp(x), axes, True))
    bits = f(3, 4, 2) > 0
    yield (
        "ReduceOr",
        "",
        [bits.astype("i"), axes[1:]],
        as_float(o.reduce_logical_or(bits, i(-1), True)),
    )
    best = o.topk(x, 2, 1, "max", "value")
    yield "ArgMax", "top_k=2 axis=1 out_max_val=0", [x], as_float(best.output(1))
    yield "ArgMax", "top_k=2 axis=1 out_max_val=1", [x], best.output(0)
    best = o.topk(o.reshape(x, i(2, 1, -1), False), 3, 2, "max", "value")
    yield (
        "ArgMax",
        "top_k=3 out_max_val=1",
        [x],
        o.concat([as_float(best.output(1)), best.output(0)], 1),
    )
    for mode, sort in [("max", "value"), ("min", "index")]:
        yield (
            "TopK",
            f"axis=2 mode={mode} sort={sort}",
            [x, i(3, dtype="i")],
            o.topk(x, 3, 2, mode, sort),
        )


@CASES.add("layout", IMAGE, f(2, 4, 3, 2), i(2, 5, dtype="f"))
def _(x, small, lengths):
    cropped = o.slice(x, i(1, 3), i(4, 5), i(1, 1), i(2, 3))
    yield "Crop", "axis=2,3 offset=1,3", [x, small], cropped
    yield "Crop", "axis=2,3 offset=1,3 dim=3,2", [x], cropped
    yield "Crop", "axis=2,3 crop_begin=1,3 crop_end=3,1", [x], cropped
    yield "Permute", "order=0,2,3,1", [x], o.transpose(x, i(0, 2, 3, 1))
    yield "Tile", "axis=2 tiles=3", [x], o.tile(x, i(1, 1, 3, 1))
    yield "Concat", "", [x, x], o.concat([x, x], 1)
    yield "Split", "axis=3", [x], o.split(x, 3, 2)
    yield "Slice", "axis=1", [x], o.variadic_split(x, 1, i(1, 3))
    yield "Flatten", "axis=1 end_axis=-1", [x], o.reshape(x, i(2, -1), False)
    yield "Flatten", "axis=1 end_axis=2", [x], o.reshape(x, i(2, -1, 6), False)
    yield "Reshape", "dim=0,-1,3", [x], o.reshape(x, i(2, -1, 3), False)
    yield "Reshape", "axis=2 num_axes=1 dim=1,7", [x], o.reshape(x, i(2, 4, 1, 7, 6), False)
    for dtype in ("i", "f", "e"):
        yield "Reshape", "", [x, i(0, 14, -1, dtype=dtype)], o.reshape(x, i(2, 14, -1), False)
    yield "Unsqueeze", "", [x, i(0, 3, dtype="f")], o.unsqueeze(x, i(0, 3))
    yield "Squeeze", "", [f(2, 1, 3, 1), i(1, dtype="f")], o.squeeze(f(2, 1, 3, 1), i(1))
    for mode in ("constant", "edge", "reflect", "symmetric"):
        data = f"pads_begin=0,1,2,0 pads_end=0,0,1,3 pad_mode={mode} pad_value=1.5"
        yield "Pad", data, [x], o.pad(x, i(0, 1, 2, 0), i(0, 0, 1, 3), mode, F32(1.5))
    places = i([0, 3], [2, 2], dtype="f")
    for operands in ([x, places], [places, x]):
        yield "Gather", "axis=1", operands, o.gather(x, places.astype("i"), 1)
    yield (
        "ReverseSequence",
        "batch_axis=0 seq_axis=-1",
        [x, lengths],
        o.reverse_sequence(x, lengths, 0, 3),
    )
    bounds = [i(*each, dtype="i") for each in [(1, 2, 5, 0), (2, 3, 1, 4), (1, 1, -2, 1)]]
    twin = o.strided_slice(x, *bounds, [1, 0, 0, 0], [0, 0, 1, 0], [0] * 4, [0, 1, 0, 0])
    data = "begin_mask=0,1,1,1 end_mask=1,1,0,1 shrink_axis_mask=0,1,0,0"
    yield "StridedSlice", data, [x, *bounds], twin


@CASES.add("resizing", IMAGE, f(1, 1, 9, 4))
def _(x, like):
    def twin(size, mode, grid, source=x):
        return o.interpolate(
            source, i(*size), mode, "sizes", None, None, grid, "floor", axes=i(2, 3)
        )

    yield (
        "Interp",
        "height=9 width=4 pad_beg=0 pad_end=0",
        [x],
        twin((9, 4), "linear", "align_corners"),
    )
    yield "Interp", "align_corners=1", [x, like], twin((9, 4), "linear", "align_corners")
    yield "Interp", "factor=2.0 align_corners=0", [x], twin((14, 12), "linear", "asymmetric")
    yield "Interp", "zoom_factor=2 shrink_factor=1", [x], twin((13, 11), "linear", "align_corners")
    inner = o.slice(x, i(1, 1), i(7, 6), i(1, 1), i(2, 3))
    yield (
        "Interp",
        "height=9 width=4 pad_beg=-1",
        [x],
        twin((9, 4), "linear", "align_corners", inner),
    )
    kind = "type=caffe.ResampleParameter"
    yield "Resample", f"{kind}.NEAREST factor=3", [x], twin((21, 18), "nearest", "asymmetric")
    yield (
        "Resample",
        f"{kind}.LINEAR factor=2 antialias=1",
        [x],
        twin((14, 12), "linear", "half_pixel"),
    )
    yield (
        "Resample",
        f"{kind}.LINEAR antialias=1",
        [x, i(2, 4, 3, 4, dtype="f")],
        twin((3, 4), "bilinear_pillow", "half_pixel"),
    )


def weights_and_blobs(*args, **options):
    """Recurrent weights as the twin takes them, and as legacy IR stores them."""
    w, r, b = recurrent_weights(*args, **options)
    return (w, r, b), {"weights": np.concatenate([w, r], -1), "biases": b}


@CASES.add("cells", f(2, 5), f(2, 3), f(2, 3) * 2)
def _(x, h, c):
    weights, blobs = weights_and_blobs(4)
    yield (
        "LSTMCell",
        "hidden_size=3 clip=0.6",
        [x, h, c],
        o.lstm_cell(x, h, c, *weights, 3, clip=0.6),
        blobs,
    )
    for linear in (False, True):
        weights, blobs = weights_and_blobs(3, biases=3 + linear)
        twin = o.gru_cell(x, h, *weights, 3, linear_before_reset=linear)
        yield "GRUCell", f"hidden_size=3 linear_before_reset={linear}", [x, h], twin, blobs
    weights, blobs = weights_and_blobs(1)
    yield (
        "RNNCell",
        "hidden_size=3 activations=relu",
        [x, h],
        o.rnn_cell(x, h, *weights, 3, ["relu"], [], []),
        blobs,
    )


@CASES.add("sequences", f(2, 4, 5), f(2, 3), f(2, 3) * 2)
def _(x, h, c):
    def twin(kind, weights, direction, states, lengths=(4, 4)):
        given = [o.unsqueeze(state, 1) for state in states]
        run = getattr(o, f"{kind.lower()}_sequence")
        return [
            o.squeeze(y, 1) for y in run(x, *given, i(*lengths), *weights, 3, direction).outputs()
        ]

    for kind, gates, states in [("LSTM", 4, [h, c]), ("GRU", 3, [h]), ("RNN", 1, [h])]:
        weights, blobs = weights_and_blobs(gates, 1)
        yield "RNN", "hidden_size=3", [x, *states], twin(kind, weights, "forward", states), blobs
        found, lengths = twin(kind, weights, "reverse", states, (2, 4)), i(2, 4, dtype="f")
        yield (
            f"{kind}Sequence",
            "hidden_size=3 direction=Backward",
            [x, *states, lengths],
            found,
            blobs,
        )
    weights, blobs = weights_and_blobs(3, 2)
    steps = f(4, 2, 5)
    both = o.gru_sequence(
        steps.swapaxes(0, 1).copy(), np.zeros((2, 2, 3), F32), i(4, 4), *weights, 3, "bidirectional"
    )
    data = "hidden_size=3 direction=Bidirectional axis=0"
    yield "GRUSequence", data, [steps], o.transpose(both.output(0), i(1, 2, 0, 3)), blobs


@CASES.add("detection", f(1, 12, 4, 6), f(1, 3, 40, 60), f(1, 24, 4, 6) / 4, f(7, 2, 4))
def _(x, image, deltas, scores):
    rois, sides = i([0, 1, 0, 9, 6], [0, 3, 2, 5, 7], dtype="f"), (i(4, 6), i(40, 60))
    yield (
        "ROIPooling",
        "pooled_h=2 pooled_w=3 spatial_scale=0.5",
        [x, rois],
        o.roi_pooling(x, rois, [2, 3], 0.5),
    )
    twin = o.psroi_pooling(x, rois, 3, 2, 0.5, 1, 1, "average")
    yield "PSROIPooling", "output_dim=3 group_size=2 spatial_scale=0.5", [x, rois], twin
    yield (
        "RegionYolo",
        "coords=4 classes=1 num=2 axis=1 end_axis=3",
        [x],
        o.region_yolo(x, 4, 1, 2, True, [], 1, 3),
    )
    yield "ReorgYolo", "stride=2", [x], o.reorg_yolo(x, [2])
    for type_, mask in product(["CTCGreedyDecoder", "CTCDecoder"], [np.ones((7, 2), F32)]):
        yield type_, "ctc_merge_repeated=1", [scores, mask], o.ctc_greedy_decoder(scores, mask)
    twin = node(
        "PriorBox",
        *sides,
        min_size=[8.0],
        max_size=[12.0],
        aspect_ratio=[2.0],
        flip=True,
        offset=0.25,
    )
    yield (
        "PriorBox",
        "min_size=8 max_size=12 aspect_ratio=2 flip=1 offset=0.25 density=",
        [x, image],
        o.unsqueeze(twin, 0),
    )
    twin = node(
        "PriorBox",
        *sides,
        min_size=[0.2, 0.5],
        aspect_ratio=[2.0],
        scale_all_sizes=False,
        step=0.25,
        offset=0.5,
    )
    yield (
        "PriorBox",
        "min_size=8,20 aspect_ratio=2 scale_all_sizes=0 step=10 offset=0.5",
        [x, image],
        o.unsqueeze(twin, 0),
    )
    twin = node(
        "PriorBoxClustered", *sides, width=[9.0], height=[5.0], offset=0.25, step=8.0, clip=False
    )
    yield (
        "PriorBoxClustered",
        "width=9 height=5 offset=0.25 step=8",
        [x, image],
        o.unsqueeze(twin, 0),
    )
    attrs = dict(
        base_size=8, pre_nms_topn=40, post_nms_topn=5, nms_thresh=0.6, feat_stride=10, min_size=2
    )
    twin = node(
        "Proposal",
        x,
        deltas,
        i(40, 60, 1, dtype="f"),
        opset=1,
        ratio=[0.5, 2.0],
        scale=[1.0, 2.0, 3.0],
        **attrs,
    )
    data = " ".join(f"{name}={value}" for name, value in attrs.items()) + " ratio=0.5,2 scale=1,2,3"
    yield "Proposal", data, [x, deltas, i([40, 60, 1], dtype="f")], twin


def written(name):
    """The legacy model, and what its twin gives."""
    (build, arrays), legacy, names = CASES[name], Legacy(), []

    def twins(*inputs):
        ports = {
            x: legacy.input(f"x{n}", a.shape)
            for n, (x, a) in enumerate(zip(inputs, arrays, strict=True))
        }
        found = []
        for n, (type_, data, operands, twin, *blobs) in enumerate(build(*inputs)):
            parts = twin if isinstance(twin, list) else [twin]
            outputs = [y for p in parts for y in (p.outputs() if isinstance(p, ov.Node) else [p])]
            sources = [legacy.const(x) if isinstance(x, np.ndarray) else ports[x] for x in operands]
            legacy.add(
                type_, f"{type_}{n}", sources, [tuple(y.shape) for y in outputs], data, *blobs
            )
            names.extend(f"{type_}{n}.{k}".removesuffix(".0") for k in range(len(outputs)))
            found += outputs
        return found

    results = on_cpu(model_of(twins, arrays), arrays)
    return legacy, dict(zip(names, results.values(), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_layers_give_what_their_twins_give(name, tmp_path):
    legacy, expected = written(name)
    check_file(legacy.save(tmp_path), CASES[name][1], expected)
