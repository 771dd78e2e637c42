"""For each version of each common op, a function that draws a valid call of it."""

from contextlib import suppress

import numpy as np
import onnx
from onnx import helper

from ops.draw import FLOATS, INTS, NUMBERS, WIDE

OLDEST, NEWEST = 7, 28  # the oldest opset that we read, and the newest that ONNX Runtime does
MAKERS = {}


def calls(kinds, first=OLDEST, last=NEWEST):
    """Register a function in MAKERS, for each version of these kinds between the two opsets."""

    def register(maker):
        for kind in kinds.split():
            for opset in range(first, last + 1):
                with suppress(onnx.defs.SchemaError):
                    schema = onnx.defs.get_schema(kind, opset)
                    if opset in (first, schema.since_version) and not schema.deprecated:
                        MAKERS[kind, opset] = maker
        return maker

    return register


# Element by element


@calls("Abs Neg Relu Floor Ceil Round Sqrt Reciprocal Exp Log Erf Tanh Sigmoid Softplus")
@calls("Softsign Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh IsNaN HardSwish Mish")
@calls("Identity Size")
def unary(d):
    return d.call(d.tensor(special=True))


@calls("Sign")
def sign(d):
    return d.call(d.tensor(dtypes=WIDE, special=True))


@calls("NonZero")
def non_zero(d):
    return d.call(d.tensor(1, special=True))


@calls("LeakyRelu Elu Selu Celu HardSigmoid ThresholdedRelu Shrink Gelu IsInf Swish")
def activation(d):
    numbers = {name: d.maybe(d.pick(0.25, 1.5)) for name in ("alpha", "beta", "gamma", "lambd")}
    return d.call(
        d.tensor(special=True),
        **numbers,
        bias=d.maybe(1.0),
        approximate=d.pick("none", "tanh", None),
        detect_negative=d.flag(),
        detect_positive=d.flag(),
    )


@calls("Not BitwiseNot")
def inversion(d):
    return d.call(d.tensor(dtypes=(*INTS, "bool")))


@calls("Add Sub Mul Equal Less Greater LessOrEqual GreaterOrEqual And Or Xor PRelu")
@calls("BitwiseAnd BitwiseOr BitwiseXor")
def binary(d):
    x = d.tensor(dtypes=(*NUMBERS, "bool"), special=True)
    return d.call(x, d.array(d.broadcastable(x.shape), x.dtype.name, special=True))


