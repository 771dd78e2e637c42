"""Random nodes around each rule's pattern: mostly the real thing, often one detail off.

A pattern takes a ModelBuilder, and gives the name of its result.
"""

import math

import numpy as np

PATTERNS = []


def pattern(function):
    PATTERNS.append(function)
    return function


def plain_ops(n):
    """Ops that no rule rewrites, so that a pattern is not always at the edge of its island."""
    y, shape = n.source(*n.pick((3, 4), (3, 4), (2, 3, 4), (2, 4, 4), (1, 2, 5, 6), (2, 4, 4, 4)))
    for _ in range(n.pick(1, 1, 2)):
        match n.pick("Neg", "Abs", "Tanh", "Sigmoid", "Identity", "Add", "MatMul"):
            case "Add":
                y = n("Add", y, n.input(*shape) if n.chance(0.5) else n("Sin", y))
            case "MatMul":
                y = n("MatMul", y, n.const(n.data(shape[-1], shape[-1]) / 2))
            case kind:
                y = n(kind, y)
    return y


def affine_tail(n, y, shape):
    for _ in range(n.pick(1, 1, 2, 3)):
        kind = n.pick("BatchNormalization", "Mul", "Div", "Add", "Sub")
        if kind == "BatchNormalization":
            statistics = (n.const(n.data(shape[1], low=0.5)) for _ in range(4))
            y = n(kind, y, *statistics, epsilon=n.pick(None, 0.5))
        elif kind == "Sub" and n.chance(0.5):
            y = n(kind, n.operand_for(shape), y)
        else:
            y = n(kind, y, n.operand_for(shape))
    return y


def weights(n, *shape):
    """A constant, which is sometimes quantised or still to be folded."""
    if n.opset >= 10 and n.chance(0.1):
        return quantised_weights(n, *shape)
    if n.chance(0.08):
        return n("Transpose", n.const(n.data(*shape[::-1])))
    return n.const(n.data(*shape))


