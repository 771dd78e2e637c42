"""Random graphs around each rule's pattern: mostly the real thing, often one detail off."""

import math
import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper, shape_inference

COMMUTING = ("Add", "Mul", "Max", "Min")
RECIPES = []


def recipe(function):
    RECIPES.append(function)
    return function


class Net:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.RandomState(seed)
        self.opset = self.pick(9, 10, 11, 13, 14, 17, 18, 20, 21, 23)
        self.nodes, self.weights, self.inputs, self.results = [], [], [], []
        self.feeds, self.count = {}, 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def odd(self, chance=0.08):
        return self.random.random() < chance

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def data(self, *shape, low=-2, high=2):
        return np.asarray(self.numbers.uniform(low, high, shape), np.float32)

    def input(self, *shape, array=None):
        """Free sizes all get one name, as careless exporters give them."""
        array = self.data(*shape) if array is None else array
        declared = [self.pick("n", None) if self.odd(0.12) else size for size in array.shape]
        name = self.name("x")
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, code, declared))
        self.feeds[name] = array
        return name

    def const(self, array, dtype=np.float32):
        array = np.asarray(array, dtype)
        name = self.name("c")
        self.weights.append(numpy_helper.from_array(array, name))
        if dtype == np.float32 and self.odd(0.02):  # an initializer that the caller overrides
            self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape))
            self.feeds[name] = np.asarray(array + np.float32(0.25))
        return name

    def ints(self, *values):
        return self.const(values, np.int64)

    def number(self, value):
        """Usually the scalar asked for; sometimes another, or one that broadcasts."""
        value = value * self.pick(1.01, -1, 2) + self.pick(0, 0, 1e-3) if self.odd(0.05) else value
        shape = self.pick((1,), (1, 1), (1,) * 5, (3, 1, 1), (4,)) if self.odd() else ()
        return self.const(np.full(shape, value))

    def operand_for(self, shape, axis=1):
        """A constant that broadcasts against `shape`: along `axis`, or in some other way."""
        sizes = [size if n == axis % len(shape) else 1 for n, size in enumerate(shape)]
        if self.odd(0.35):
            sizes = [self.pick(1, size if size > 1 else 3) for size in (self.pick(1, 2), *shape)]
            sizes = sizes[self.random.randrange(len(sizes) + 1) :]
        while sizes and sizes[0] == 1 and self.odd(0.5):
            sizes.pop(0)
        return self.const(self.data(*sizes, low=0.5) * self.pick(1, -1))

    def __call__(self, kind, *operands, **attrs):
        if len(operands) == 2 and self.odd(0.5 if kind in COMMUTING else 0.04):
            if kind in (*COMMUTING, "Sub", "Div"):
                operands = operands[::-1]
        result = self.name(kind.lower())
        attrs = {key: value for key, value in attrs.items() if value is not None}
        self.nodes.append(helper.make_node(kind, operands, [result], **attrs))
        self.results.append(result)
        return result

    def with_setting(self, kind, x, since, **attrs):
        """The first attribute is an operand from opset `since` on."""
        key, values = next(iter(attrs.items()))
        if self.opset < since or values is None:
            return self(kind, x, **attrs)
        return self(kind, x, self.ints(*values), **{**attrs, key: None})

    def reduce(self, kind, x, axes):
        axes = self.pick([0], [1], [1, 2], None) if self.odd() else axes
        since = 13 if kind == "ReduceSum" else 18
        return self.with_setting(kind, x, since, axes=axes, keepdims=0 if self.odd(0.04) else None)

    def clip(self, x, low, high):
        if self.opset < 11:
            return self("Clip", x, min=low, max=high)
        return self("Clip", x, *("" if v is None else self.const(v) for v in (low, high)))

    def pad(self, x, pads, fill, mode=None):
        if self.opset < 11:
            return self("Pad", x, pads=pads, value=fill, mode=mode)
        if self.opset >= 18 and not any(pads[:2] + pads[4:6]) and self.odd(0.4):
            swapped = self.ints(pads[3], pads[2], pads[7], pads[6])
            return self("Pad", x, swapped, self.const(fill), self.ints(-1, 2), mode=mode)
        return self("Pad", x, self.ints(*pads), self.const(fill), mode=mode)

    def slice(self, x, start, end, axis, step=1):
        if self.opset < 10:
            return self("Slice", x, starts=[start], ends=[end], axes=[axis])
        return self("Slice", x, *map(self.ints, (start, end, axis, step)))

    def over(self, x, divisor):
        if self.odd(0.5):
            return self("Div", x, self.number(divisor))
        return self("Mul", x, self.number(1 / divisor))

    def model(self, last):
        """Inner values may gain a reader or become outputs, and it may all stand in an If."""
        outputs = [last]
        for value in [value for value in self.results if value != last]:
            if self.odd(0.06):
                outputs.append(value if self.odd(0.5) else self("Shape", value))
            elif self.odd(0.03):
                outputs.append(self("Concat", value, value, axis=0))
        infos = [helper.make_empty_tensor_value_info(name) for name in outputs]
        nodes = self.nodes
        if self.odd(0.2):
            branch = helper.make_graph(nodes, "branch", [], infos)
            yes = np.array(self.odd(0.5))
            condition = self.const(yes, bool) if self.odd(0.5) else self.input(array=yes)
            names = [f"out_{name}" for name in outputs]
            nodes = [
                helper.make_node("If", [condition], names, then_branch=branch, else_branch=branch)
            ]
            infos = [helper.make_empty_tensor_value_info(name) for name in names]
        graph = helper.make_graph(nodes, "g", self.inputs, infos, self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        proto = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return shape_inference.infer_shapes(proto) if self.odd(0.5) else proto


def random_model(function, seed):
    net = Net(seed)
    return net.model(function(net)), net.feeds


def affine_tail(n, y, shape):
    for _ in range(n.pick(1, 1, 2, 3)):
        kind = n.pick("BatchNormalization", "Mul", "Div", "Add", "Sub")
        if kind == "BatchNormalization":
            statistics = (n.const(n.data(shape[1], low=0.5)) for _ in range(4))
            y = n(kind, y, *statistics, epsilon=n.pick(None, 0.5))
        elif kind == "Sub" and n.odd(0.5):
            y = n(kind, n.operand_for(shape), y)
        else:
            y = n(kind, y, n.operand_for(shape))
    return y


@recipe
def conv_affine(n):
    kind, groups, rank = n.pick("Conv", "ConvTranspose"), n.pick(1, 2, 4), n.pick(1, 2, 2)
    w = n.const(n.data(4, 4 // groups, *[3] * rank))
    operands = [n.input(2, 4, *[4] * rank), w, *([n.const(n.data(4))] if n.odd(0.5) else [])]
    y = affine_tail(n, n(kind, *operands, group=groups, pads=[1] * 2 * rank), (2, 4, *[4] * rank))
    return n("Add", y, n(kind, y, w, group=groups, pads=[1] * 2 * rank)) if n.odd(0.2) else y


@recipe
def gemm_affine(n):
    rows = n.pick(1, 3, 3)
    a, w = n.input(*n.pick((rows, 3), (rows, 3), (rows, 3), (3, rows, 3))), n.const(n.data(3, 3))
    if n.odd(0.4):
        y = n("MatMul", a, w)
        return n("Add", y, n.input(n.pick(1, 3), 3)) if n.odd(0.3) else affine_tail(n, y, (rows, 3))
    operands = [a, w] + ([n.operand_for((rows, 3))] if n.opset < 11 or n.odd(0.7) else [])
    operands = [n("Transpose", x, perm=n.pick(None, [1, 0])) if n.odd(0.2) else x for x in operands]
    flags = {"transA": int(n.odd(0.2)), "transB": n.pick(0, 1)}
    y = n("Gemm", *operands, alpha=n.pick(None, 0.5), beta=n.pick(None, 0.0, 2.0), **flags)
    return affine_tail(n, y, (rows, 3))


@recipe
def pad_window(n):
    kind, x = n.pick("Conv", "MaxPool", "AveragePool"), n.input(1, 2, 5, 6)
    pads = [n.pick(0, 0, 1, 1, 2) if axis % 4 > 1 else int(n.odd(0.02)) for axis in range(8)]
    pads[3] = -1 if n.odd() else pads[3]
    fill = n.pick(1.0, -math.inf) if n.odd(0.5 if kind == "MaxPool" else 0.08) else 0.0
    fill = fill if kind == "MaxPool" else max(fill, -1.0)
    x = n.pad(n("Relu", x) if n.odd(0.4) else x, pads, fill, n.pick("edge") if n.odd() else None)
    attrs = {"strides": n.pick(None, [2, 2], [1, 3])}
    if n.odd(0.2):
        attrs["auto_pad"] = n.pick("VALID", "SAME_UPPER")
    elif n.odd(0.4):
        attrs["pads"] = [n.pick(0, 1) for _ in range(4)]
    if kind == "Conv":
        return n(kind, x, n.const(n.data(3, 2, 3, 3)), **attrs)
    if n.opset >= 10 and n.odd(0.15):
        attrs["ceil_mode"] = 1
    if kind == "AveragePool":
        attrs["count_include_pad"] = n.pick(None, 1)
    return n(kind, x, kernel_shape=n.pick([3, 3], [3, 3], [2, 3]), **attrs)


@recipe
def clamps(n):
    y = n.input(array=np.float32([[-math.inf, -3, -0.7, 0], [0.2, 0.8, 9, math.inf]]))
    for _ in range(n.pick(2, 2, 3)):
        kind = n.pick("Relu", "Clip", "Clip", "Min", "Max")
        if kind == "Clip":
            y = n.clip(y, n.pick(None, -1.0, 0.0, 0.5), n.pick(None, -0.5, 1.0, 6.0))
        else:
            y = n(kind, y, *([] if kind == "Relu" else [n.number(n.pick(-1, 0.5, 2))]))
    return y


def gated(n, x, gate, divisor):
    x = n("Neg", x) if n.odd(0.05) else x
    match n.pick(0, 1, 2):
        case 0:
            return n.over(n("Mul", x, gate), divisor)
        case 1:
            return n("Mul", n.over(x, divisor), gate)
    return n("Mul", x, n.over(gate, divisor))


@recipe
def gelus(n):
    x = n.input(2, n.pick(1, 4))
    if n.odd(0.5):
        curve = n("Erf", n.over(x, math.sqrt(2)))
    else:
        cube = n("Pow", x, n.const(n.pick(3, 3, 2))) if n.odd(0.5) else n("Mul", n("Mul", x, x), x)
        cubic = n("Add", x, n("Mul", cube, n.number(0.044715)))
        curve = n("Tanh", n("Mul", cubic, n.number(math.sqrt(2 / math.pi))))
    return gated(n, x, n("Add", curve, n.number(1)), 2)


@recipe
def hard_swishes(n):
    x = n.input(array=n.data(3, 4, low=-5, high=5))
    if n.odd(0.4):
        alpha, beta = n.pick(1 / 6, 1 / 6, None), n.pick(None, 0.5, 0.5, 0.6)
        return n("Mul", x, n("HardSigmoid", x, alpha=alpha, beta=beta))
    bounds = n.pick((-1.0, 6.0), (0.0, None), (0.0, 5.0)) if n.odd(0.15) else (0.0, 6.0)
    return gated(n, x, n.clip(n("Add", x, n.number(3)), *bounds), 6)


@recipe
def softmaxes(n):
    x, axes = n.input(4, 4, 4), n.pick([2], [2], [1], [1, 2], [-1] if n.opset > 10 else [0])
    exp = n("Exp", n("Sub", x, n.reduce("ReduceMax", x, axes)) if n.odd(0.6) else x)
    return n("Div", exp, n.reduce("ReduceSum", n("Abs", x) if n.odd() else exp, axes))


@recipe
def norms(n):
    shape = n.pick((4, 4, 4), (4, 4, 4), (2, 3, 4), (4, 4, 1))
    x, axes = n.input(*shape), n.pick([2], [2], [1, 2], [1], [-1] if n.opset > 10 else [0, 1, 2])
    d = x
    if n.odd(0.6):
        mean = n.reduce("ReduceMean", x, axes)
        d, x = (n("Sub", x, mean) for _ in range(2)) if n.odd(0.2) else [n("Sub", x, mean)] * 2
    square = n("Pow", d, n.const(n.pick(2, 2, 2, 2, 4))) if n.odd(0.6) else n("Mul", d, d)
    padded = n("Add", n.reduce("ReduceMean", square, axes), n.number(n.pick(1e-2, 0.5)))
    match n.pick(0, 0, 1, 2, 3):
        case 0:
            y = n("Div", x, n("Sqrt", padded))
        case 1:
            y = n("Mul", x, n("Reciprocal", n("Sqrt", padded)))
        case 2:
            y = n("Mul", x, n("Div", n.number(1), n("Sqrt", padded)))
        case _:
            y = n("Mul", x, n("Pow", padded, n.number(-0.5)))
    for kind in n.pick((), ("Mul",), ("Mul", "Add"), ("Mul", "Add"), ("Add", "Mul", "Add")):
        y = n(kind, y, n.operand_for(shape, -1))
    return y


@recipe
def transposes(n):
    y = n.input(*n.pick((3, 3, 3), (2, 3, 4)))
    for _ in range(n.pick(1, 2, 2, 3)):
        y = n("Transpose", y, perm=None if n.odd(0.2) else n.random.sample(range(3), 3))
        if n.odd(0.3):
            y = n(n.pick("Tanh", "LeakyRelu", "Softmax"), y) if n.odd(0.7) else n.clip(y, 0.0, 1.0)
        elif n.odd(0.3):
            y = n(n.pick("Sub", "Mul"), *n.random.sample([y, n.operand_for((3, 3, 3))], 2))
    return y


@recipe
def reshapes(n):
    like = np.zeros(n.pick((2, 3, 4), (2, 1, 6), (1, 4, 1, 3), (2, 0, 3)))
    y, squeezes = n.input(*like.shape), n.odd(0.4)
    for _ in range(n.pick(1, 2, 2, 3)):
        kind = n.pick("Squeeze", "Unsqueeze", *([] if squeezes else ["Reshape"] * 3 + ["Flatten"]))
        ones = [axis for axis, size in enumerate(like.shape) if size == 1]
        if kind == "Flatten":
            axis = n.random.randint(0, like.ndim)
            like = like.reshape(math.prod(like.shape[:axis]), math.prod(like.shape[axis:]))
            y = n(kind, y, axis=axis)
        elif kind == "Reshape":
            kept = n.random.randint(0, like.ndim)
            new = [*like.shape[:kept], *n.pick([], [1]), math.prod(like.shape[kept:])]
            new = list(like.shape) if n.odd(0.2) else new
            target = [0 if i < kept and n.odd(0.5) else size for i, size in enumerate(new)]
            if target and n.odd(0.4):
                target[n.random.randrange(len(target))] = -1
            flag = 1 if n.opset >= 14 and n.odd(0.2) else None
            like, y = like.reshape(new), n(kind, y, n.ints(*target), allowzero=flag)
        elif kind == "Squeeze" and ones:
            axes = n.random.sample(ones, n.random.randint(1, len(ones)))
            like, y = like.squeeze(tuple(axes)), n.with_setting(kind, y, 13, axes=axes)
        else:
            count = n.pick(1, 2)
            axes = n.random.sample(range(like.ndim + count), count)
            like = np.expand_dims(like, axes)
            axes = [axis - like.ndim if n.opset > 10 and n.odd(0.3) else axis for axis in axes]
            y = n.with_setting("Unsqueeze", y, 13, axes=axes)
    return y


@recipe
def casts(n):
    dtypes = ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"]
    chain = [np.dtype(n.pick(*dtypes)) for _ in range(n.pick(2, 3, 3, 4))]
    chain[-1] = chain[0] if n.odd(0.4) else chain[-1]
    # A float that an integer cannot hold has no defined cast, so large numbers stay integers.
    whole = chain[0].kind in "iu" and not any(dtype.kind == "f" for dtype in chain[:-1])
    numbers = [0, 1, 0.3, 2.7, 100.001, *([300, -5, 70001, 2**24 + 1, 2**40 + 3] if whole else [])]
    y = n.input(array=np.array(numbers).astype(np.int64 if whole else float).astype(chain[0]))
    for dtype in chain[1:]:
        if n.opset >= 15 and n.odd(0.3):
            y = n("CastLike", y, n.input(array=np.zeros(1, dtype)))
        else:
            y = n("Cast", y, to=helper.np_dtype_to_tensor_dtype(dtype))
    return y


@recipe
def neutrals(n):
    y = n("Abs", n.input(n.pick(1, 3), 4))
    for _ in range(n.pick(1, 2, 3)):
        kind = n.pick(*"Add Sub Mul Div Pow Dropout Sum Concat Slice Pad Tile Expand".split())
        if kind in ("Dropout", "Sum", "Concat"):
            y = n(kind, y, axis=0 if kind == "Concat" else None)
        elif kind == "Slice":
            limits = n.pick((0, 4), (0, 2**62), (-4, 9), (1, 4), (0, -1), (0, 3), (-1, -9))
            y = n.slice(y, *limits, n.pick(0, 1), -1 if limits[1] == -9 else n.pick(1, 1, 1, 2))
        elif kind == "Pad":
            y = n.pad(y, [0, 0, int(n.odd(0.2)), 0][:4], 0.0) if n.opset < 18 else y
        elif kind in ("Tile", "Expand"):
            y = n(kind, y, n.ints(n.pick(1, 1, 3), 1))
        else:
            neutral = float(kind not in ("Add", "Sub"))
            y = n(kind, y, n.const(np.full((3, 4), neutral)) if n.odd(0.2) else n.number(neutral))
    return y


@recipe
def duplicates(n):
    a, b = n.input(2, 3), n.input(2, 3)

    def twin(kind):
        if kind == "LeakyRelu":
            return n(kind, a, alpha=n.pick(0.1, 0.1, 0.2))
        if kind == "Mul":
            return n(kind, a, n.const(np.float32([1, 2, 3]) + n.odd(0.3)))
        return n(kind, *n.pick((a, b), (b, a)))

    kind = n.pick("LeakyRelu", "Mul", "Add", "Sub", "Max")
    return n("Concat", n("Tanh", twin(kind)), n("Tanh", twin(kind)), axis=0)


@recipe
def shape_chains(n):
    shape = n.pick((2, 3, 4, 4), (1, 2, 3, 4), (2, 2, 2, 2))
    x = n.input(*shape)
    other = n.pick(x, n("Relu", x), n("Add", x, n.input(*shape)), n.input(*shape[::-1]))
    sizes_of = n("Shape", other)

    def size(axis):
        if n.odd(0.3):
            return n.slice(sizes_of, axis, axis + 1, 0)
        picked = n("Gather", sizes_of, n.const(axis, np.int64))
        if n.odd(0.2):
            picked = n("Cast", n("Cast", picked, to=TensorProto.INT32), to=TensorProto.INT64)
        return n.with_setting("Unsqueeze", picked, 13, axes=[0])

    match n.pick("Reshape", "Reshape", "Expand", "Resize" if n.opset > 10 else "Fill"):
        case "Reshape":
            parts = n.pick(
                lambda: [size(0), size(1), n.ints(-1)],
                lambda: [size(1), size(0), size(2), size(3)],
                lambda: [n("Mul", size(0), size(1)), size(2), size(3)],
                lambda: [size(0), n.ints(-1), n.ints(2)],
            )()
            y = n("Reshape", x, n("Concat", *parts, axis=0))
        case "Expand":
            target = n("Concat", size(n.pick(0, 1)), size(2), size(3), axis=0)
            ones = n.ints(1, 1, 1)
            if n.opset > 10 and n.odd(0.5):
                target = n("Where", n("Equal", target, n.ints(-1, -1, -1)), ones, target)
            y = n("Expand", *n.pick((n.const(n.data(1, 1)), target), (x, sizes_of)))
        case "Resize":
            lead = n.slice(n("Shape", x), 0, 2, 0)
            sizes = n("Concat", lead, *map(size, n.pick((2, 3), (3, 2))), axis=0)
            y = n("Resize", x, n.const([]), n.const([]), sizes)
        case _:
            y = n("ConstantOfShape", n("Concat", size(0), n.ints(3), size(1), axis=0))
    return n("Shape", y) if n.odd(0.2) else y


@recipe
def conv_activations(n):
    y = n("Conv", n.input(1, 2, 4, 4), n.const(n.data(3, 2, 3, 3)), pads=n.pick(None, [1] * 4))
    kind = n.pick("Relu", "Clip", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish")
    if kind == "Clip":
        return n.clip(y, n.pick(None, 0.0, 2.0), n.pick(None, 1.0))
    if kind == "HardSwish" and n.opset < 14:
        return n("Mul", y, n("HardSigmoid", y, alpha=1 / 6))
    return n(kind, y, alpha=n.pick(None, 0.3) if kind in ("LeakyRelu", "HardSigmoid") else None)