@calls("Div Mod")
def division(d):
    x = d.tensor(special=True)
    y = d.array(d.broadcastable(x.shape), x.dtype.name, special=True)
    if x.dtype.kind == "f":
        return d.call(x, y, fmod=1 if d.opset < 28 else d.flag())
    x = d.pick(x, x * (np.iinfo(x.dtype).max // 5))
    return d.call(x, np.where(y == 0, 3, y), fmod=d.flag())


@calls("Pow")
def power(d):
    x = d.tensor(special=True)
    dtype = d.dtype(operand=1) if d.opset >= 12 else x.dtype.name
    shape = d.broadcastable(x.shape)
    if x.dtype.kind == "f":
        return d.call(x, d.array(shape, dtype, special=True))
    if dtype in INTS:
        return d.call(np.where(x == 0, 1, x), d.array(shape, dtype))
    return d.call(abs(x) + 1, d.array(shape, dtype))


@calls("BitShift")
def shift(d):
    x = d.tensor(dtypes=INTS)
    amounts = d.array(d.broadcastable(x.shape), x.dtype.name, low=0, high=7)
    return d.call(x, amounts, direction=d.pick("LEFT", "RIGHT"))


@calls("Max Min Sum Mean")
def variadic(d):
    shape, dtype = d.shape(), d.dtype()
    shapes = [d.broadcastable(shape) if d.opset >= 8 else shape for _ in range(d.randint(1, 3))]
    return d.call(*(d.array(sizes, dtype, special=True) for sizes in shapes))


@calls("Clip")
def clip(d):
    x = d.tensor(dtypes=NUMBERS if d.opset >= 12 else WIDE, special=True)
    return d.call(x, min=d.maybe(d.array([], x.dtype.name)), max=d.maybe(d.array([], x.dtype.name)))


@calls("Where")
def where(d):
    shape, dtype = d.shape(), d.dtype(operand=1)
    return d.call(*(d.array(d.broadcastable(shape), t, True) for t in ("bool", dtype, dtype)))


@calls("Cast CastLike")
def cast(d):
    source, target = d.dtype((*NUMBERS, "bool")), d.pick(*NUMBERS, "bool")
    if source in FLOATS and target in INTS:  # undefined out of range
        x = d.array(d.shape(), source, low=0 if target.startswith("u") else -100, high=100)
    else:
        x = d.array(d.shape(), source, special=True, low=-100_000, high=100_000)
    code = helper.np_dtype_to_tensor_dtype(np.dtype(target))
    return d.call(x, to=code, target_type=np.zeros(1, target))


@calls("Dropout")
def dropout(d):
    outputs = d.pick(1, 2) if d.opset >= 12 else 1
    return d.call(d.tensor(), ratio=d.maybe(np.array(0.25, "f")), outputs=outputs)


# Along axes


@calls("ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare")
@calls("ReduceLogSum ReduceLogSumExp")
def reduction(d):
    dtypes = FLOATS if "Log" in d.kind else (*NUMBERS, "bool")
    x = d.tensor(high=3, dtypes=dtypes, special=d.pick(False, (-np.inf, 100.0)))
    axes = d.pick(None, [], d.axes(x.ndim), d.axes(x.ndim))
    return d.call(x, axes=axes, keepdims=d.flag(), noop_with_empty_axes=d.flag())


@calls("ArgMax ArgMin")
def arg_extreme(d):
    x = d.tensor(1, special=(1.0, np.inf), empty=False)
    return d.call(x, axis=d.maybe(d.axis(x.ndim)), keepdims=d.flag(), select_last_index=d.flag())


@calls("TopK")
def top_k(d):
    x = d.tensor(1, special=(1.0, np.inf, -np.inf), empty=False)
    axis = d.axis(x.ndim)
    k = d.randint(0 if d.opset >= 10 else 1, x.shape[axis])
    return d.call(x, k=k, K=[k], axis=axis, largest=d.flag(), outputs=2)


@calls("CumSum CumProd")
def cumulative(d):
    x = d.tensor(1, special=True)
    return d.call(x, axis=d.axis(x.ndim), exclusive=d.flag(), reverse=d.flag())


@calls("Softmax LogSoftmax Hardmax")
def softmax(d):
    x = d.tensor(2, special=(100.0, -100.0))
    return d.call(x, axis=d.maybe(d.axis(x.ndim)))


@calls("Unique")
def unique(d):
    x = d.array(d.shape(1, 3, empty=False), d.pick("float32", "int64", "int8"), low=0, high=2)
    axis = d.maybe(d.axis(x.ndim))
    return d.call(x.round(), axis=axis, sorted=d.flag(), outputs=d.randint(1, 4))


# Moving data


@calls("Shape")
def shape_of(d):
    return d.call(d.tensor(), start=d.maybe(d.randint(-6, 6)), end=d.maybe(d.randint(-6, 6)))


@calls("Reshape")
def reshape(d):
    x = d.tensor()
    sizes = d.sample(x.shape, x.ndim) + [1] * d.randint(0, 1)
    allowzero = d.flag() if d.opset >= 14 else None
    if not allowzero:
        sizes = [d.pick(s, 0) if x.shape[n : n + 1] == (s,) else s for n, s in enumerate(sizes)]
    if sizes and x.size and d.flag():
        sizes[d.randrange(len(sizes))] = -1
    return d.call(x, shape=sizes, allowzero=allowzero)


@calls("Flatten")
def flatten(d):
    x = d.tensor(1)
    return d.call(x, axis=d.pick(None, x.ndim, d.axis(x.ndim)))


@calls("Transpose")
def transpose(d):
    x = d.tensor(1)
    return d.call(x, perm=d.maybe(d.sample(range(x.ndim), x.ndim)))


@calls("Squeeze")
def squeeze(d):
    shape = d.shape(1)
    axes = d.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    return d.call(d.array(shape, d.dtype()), axes=d.pick(None, axes, axes))


@calls("Unsqueeze")
def unsqueeze(d):
    x, count = d.tensor(), d.randint(1, 3)
    return d.call(x, axes=d.axes(x.ndim + count, count))


@calls("Expand")
def expand(d):
    shape = d.shape()
    return d.call(d.array(d.broadcastable(shape), d.dtype(), True), shape=d.broadcastable(shape))


@calls("Tile")
def tile(d):
    x = d.tensor()
    return d.call(x, repeats=d.ints(x.ndim, 0, 3))


@calls("Concat")
def concat(d):
    shape, dtype, parts = d.shape(1), d.dtype(), []
    axis = d.axis(len(shape))
    for shape[axis] in d.ints(d.randint(1, 3), 0, 3):
        parts.append(d.array(shape, dtype))
    return d.call(*parts, axis=axis)


@calls("Split")
def split(d):
    shape, count = d.shape(1), d.randint(1, 4)
    axis, sizes = d.axis(len(shape)), d.maybe(d.ints(count, 0, 3))
    uneven = d.randint(0, 2) if d.opset >= 18 else 0
    shape[axis] = sum(sizes) if sizes else count * 3 - uneven
    x = d.array(shape, d.dtype())
    return d.call(x, axis=axis, split=sizes, num_outputs=None if sizes else count, outputs=count)


@calls("Slice")
def slice_(d):
    x = d.tensor(1)
    axes = d.maybe(d.axes(x.ndim))
    count = len(axes) if axes else x.ndim
    starts, ends = ([d.pick(*range(-6, 7), -(2**63), 2**62) for _ in range(count)] for _ in "se")
    steps = d.maybe([d.pick(1, 2, -1, -1, -3) for _ in range(count)])
    return d.call(x, starts=starts, ends=ends, axes=axes, steps=steps)


@calls("Pad")
def pad(d):
    mode = d.pick(None, "constant", "edge", "reflect", "wrap" if d.opset >= 19 else None)
    constant = mode in (None, "constant")
    x = d.tensor(1, 3) if constant else d.array(d.ints(d.randint(1, 3), 4, 6), d.dtype())
    axes = d.maybe(d.axes(x.ndim)) if d.opset >= 18 else None
    pads = d.ints(2 * len(axes or x.shape), -d.pick(0, 1, 3 if constant else 1), 2)
    value = d.maybe(d.array([], x.dtype.name))
    return d.call(x, pads=pads, mode=mode, value=value, constant_value=value, axes=axes)


@calls("Gather")
def gather(d):
    x = d.tensor(1, empty=False)
    axis, dtype = d.axis(x.ndim), d.pick("int32", "int64")
    size = x.shape[axis]
    return d.call(x, d.array(d.shape(0, 2), dtype, low=-size, high=size - 1), axis=axis)


@calls("GatherElements")
def gather_elements(d):
    shape = d.shape(1, empty=False)
    axis = d.axis(len(shape))
    sizes = [d.randint(1, size) for size in shape]
    shape[axis], sizes[axis] = d.pick(3, 70), d.randint(0, 5)
    indices = d.array(sizes, d.pick("int32", "int64"), low=-shape[axis], high=shape[axis] - 1)
    return d.call(d.array(shape, d.dtype()), indices, axis=axis)


@calls("GatherND")
def gather_nd(d):
    x = d.tensor(1, empty=False)
    batch = d.randrange(x.ndim) if d.opset >= 12 else 0
    lead = [*x.shape[:batch], *d.shape(0, 2)]
    sizes = x.shape[batch : d.randint(batch + 1, x.ndim)]
    indices = np.stack([d.array(lead, "int64", low=-n, high=n - 1) for n in sizes], -1)
    return d.call(x, indices, batch_dims=batch)


def scatter_reduction(d):
    return d.pick(None, *["add", "mul"] * (d.opset >= 16), *["max", "min"] * (d.opset >= 18))


@calls("Scatter ScatterElements")
def scatter_elements(d):
    x, reduction = d.tensor(1, empty=False), scatter_reduction(d)
    axis, sizes = d.axis(x.ndim), [d.randint(1, size) for size in x.shape]
    indices = d.array(sizes, "int64", low=0, high=x.shape[axis] - 1)
    if not reduction:  # which of two updates wins is undefined
        indices = d.array(sizes).argsort(axis)
    indices -= x.shape[axis] * d.pick(0, 1)
    return d.call(x, indices, d.array(sizes, x.dtype.name), axis=axis, reduction=reduction)


@calls("ScatterND")
def scatter_nd(d):
    x, reduction = d.tensor(1, empty=False), scatter_reduction(d)
    depth = d.randint(1, x.ndim)
    spots = list(np.ndindex(x.shape[:depth]))
    chosen = d.choices(spots, k=4) if reduction else d.sample(spots, d.randint(0, len(spots)))
    indices = np.array(chosen, np.int64).reshape(-1, depth) - d.pick(0, x.shape[:depth])
    updates = d.array([len(indices), *x.shape[depth:]], x.dtype.name)
    return d.call(x, indices, updates, reduction=reduction)


@calls("Compress")
def compress(d):
    x = d.tensor(1, empty=False)
    axis = d.maybe(d.axis(x.ndim))
    size = x.size if axis is None else x.shape[axis]
    return d.call(x, d.array([d.randint(1, size)], "bool"), axis=axis)


@calls("DepthToSpace SpaceToDepth")
def blocks(d):
    size = d.randint(1, 3)
    x = d.array([d.randint(1, 2), 2 * size * size, size, 2 * size], d.dtype())
    return d.call(x, blocksize=size, mode=d.pick(None, "DCR", "CRD"))


@calls("Trilu")
def trilu(d):
    return d.call(d.tensor(2, special=True), k=d.maybe(d.randint(-5, 5)), upper=d.flag())


@calls("ReverseSequence")
def reverse_sequence(d):
    x, batch = d.tensor(2, empty=False), d.pick(0, 1)
    lengths = d.ints(x.shape[batch], 0, x.shape[1 - batch])
    return d.call(x, sequence_lens=lengths, batch_axis=batch, time_axis=1 - batch)


# Making data


@calls("ConstantOfShape")
def constant_of_shape(d):
    value = onnx.numpy_helper.from_array(d.array([1], d.pick(*NUMBERS, "bool")))
    return d.call(input=d.shape(), value=d.maybe(value))


@calls("Range")
def range_(d):
    dtype = d.dtype(("float32", "float64", "int16", "int32", "int64"))
    step = d.pick(1, -1, 3, -2) * (d.pick(1, 0.1, 0.3) if dtype in FLOATS else 1)
    return d.call(*np.array([d.randint(-9, 9), d.randint(-9, 9), step], dtype))


@calls("EyeLike")
def eye_like(d):
    return d.call(d.tensor(2, 2), k=d.maybe(d.randint(-3, 3)), dtype=d.pick(None, 1, 7))


@calls("OneHot")
def one_hot(d):
    dtype = d.pick("int64", "int64", "float32")
    indices = d.array(d.shape(1, 3), dtype, low=-6 if d.opset >= 11 else 0, high=6)
    depth = np.array(d.pick(4, [3]), dtype)
    values = d.array([2], d.pick("float32", "int64"), special=(-np.inf, 1e9))
    return d.call(indices, depth, values, axis=d.maybe(d.axis(indices.ndim + 1)))


# Products


@calls("MatMul")
def mat_mul(d):
    batch, dtype, (m, k, n) = d.shape(0, 2), d.dtype(), d.ints(3, 1, 4)
    a, b = d.pick([k], [*batch, m, k]), d.pick([k], [*d.broadcastable(batch), k, n])
    return d.call(d.array(a, dtype), d.array(b, dtype))


@calls("Gemm")
def gemm(d):
    dtype, (m, k, n), ta, tb = d.dtype(FLOATS), d.ints(3, 1, 4), d.flag(), d.flag()
    a, b = d.array([k, m] if ta else [m, k], dtype), d.array([n, k] if tb else [k, n], dtype)
    c = d.array(d.broadcastable([m, n]), dtype)
    c = d.maybe(c) if d.opset >= 11 else c
    return d.call(a, b, c, transA=ta, transB=tb, alpha=d.maybe(0.5), beta=d.pick(None, 0.0, 2.0))


@calls("Einsum")
def einsum(d):
    equation = d.pick(
        "ij,jk->ik", "bij, bjk -> bik", "ij->", "ii->i", "ji", "i,i", "...ij,...jk", "ij,k,kj->ki"
    )
    terms, dtype = equation.split("->")[0].replace("...", "bb").split(","), d.dtype()
    return d.call(*(d.array([3] * len(term.strip()), dtype) for term in terms), equation=equation)


# Windows


def window(d, rank):
    kernel = d.ints(rank, 1, 3)
    auto_pad = d.pick(None, None, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    explicit = auto_pad in (None, "NOTSET")
    return {
        "kernel_shape": kernel,
        "auto_pad": auto_pad,
        "strides": d.maybe(d.ints(rank, 1, 3)),
        "dilations": d.maybe(d.ints(rank, 1, 2)),
        "pads": d.maybe([d.randrange(size) for size in kernel * 2]) if explicit else None,
    }


def convolution_operands(d, dtype, weight_dtype):
    rank, group = d.randint(1, 3), d.pick(1, 1, 2, 3)
    attributes = window(d, rank) | {"group": group}
    inward, outward = d.ints(2, 1, 3)
    x = d.array([d.randint(1, 2), inward * group, *d.ints(rank, 5, 8)], dtype)
    lead = [inward * group, outward] if "Transpose" in d.kind else [outward * group, inward]
    w = d.array([*lead, *attributes["kernel_shape"]], weight_dtype)
    attributes["kernel_shape"] = d.maybe(attributes["kernel_shape"])
    return x, w, outward * group, attributes


@calls("Conv")
def conv(d):
    x, w, channels, attributes = convolution_operands(d, "float32", "float32")
    return d.call(x, w, d.maybe(d.array([channels])), **attributes)


@calls("ConvTranspose")
def conv_transpose(d):
    x, w, channels, attributes = convolution_operands(d, "float32", "float32")
    strides = attributes["strides"] or [1] * (x.ndim - 2)
    attributes["output_padding"] = d.maybe([d.randrange(stride) for stride in strides])
    if d.random() < 0.3:
        pairs = zip(x.shape[2:], strides, strict=True)
        attributes["output_shape"] = [size * stride - d.randint(0, 2) for size, stride in pairs]
    return d.call(x, w, d.maybe(d.array([channels])), **attributes)


@calls("MaxPool AveragePool LpPool")
def pool(d):
    rank = d.randint(1, 3)
    x = d.array([*d.ints(2, 1, 2), *d.ints(rank, 5, 8)], d.dtype(("float32", "float32", "int8")))
    attributes = window(d, rank)
    if attributes["auto_pad"] in ("SAME_UPPER", "SAME_LOWER"):  # see test_kernel_corners.py
        attributes |= {"dilations": None, "kernel_shape": d.ints(rank, 2, 4)}
    return d.call(
        x,
        **attributes,
        ceil_mode=d.flag(),
        count_include_pad=d.flag(),
        storage_order=d.flag(),
        p=d.pick(None, 1, 3),
        outputs=d.randint(1, len(d.schema.outputs)),
    )


@calls("GlobalAveragePool GlobalMaxPool")
@calls("GlobalLpPool", last=21)
def global_pool(d):
    return d.call(d.tensor(3, 5, ["float32"], empty=False), p=d.pick(None, 1, 3))


@calls("MaxUnpool")
def max_unpool(d):
    x = d.array([*d.ints(2, 1, 2), *d.ints(d.randint(1, 3), 2, 3)])
    rank = x.ndim - 2
    indices = np.array(d.sample(range(x.size * 2**rank), x.size)).reshape(x.shape)
    return d.call(x, indices, kernel_shape=[2] * rank, strides=[2] * rank)


@calls("Resize Upsample")
def resize(d):
    mode = d.pick(None, "nearest", "linear", "linear", "cubic" if d.opset >= 11 else "nearest")
    rank = 2 if mode == "cubic" else d.pick(2, 2, 3)
    dtype = d.pick("float32", "uint8", "int32") if mode == "nearest" else "float32"
    x = d.array([*d.ints(2, 1, 2), *d.ints(rank, 3, 8)], dtype)
    factors = [1.0, 1.5, 2.0, 3.0, 1.7, *[0.4, 0.5, 0.75] * (d.kind == "Resize")]
    scales = [1.0, 1.0, *d.choices(factors, k=rank)]
    if d.opset < 11:
        return d.call(x, scales=scales if d.opset < 9 else np.array(scales, "f"), mode=mode)
    transforms = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    transforms += ["tf_half_pixel_for_nn"] * (d.opset < 13)
    transforms += ["half_pixel_symmetric"] * (d.opset >= 19)
    transform = d.pick(None, "tf_crop_and_resize", *transforms)
    sizes = d.maybe([*x.shape[:2], *d.ints(rank, 1, 12)])
    axes = d.maybe(d.sample(range(2, x.ndim), rank)) if d.opset >= 18 else None
    kept = list(axes or range(x.ndim))
    roi = [[0, 0, *d.choices([-0.25, 0, 0.25], k=rank)], [1, 1, *d.choices([0.75, 1.25], k=rank)]]
    new = sizes or np.floor(np.multiply(x.shape, scales))
    if transform == "tf_crop_and_resize" and np.equal(new, x.shape)[2:].any():
        transform = None  # see test_kernel_corners.py
    absent = None if d.opset >= 13 else np.zeros(0, "f")
    return d.call(
        x,
        np.array(roi, "f")[:, kept].ravel() if transform == "tf_crop_and_resize" else absent,
        absent if sizes else np.array(scales, "f")[kept],
        sizes and np.array(sizes)[kept],
        mode=mode,
        axes=axes,
        coordinate_transformation_mode=transform,
        nearest_mode=d.pick(None, "round_prefer_ceil", "floor", "ceil"),
        cubic_coeff_a=d.maybe(-0.5),
        exclude_outside=d.flag() if mode == "cubic" else None,
        extrapolation_value=d.maybe(7.0),
        antialias=d.flag() if mode in ("linear", "cubic") else None,
        keep_aspect_ratio_policy=axes and sizes and d.pick(None, "not_larger", "not_smaller"),
    )


@calls("GridSample")
def grid_sample(d):
    x, prefix = d.array([2, 2, *d.ints(2, 3, 5)]), "bi" if d.opset < 20 else ""
    return d.call(
        x,
        d.array([2, 2, 3, 2], low=-1.4, high=1.4),
        mode=d.pick(None, "nearest", f"{prefix}linear", f"{prefix}cubic"),
        padding_mode=d.pick(None, "border", "reflection"),
        align_corners=d.flag(),
    )


@calls("RoiAlign", last=21)
def roi_align(d):
    corners = d.array([3, 2], low=0, high=4)
    return d.call(
        d.array([2, 2, 6, 7]),
        np.hstack([corners, corners + d.array([3, 2], low=0, high=4)]),
        batch_indices=d.ints(3, 0, 1),
        output_height=d.maybe(2),
        output_width=d.maybe(3),
        sampling_ratio=d.maybe(2),
        spatial_scale=d.maybe(0.5),
        coordinate_transformation_mode=d.pick(None, "half_pixel", "output_half_pixel"),
    )


@calls("NonMaxSuppression")
def non_max_suppression(d):
    return d.call(
        d.array([2, 8, 4], low=0),
        d.array([2, 2, 8], low=0, high=1),
        d.pick(None, *np.array([[0], [2], [100]])),
        d.maybe(np.array([0.2], "f")),
        d.maybe(np.array([0.4], "f")),
        center_point_box=d.flag(),
    )


# Norms


@calls("BatchNormalization InstanceNormalization")
def channel_norm(d):
    x = d.tensor(3, 5, FLOATS, empty=False)
    parameters = [d.array([x.shape[1]], x.dtype.name, low=0.5) for _ in d.schema.inputs[1:]]
    return d.call(x, *parameters, epsilon=d.maybe(0.1))


@calls("GroupNormalization")
def group_norm(d):
    groups = d.randint(1, 3)
    x = d.array([2, groups * d.randint(1, 3), *d.ints(d.randint(1, 2), 3, 4)])
    scale, bias = d.array([2, x.shape[1]])
    return d.call(x, scale, bias, num_groups=groups, epsilon=d.maybe(0.1))


@calls("LayerNormalization RMSNormalization")
def layer_norm(d):
    x = d.array(d.ints(d.randint(1, 4), 3, 5), d.dtype(FLOATS))
    axis = d.maybe(d.axis(x.ndim))
    shape = x.shape[-1 if axis is None else axis :]
    scale, bias = d.array([2, *d.pick(shape, d.broadcastable(shape) or [1])], x.dtype.name)
    outputs = d.randint(1, len(d.schema.outputs))
    return d.call(x, scale, B=d.maybe(bias), axis=axis, epsilon=d.maybe(0.1), outputs=outputs)


@calls("LRN")
def lrn(d):
    x = d.tensor(4, 4, ["float32"], empty=False)
    return d.call(x, size=d.pick(1, 3, 5), alpha=d.maybe(0.1), beta=d.maybe(0.5), bias=d.maybe(2.0))


@calls("LpNormalization")
def lp_norm(d):
    x = d.tensor(1, special=(0.0,), empty=False)
    return d.call(x, axis=d.maybe(d.axis(x.ndim)), p=d.maybe(1))


@calls("MeanVarianceNormalization")
def mean_variance_norm(d):
    return d.call(d.array(d.ints(4, 3, 4)), axes=d.pick(None, [2, 3], [1, 2, 3]))


# Recurrence


@calls("RNN GRU LSTM")
def recurrent(d):
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[d.kind]
    direction = d.pick(None, "reverse", "bidirectional")
    ways, (steps, batch, width, hidden) = 1 + (direction == "bidirectional"), d.ints(4, 1, 4)
    names = d.choices(["Tanh", "Sigmoid", "Relu", "Softsign"], k=ways * functions)
    tuned = d.choices(["Affine", "ScaledTanh", "HardSigmoid"], k=len(names))
    names = d.pick(None, names, tuned)

    def weights(*shape):
        return d.array([ways, *shape], low=-1, high=1)

    return d.call(
        d.array([steps, batch, width], low=-1, high=1),
        weights(gates * hidden, width),
        weights(gates * hidden, hidden),
        B=d.maybe(weights(2 * gates * hidden)),
        sequence_lens=d.maybe(d.array([batch], "int32", low=0, high=steps)),
        initial_h=d.maybe(weights(batch, hidden)),
        initial_c=d.maybe(weights(batch, hidden)),
        P=d.maybe(weights(3 * hidden)),
        hidden_size=hidden,
        direction=direction,
        activations=names,
        activation_alpha=d.choices([0.3, 0.6], k=len(tuned)) if names is tuned else None,
        activation_beta=d.choices([0.2, 0.5], k=len(tuned)) if names is tuned else None,
        clip=d.pick(None, None, 0.5),
        input_forget=d.flag(),
        linear_before_reset=d.flag(),
        outputs=d.randint(1, len(d.schema.outputs)),
    )


# Quantisation


def scale_and_zero(d, shape, dtype):
    return np.asarray(d.numpy.choice([0.5, 0.1, 0.013], shape), "f"), d.array(shape, dtype)


@calls("QuantizeLinear DequantizeLinear", last=27)
def quantization(d):
    dtype, shape = d.pick("int8", "uint8"), d.shape(1, empty=False)
    axis = d.maybe(d.axis(len(shape))) if d.opset >= 13 else None
    scale, zero = scale_and_zero(d, [] if axis is None else [shape[axis]], dtype)
    x = d.array(shape, dtype, low=-99, high=99)
    if d.kind == "QuantizeLinear":
        x = d.array(shape, special=(0.25, 0.75, -1.25, 1e10, -1e10, np.inf))
    return d.call(x, scale, d.maybe(zero), axis=axis)


@calls("DynamicQuantizeLinear")
def dynamic_quantization(d):
    x = d.array(d.shape(empty=False), low=d.pick(-4, 0, 1), high=d.pick(0, 4))
    return d.call(x, outputs=3)


@calls("MatMulInteger QLinearMatMul")
def integer_mat_mul(d):
    (m, k, n), dtype = d.ints(3, 1, 4), d.pick("uint8", "int8")
    a, b = d.array([*d.shape(0, 1, False), m, k], "uint8", high=99), d.array([k, n], dtype)
    left, right = scale_and_zero(d, [], "uint8"), scale_and_zero(d, d.pick([], [n]), dtype)
    if d.kind == "MatMulInteger":
        return d.call(a, b, d.maybe(left[1]), d.maybe(right[1]))
    return d.call(a, *left, b, *right, np.float32(0.0371), np.uint8(100))


@calls("ConvInteger QLinearConv")
def integer_conv(d):
    x, w, channels, attributes = convolution_operands(d, "uint8", d.pick("uint8", "int8"))
    left = scale_and_zero(d, [], "uint8")
    if d.kind == "ConvInteger":
        return d.call(x, w, d.maybe(left[1]), d.maybe(d.array([], w.dtype.name)), **attributes)
    scale = scale_and_zero(d, d.pick([], [channels]), "int8")[0]
    right, bias = (scale, np.ones(scale.shape, w.dtype)), d.maybe(d.array([channels], "int32"))
    return d.call(x, *left, w, *right, np.float32(0.0371), np.uint8(100), bias, **attributes)