@pattern
def conv_affine(n):
    x, shape = n.source(2, 4, *[4] * n.pick(1, 2, 2), ranks=(3, 4, 5))
    kind, channels, rank = n.pick("Conv", "ConvTranspose"), shape[1], len(shape) - 2
    groups = n.pick(*(count for count in (1, 2, 4) if channels % count == 0))
    w = weights(n, channels, channels // groups, *[3] * rank)
    bias = [n.const(n.data(channels))] if n.chance(0.5) else []
    attrs = {"group": groups, "pads": [1] * 2 * rank}
    if n.chance(0.2):
        attrs |= n.pick({"strides": [2] * rank}, {"pads": None, "auto_pad": "SAME_UPPER"})
    if "strides" in attrs:
        sizes = (2 * size - 1 if kind == "ConvTranspose" else (size + 1) // 2 for size in shape[2:])
        shape = (*shape[:2], *(max(size, 0) for size in sizes))
    y = affine_tail(n, n(kind, x, w, *bias, **attrs), shape)
    return n("Add", y, n(kind, y, w, **attrs)) if n.chance(0.15) else y


@pattern
def gemm_affine(n):
    if n.chance(0.4):
        a, shape = n.source(*n.pick((1, 3), (3, 3), (3, 3), (2, 3, 3)), ranks=(1, 2, 3))
        y, shape = n("MatMul", a, weights(n, shape[-1], 3)), (*shape[:-1], 3)
        if n.chance(0.3) or len(shape) == 1:
            return n("Add", y, n.input(n.pick(1, shape[0]), 3))
        return affine_tail(n, y, shape)
    a, shape = n.source(n.pick(1, 2, 3), 3, ranks=(2,))
    flags = {"transA": int(n.chance(0.2)), "transB": n.pick(0, 1)}
    if n.chance(0.25):
        a, shape = n("Transpose", a, perm=n.pick(None, [1, 0])), shape[::-1]
    rows, depth = shape[::-1] if flags["transA"] else shape
    sizes = (3, depth) if flags["transB"] else (depth, 3)
    w = n("Transpose", n.input(*sizes[::-1])) if n.chance(0.15) else weights(n, *sizes)
    bias = [n.operand_for((rows, 3))] if n.opset < 11 or n.chance(0.7) else []
    y = n("Gemm", a, w, *bias, alpha=n.pick(None, 0.5), beta=n.pick(None, 0.0, 2.0), **flags)
    return affine_tail(n, y, (rows, 3))


@pattern
def pad_window(n):
    kind = n.pick("Conv", "MaxPool", "AveragePool")
    x, shape = n.source(*n.pick((1, 2, 5, 6), (2, 2, 5)), ranks=(3, 4, 5), empty=0.35)
    rank = len(shape)
    pads = [n.pick(0, 1, 1, 1, 2) if i % rank > 1 else int(n.chance(0.02)) for i in range(2 * rank)]
    pads[-1] = -1 if n.chance(0.05) else pads[-1]
    fill = n.pick(0.0, -math.inf, -math.inf) if kind == "MaxPool" else 0.0
    fill, mode = 1.0 if n.chance() else fill, "edge" if n.chance(0.05) else None
    x = n.pad(n("Relu", x) if n.chance(0.4) else x, pads, fill, mode)
    attrs = window_attributes(
        n, kind, [shape[i] + pads[i] + pads[rank + i] for i in range(2, rank)]
    )
    if kind == "Conv":
        bias = [n.const(n.data(3))] if n.chance(0.5) else []
        return n(kind, x, weights(n, 3, shape[1], *attrs.pop("kernel_shape")), *bias, **attrs)
    if n.opset >= 10 and n.chance(0.15):
        attrs["ceil_mode"] = 1
    if kind == "AveragePool":
        attrs["count_include_pad"] = n.pick(None, 1)
    elif n.opset >= 8 and fill == 0 and not n.results[:-2] and n.chance(0.2):
        # Only on fresh inputs: after other ops, a rounding error could decide which element wins.
        return n.with_extra_result(n(kind, x, **attrs))
    return n(kind, x, **attrs)


def window_attributes(n, kind, sizes):
    """A window that fits these sizes. Where one does not, ONNX's formula gives no result, and
    ONNX Runtime, which rounds it towards zero, gives one."""
    window = [max(1, min(size, n.pick(2, 3, 3))) for size in sizes]
    attrs = {"kernel_shape": window}
    if n.chance(0.6):
        attrs["strides"] = [n.pick(1, 2, 3) for _ in sizes]
    if n.chance(0.15):
        return attrs | {"auto_pad": n.pick("VALID", "SAME_UPPER")}
    if n.chance(0.3):
        attrs["pads"] = [n.pick(0, 1) for _ in sizes * 2]
    if n.opset >= {"Conv": 1, "MaxPool": 10, "AveragePool": 19}[kind] and n.chance(0.1):
        attrs["dilations"] = [
            1 + (size >= 2 * k - 1) for size, k in zip(sizes, window, strict=True)
        ]
    return attrs


@pattern
def clamps(n):
    extremes = np.array([[-math.inf, -3, -0.7, 0], [0.2, 0.8, 9, math.inf]], n.dtype)
    y = n.source(2, 4)[0] if n.ends or n.chance(0.2) else n.input(array=extremes)
    for _ in range(n.pick(2, 2, 3)):
        kind = n.pick("Relu", "Clip", "Clip", "Min", "Max")
        if kind == "Clip":
            y = n.clip(y, n.pick(None, -1.0, 0.0, 0.5), n.pick(None, -0.5, 1.0, 6.0))
        else:
            y = n(kind, y, *([] if kind == "Relu" else [n.number(n.pick(-1, 0.5, 2))]))
    return y


def gated(n, x, gate, divisor):
    x = n("Neg", x) if n.chance(0.05) else x
    match n.pick(0, 1, 2):
        case 0:
            return n.over(n("Mul", x, gate), divisor)
        case 1:
            return n("Mul", n.over(x, divisor), gate)
    return n("Mul", x, n.over(gate, divisor))


def power(n, x, exponent):
    return n("Pow", x, n.const(exponent, overridable=False))


@pattern
def gelus(n):
    x, _ = n.source(2, n.pick(1, 4))
    if n.opset >= 9 and n.chance(0.5):
        curve = n("Erf", n.over(x, math.sqrt(2)))
    else:
        cube = power(n, x, n.pick(3, 3, 3, 2)) if n.chance(0.5) else n("Mul", n("Mul", x, x), x)
        cubic = n("Add", x, n("Mul", cube, n.number(0.044715)))
        curve = n("Tanh", n("Mul", cubic, n.number(math.sqrt(2 / math.pi))))
    return gated(n, x, n("Add", curve, n.number(1)), 2)


@pattern
def hard_swishes(n):
    x = n.source(3, 4)[0] if n.ends or n.chance(0.2) else n.input(array=n.data(3, 4) * 2.5)
    if n.chance(0.4):
        alpha, beta = n.pick(1 / 6, 1 / 6, None), n.pick(None, 0.5, 0.5, 0.6)
        return n("Mul", x, n("HardSigmoid", x, alpha=alpha, beta=beta))
    bounds = n.pick((-1.0, 6.0), (0.0, None), (0.0, 5.0)) if n.chance(0.15) else (0.0, 6.0)
    return gated(n, x, n.clip(n("Add", x, n.number(3)), *bounds), 6)


def mostly_trailing_axes(n, rank):
    last = -1 if n.opset > 10 and n.chance(0.5) else rank - 1
    first = n.random.randrange(rank)
    return n.pick([last], [last], [last], [first], [*range(first, rank)])


@pattern
def softmaxes(n):
    x, shape = n.source(4, 4, 4)
    axes = mostly_trailing_axes(n, len(shape))
    exp = n("Exp", n("Sub", x, n.reduce("ReduceMax", x, axes)) if n.chance(0.6) else x)
    return n("Div", exp, n.reduce("ReduceSum", n("Exp", n("Neg", x)) if n.chance() else exp, axes))


@pattern
def norms(n):
    x, shape = n.source(*n.pick((4, 4, 4), (4, 4, 4), (2, 3, 4), (4, 4, 1), (3, 4)))
    d, axes = x, mostly_trailing_axes(n, len(shape))
    if n.chance(0.6):
        mean = n.reduce("ReduceMean", x, axes)
        d = n("Sub", x, mean)
        x = n("Sub", x, mean) if n.chance(0.2) else d
    square = power(n, d, n.pick(2, 2, 2, 2, 4)) if n.chance(0.6) else n("Mul", d, d)
    epsilon = n.const(np.full(n.pick((), (), (), (), (1,), (1,) * 5), n.pick(1e-2, 0.5)))
    padded = n("Add", n.reduce("ReduceMean", square, axes), epsilon)
    match n.pick(0, 0, 1, 2, 3):
        case 0:
            y = n("Div", x, n("Sqrt", padded))
        case 1:
            y = n("Mul", x, n("Reciprocal", n("Sqrt", padded)))
        case 2:
            y = n("Mul", x, n("Div", n.number(1), n("Sqrt", padded)))
        case _:
            y = n("Mul", x, n("Pow", padded, n.number(-0.5)))
    return norm_tail(n, y, shape)


def norm_tail(n, y, shape):
    for kind in n.pick((), ("Mul",), ("Mul", "Add"), ("Mul", "Add"), ("Add", "Mul", "Add")):
        y = n(kind, y, n.operand_for(shape, -1))
    return y


@pattern
def standard_norms(n):
    """The norms that ONNX has as one op, where the opset has them."""
    if n.opset < 17:
        return norms(n)
    x, shape = n.source(*n.pick((2, 3, 4), (4, 4, 4), (3, 4)))
    kind = "RMSNormalization" if n.opset >= 23 and n.chance(0.4) else "LayerNormalization"
    axis = n.pick(-1, -1, n.random.randrange(-len(shape), len(shape)))
    count = n.pick(1, 2) if kind == "LayerNormalization" else 1
    # ONNX Runtime's float16 kernel reports a constant scale with no elements as missing.
    whole = [max(size, 1) for size in shape]
    sizes = (n.pick(whole[axis:], whole[axis:], whole[-1:], (1,), whole) for _ in range(count))
    y = n(kind, x, *(n.const(n.data(*each)) for each in sizes), axis=axis, epsilon=0.05)
    if kind == "LayerNormalization" and n.chance(0.1):
        n.with_extra_result(y)
    return norm_tail(n, y, shape)


@pattern
def transposes(n):
    y, shape = n.source(*n.pick((3, 3, 3), (2, 3, 4), (3, 4)))
    for _ in range(n.pick(1, 2, 2, 3)):
        axes = range(len(shape))
        perm = None if n.chance(0.2) else n.random.sample(axes, len(axes))
        y, shape = n("Transpose", y, perm=perm), [shape[axis] for axis in perm or axes[::-1]]
        if n.chance(0.2):
            y = (
                n(n.pick("Tanh", "LeakyRelu", "Softmax"), y)
                if n.chance(0.7)
                else n.clip(y, 0.0, 1.0)
            )
        elif n.chance(0.5):
            sizes = [n.pick(1, size) for size in shape][n.pick(0, 0, 1) :]
            sizes = (
                [n.pick(1, 2), *[1] * (len(shape) - len(sizes)), *sizes] if n.chance(0.3) else sizes
            )
            operands = [y, n.const(n.data(*sizes, low=0.5))]
            kind = n.pick("Sub", "Mul", "Add", "Max", "Div")
            y = n(kind, *(operands[::-1] if kind == "Sub" and n.chance(0.5) else operands))
            shape = np.broadcast_shapes(shape, sizes)
    return y


@pattern
def reshapes(n):
    y, shape = n.source(*n.pick((2, 3, 4), (2, 1, 6), (1, 4, 1, 3)), empty=0.2)
    like, squeezes = np.zeros(shape), n.chance(0.4)
    for _ in range(n.pick(1, 2, 2, 3)):
        kind = n.pick("Squeeze", "Unsqueeze", *([] if squeezes else ["Reshape"] * 3 + ["Flatten"]))
        ones = [axis for axis, size in enumerate(like.shape) if size == 1]
        if kind == "Flatten":
            axis = n.random.randint(-like.ndim if n.opset > 10 else 0, like.ndim)
            like = like.reshape(math.prod(like.shape[:axis]), math.prod(like.shape[axis:]))
            y = n(kind, y, axis=axis)
        elif kind == "Reshape":
            kept = n.random.randint(0, like.ndim)
            new = [*like.shape[:kept], *n.pick([], [1]), math.prod(like.shape[kept:])]
            new = list(like.shape) if n.chance(0.2) else new
            target = [0 if i < kept and n.chance(0.5) else size for i, size in enumerate(new)]
            if target and n.chance(0.4):
                target[n.random.randrange(len(target))] = -1
            flag = 1 if n.opset >= 14 and -1 not in target and n.chance(0.2) else None
            given = n.input(array=np.int64(target)) if n.chance(0.1) else n.ints(*target)
            like, y = like.reshape(new), n(kind, y, given, allowzero=flag)
        elif kind == "Squeeze" and ones:
            axes = n.random.sample(ones, n.random.randint(1, len(ones)))
            like = like.squeeze(tuple(axes))
            y = n.with_setting(kind, y, 13, axes=None if axes == ones and n.chance(0.2) else axes)
        else:
            count = n.pick(1, 2)
            axes = n.random.sample(range(like.ndim + count), count)
            like = np.expand_dims(like, axes)
            axes = [axis - like.ndim if n.opset > 10 and n.chance(0.3) else axis for axis in axes]
            y = n.with_setting("Unsqueeze", y, 13, axes=axes)
    return y


@pattern
def casts(n):
    dtypes = ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"]
    if chained := n.take_last_result():
        y, chain = chained[0], [n.dtype, np.dtype(n.pick("float32", "float64", n.dtype)), n.dtype]
    else:
        chain = [np.dtype(n.pick(*dtypes)) for _ in range(n.pick(2, 3, 3, 4))]
        chain[-1] = chain[0] if n.chance(0.4) else chain[-1]
        # A float that an integer cannot hold has no defined cast, so large numbers stay integers.
        whole = chain[0].kind in "iu" and not any(dtype.kind == "f" for dtype in chain[:-1])
        large = [300, -5, 70001, 2**24 + 1, 2**40 + 3] if whole else []
        numbers = np.array([0, 1, 0.3, 2.7, 100.001, *large]).astype(np.int64 if whole else float)
        y = n.input(array=numbers.astype(chain[0]))
    for dtype in chain[1:]:
        if n.opset >= 15 and n.chance(0.3):
            y = n("CastLike", y, n.input(array=np.zeros(1, dtype)))
        else:
            y = n.cast(y, dtype)
    return y


@pattern
def neutrals(n):
    y, shape = n.source(n.pick(1, 3), 4)
    y, rank = n("Abs", y), len(shape)
    for _ in range(n.pick(1, 2, 3)):
        kinds = "Add Sub Mul Div Pow Dropout Sum Mean Max Concat Slice Slice Pad Tile Expand"
        kind = n.pick(*kinds.split())
        if kind in ("Dropout", "Sum", "Mean", "Max", "Concat"):
            y = n(kind, y, axis=0 if kind == "Concat" else None)
        elif kind == "Slice":
            limits = n.pick((0, 4), (0, 2**62), (0, 2**62), (-4, 9), (1, 4), (0, -1), (-1, -9))
            step = -1 if limits[1] == -9 else n.pick(1, 1, 1, 2)
            y = n.slice(y, *limits, n.random.randrange(rank), step)
        elif kind == "Pad":
            y = n.pad(y, [int(n.chance(0.05)) for _ in range(2 * rank)], 0.0)
        elif kind in ("Tile", "Expand"):
            y = n(kind, y, n.ints(n.pick(1, 1, 3), *[1] * (rank - 1)))
        else:
            neutral = float(kind not in ("Add", "Sub"))
            y = n(kind, y, n.const(np.full(shape, neutral)) if n.chance(0.2) else n.number(neutral))
    return y


@pattern
def integers(n):
    """What the rules match on floats, on a type where dividing truncates and bounds are exact."""
    dtype = n.pick("int32", "int32", "int64", "int64", "int8", "uint8")

    def number(*choices):
        return n.const(np.full(n.pick((), (), (), (3,), (1, 1, 1)), n.pick(*choices)), dtype)

    y = n.input(array=n.numbers.randint(-9 * (dtype != "uint8"), 9, (3, 3)).astype(dtype))
    clamp_kinds = ["Min", "Max", "Clip"] * (n.opset >= 12) + ["Relu"] * (n.opset >= 14)
    for _ in range(n.pick(1, 2, 3)):
        match n.pick("Add", "Sub", "Mul", "Div", "MatMul", "Transpose", *clamp_kinds):
            case "Add" | "Sub" | "Min" | "Max" as kind:
                y = n(kind, y, number(0, 0, 2, 5))
            case "Mul" | "Div" as kind:
                y = n(kind, y, number(1, 1, 2))
            case "MatMul":
                y = n("MatMul", y, n.const(n.numbers.randint(0, 3, (3, 3)), dtype))
            case "Clip":
                y = n("Clip", y, *(n.pick("", n.const(bound, dtype)) for bound in (1, 4)))
            case kind:
                y = n(kind, y)
    return y


@pattern
def duplicates(n):
    a, shape = n.source(2, 3)
    b, row = n.input(*shape), n.data(shape[-1])

    def twin(kind):
        if kind == "LeakyRelu":
            return n(kind, a, alpha=n.pick(0.1, 0.1, 0.2))
        if kind == "Mul":
            return n(kind, a, n.const(row + n.chance(0.3)))
        return n(kind, *n.pick((a, b), (b, a)))

    kind = n.pick("LeakyRelu", "Mul", "Add", "Sub", "Max")
    return n("Concat", n("Tanh", twin(kind)), n("Tanh", twin(kind)), axis=0)


@pattern
def constant_chains(n):
    """Ops on constants, whose result then meets the data."""
    x, shape = n.source(*n.pick((3, 4), (2, 3, 4)))
    size = shape[-1]
    c = n.const(n.data(size))
    for _ in range(n.pick(1, 2, 3)):
        match n.pick("Neg", "Sigmoid", "Relu", "Softmax", "Add", "Mul", "Gather", "Mean", "Fill"):
            case "Softmax":
                c = n("Softmax", c, axis=0)
            case "Add" | "Mul" as kind:
                c = n(kind, c, n.const(n.data(n.pick(1, size))))
            case "Gather":
                c = n("Gather", c, n.ints(*n.random.sample(range(size), size)))
            case "Mean":
                c = n.reduce("ReduceMean", n("Expand", c, n.ints(2, size)), [0])
                c = n("Reshape", c, n.ints(-1))
            case "Fill":
                c = n("Add", c, n.cast(n("ConstantOfShape", n.ints(size)), n.dtype))
            case kind:
                c = n(kind, c)
    return n(n.pick("Add", "Mul", "Sub"), x, c)


@pattern
def shape_chains(n):
    n.dynamic_shares = (0, 0.3, 0.7)  # with fixed sizes, all of this folds to a constant
    x, shape = n.source(*n.pick((2, 3, 4, 4), (1, 2, 3, 4), (2, 2, 2, 2)), ranks=(4,))
    other = n.pick(
        lambda: x,
        lambda: n("Relu", x),
        lambda: n("Add", x, n.input(*shape)),
        lambda: n.input(*shape[::-1]),
    )()
    sizes_of = n("Shape", other)

    def size(axis):
        if n.opset >= 15 and n.chance(0.2):
            return n("Shape", other, start=n.pick(axis, axis - 4), end=axis + 1)
        if n.chance(0.3):
            return n.slice(sizes_of, axis, axis + 1, 0)
        picked = n("Gather", sizes_of, n.const(axis, np.int64))
        if n.chance(0.2):
            picked = n.cast(n.cast(picked, "int32"), "int64")
        return n.with_setting("Unsqueeze", picked, 13, axes=[0])

    match n.pick("Reshape", "Reshape", "Expand", "Resize" if n.opset > 10 else "Fill"):
        case "Reshape":
            parts = n.pick(
                lambda: [size(0), size(1), n.ints(-1)],
                lambda: [size(1), size(0), size(2), size(3)],
                lambda: [n("Mul", size(0), size(1)), size(2), size(3)],
                lambda: [size(0), n.ints(-1), n.ints(2)],
                lambda: [size(0), size(1), size(2), size(3)],
                lambda: [n.with_setting("Unsqueeze", n("Size", other), 13, axes=[0])],
            )()
            y = n("Reshape", x, n("Concat", *parts, axis=0))
        case "Expand":
            target = n("Concat", size(n.pick(0, 1)), size(2), size(3), axis=0)
            if n.opset > 10 and n.chance(0.5):
                target = n("Where", n("Equal", target, n.ints(-1, -1, -1)), n.ints(1, 1, 1), target)
            y = n("Expand", *n.pick((n.const(n.data(1, 1)), target), (x, sizes_of)))
        case "Resize":
            lead = n.slice(n("Shape", x), 0, 2, 0)
            sizes = n("Concat", lead, *map(size, n.pick((2, 3), (3, 2))), axis=0)
            omitted = "" if n.opset >= 13 and n.chance(0.7) else n.const([], "float32", False)
            y = n("Resize", x, omitted, omitted, sizes)
        case _:
            y = n("ConstantOfShape", n("Concat", size(0), n.ints(3), size(1), axis=0))
    return n("Shape", y) if n.chance(0.15) else y


@pattern
def conv_activations(n):
    x, shape = n.source(1, 2, 4, 4, ranks=(3, 4))
    rank = len(shape) - 2
    y = n("Conv", x, weights(n, 3, shape[1], *[3] * rank), pads=n.pick(None, [1] * 2 * rank))
    kind = n.pick("Relu", "Clip", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish")
    if kind == "Clip":
        return n.clip(y, n.pick(None, 0.0, 2.0), n.pick(None, 1.0))
    if kind == "HardSwish" and n.opset < 14:
        return n("Mul", y, n("HardSigmoid", y, alpha=1 / 6))
    return n(kind, y, alpha=n.pick(None, 0.3) if kind in ("LeakyRelu", "HardSigmoid") else None)


def quantisation(n, scale, channels=None):
    """The operands of a Q or a DQ after its first: a scale and a zero point, or one a channel."""
    dtype, shape = n.pick("int8", "uint8"), () if channels is None else (channels,)
    zero = np.full(shape, n.pick(0, 3) + 128 * (dtype == "uint8"))
    return dtype, [n.const(np.full(shape, scale), overridable=False), n.const(zero, dtype)]


def quantised_weights(n, *shape):
    """Integers behind a DQ, or floats behind a Q and a DQ."""
    per_channel, scale = n.opset >= 13 and n.chance(0.4), 0.02
    dtype, operands = quantisation(n, scale, shape[0] if per_channel else None)
    steps, axis = n.numbers.randint(-100, 100, shape), 0 if per_channel else None
    if n.chance(0.5):
        q = n.const(steps + 128 * (dtype == "uint8"), dtype)
    else:
        q = n("QuantizeLinear", n.const(steps * scale, overridable=False), *operands, axis=axis)
    return n("DequantizeLinear", q, *operands, axis=axis)


def is_clear_of_ties(steps):
    """Whether a rounding error of the ops before could not tip any of these to another integer."""
    return (np.abs(steps % 1 - 0.5) > 0.01).all()


@pattern
def quantised(n):
    """Q/DQ pairs around a MatMul or a Conv, as a quantiser leaves them."""
    if n.opset < 10:
        return plain_ops(n)
    chained = n.take_last_result((2, 3, 4)) if n.dtype == np.float32 else None
    scales = (0.05 + 0.001 * step for step in range(50) if chained)
    if scale := next((s for s in scales if is_clear_of_ties(n.arrays[chained[0]] / s)), None):
        (x, shape), n.rounds_computed_values = chained, True
    else:
        n.ends += chained[:1] if chained else ()
        scale, shape = 0.05, n.pick((3, 4), (0, 4), (2, 3, 4), (1, 2, 4, 4), (1, 2, 4, 4))
        steps = n.numbers.randint(-40, 40, shape) + n.numbers.uniform(-0.3, 0.3, shape)
        x = n.input(array=np.asarray(steps * scale, n.dtype))
    _, operands = quantisation(n, scale)
    for _ in range(n.pick(1, 1, 2)):
        x = n("DequantizeLinear", n("QuantizeLinear", x, *operands), *operands)
    if len(shape) == 4:
        y = n("Conv", x, quantised_weights(n, 3, shape[1], 1, 1))
        return affine_tail(n, y, (shape[0], 3, *shape[2:])) if n.chance(0.5) else n("Relu", y)
    y = n("MatMul", x, quantised_weights(n, shape[-1], 3))
    return n("Add", y, quantised_weights(n, 3)) if n.chance(0.5) else y
