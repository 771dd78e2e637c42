"""Builds a random ONNX model node by node, spelling each op as the model's opset wants it."""

import random

import numpy as np
from onnx import helper, numpy_helper, shape_inference
from onnx.helper import make_node

from support import oracle

OPSETS = range(7, 29)  # from the oldest that we read to the newest that ONNX Runtime runs
COMMUTING = ("Add", "Mul", "Max", "Min")
MAX_CHAINED = 8  # a larger value is scaled down first, or the next pattern's Exp would overflow


class ModelBuilder:
    """Calling it adds a node, and gives the name of its result. All choices come from the seed."""

    def __init__(self, seed, dtypes=("float32",)):
        self.random, self.numbers = random.Random(seed), np.random.RandomState(seed)
        # Most ops changed their spelling before opset 14, so those get half of the models.
        self.opset = self.pick(*OPSETS, *range(7, 14))
        self.dtype = np.dtype(self.pick(*dtypes))
        self.nodes, self.weights, self.inputs, self.results = [], [], [], []
        self.feeds, self.count = {}, 0
        self.dynamic_shares = (0, 0, 0.15, 0.15, 0.7)  # of the sizes of an input
        self.arrays = {}  # by name: the inputs, and the results of the finished patterns
        self.ends = []  # the results of patterns that no later pattern reads
        self.rounds_computed_values = False  # to integers, so a small error can become a whole step

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability=0.08):
        return self.random.random() < probability

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def data(self, *shape, low=-2, high=2):
        return np.asarray(self.numbers.uniform(low, high, shape), self.dtype)

    def input(self, *shape, array=None):
        """A new graph input. Dynamic sizes all get one name, as careless exporters give them."""
        array = self.data(*shape) if array is None else array
        dynamic = self.pick(*self.dynamic_shares)
        declared = [self.pick("n", None) if self.chance(dynamic) else size for size in array.shape]
        name = self.name("x")
        self.inputs.append(value_info(name, array, None if self.chance(0.02) else declared))
        self.feeds[name] = self.arrays[name] = array
        return name

    def source(self, *shape, ranks=range(1, 6), empty=0.08):
        """A pattern's operand and its shape: the last pattern's result, if it has one of these
        ranks; or else a new input of `shape`, which may get an empty axis."""
        if chained := self.take_last_result(ranks):
            return chained
        if self.chance(empty):
            axis = self.random.randrange(len(shape))
            shape = (*shape[:axis], 0, *shape[axis + 1 :])
        return self.input(*shape), shape

    def take_last_result(self, ranks=range(1, 6)):
        """The last pattern's result and its shape, or None if another cannot follow it."""
        array = self.arrays[self.ends[-1]] if self.ends else None
        if array is None or array.dtype != self.dtype or array.ndim not in ranks:
            return None
        if array.size > 1000 or not np.abs(array).max(initial=0) < 1000:
            return None
        x, largest = self.ends.pop(), np.abs(array).max(initial=0)
        if largest > MAX_CHAINED:
            factor = self.dtype.type(2 / largest)
            x = self("Mul", x, self.const(factor, overridable=False))
            self.arrays[x] = array * factor
        return x, array.shape

    def const(self, array, dtype=None, overridable=True):
        """An initializer or a Constant node; rarely, an initializer that the caller overrides."""
        array, name = np.asarray(array, dtype or self.dtype), self.name("c")
        if self.chance(0.05) and (self.opset >= 9 or array.dtype.kind == "f"):
            value = numpy_helper.from_array(array)
            self.nodes.append(make_node("Constant", [], [name], value=value))
            return name
        self.weights.append(numpy_helper.from_array(array, name))
        if overridable and array.dtype.kind == "f" and self.chance(0.02):
            self.inputs.append(value_info(name, array, array.shape))
            self.feeds[name] = np.asarray(array + array.dtype.type(0.25))
        return name

    def ints(self, *values):
        return self.const(values, np.int64)

    def number(self, value):
        """Usually the scalar asked for; sometimes another, or one that broadcasts."""
        if self.chance(0.04):
            value = value * self.pick(1.01, -1, 2) + self.pick(0, 0, 1e-3)
        shape = self.pick((1,), (1, 1), (1,) * 5, (3, 1, 1), (4,)) if self.chance(0.06) else ()
        return self.const(np.full(shape, value))

    def operand_for(self, shape, axis=1):
        """A constant that broadcasts against `shape`: along `axis`, or in some other way."""
        sizes = [size if n == axis % len(shape) else 1 for n, size in enumerate(shape)]
        if self.chance(0.35):
            sizes = [self.pick(1, 3 if size == 1 else size) for size in (self.pick(1, 2), *shape)]
            sizes = sizes[self.random.randrange(len(sizes) + 1) :]
        while sizes and sizes[0] == 1 and self.chance(0.5):
            sizes.pop(0)
        return self.const(self.data(*sizes, low=0.5) * self.pick(1, -1))

    def __call__(self, kind, *operands, **attrs):
        if len(operands) == 2 and kind in COMMUTING and self.chance(0.5):
            operands = operands[::-1]
        elif kind == "Sub" and self.chance(0.04):
            operands = operands[::-1]
        result = self.name(kind.lower())
        attrs = {key: value for key, value in attrs.items() if value is not None}
        self.nodes.append(make_node(kind, operands, [result], **attrs))
        self.results.append(result)
        return result

    def with_extra_result(self, result):
        """Give the last node its optional second result, which may become an output."""
        self.nodes[-1].output.append(extra := self.name("extra"))
        self.results.append(extra)
        self.ends += [extra] * self.chance(0.5)
        return result

    def with_setting(self, kind, x, since, **attrs):
        """A node whose first attribute is an operand from opset `since` on."""
        key, values = next(iter(attrs.items()))
        if self.opset < since or values is None:
            return self(kind, x, **attrs)
        return self(kind, x, self.ints(*values), **{**attrs, key: None})

    def reduce(self, kind, x, axes):
        axes = self.pick([0], [1], [1, 2], None) if self.chance(0.06) else axes
        since, keepdims = 13 if kind == "ReduceSum" else 18, 0 if self.chance(0.03) else None
        return self.with_setting(kind, x, since, axes=axes, keepdims=keepdims)

    def clip(self, x, low, high):
        if self.opset < 11:
            return self("Clip", x, min=low, max=high)
        return self("Clip", x, *("" if v is None else self.const(v) for v in (low, high)))

    def pad(self, x, pads, fill, mode=None):
        if self.opset < 11:
            return self("Pad", x, pads=pads, value=fill, mode=mode)
        rank = len(pads) // 2
        axes = [axis for axis in reversed(range(rank)) if pads[axis] or pads[rank + axis]]
        if self.opset >= 18 and axes and self.chance(0.4):
            widths = self.ints(*(pads[end + axis] for end in (0, rank) for axis in axes))
            named = self.ints(*(self.pick(axis, axis - rank) for axis in axes))
            return self("Pad", x, widths, self.const(fill), named, mode=mode)
        return self("Pad", x, self.ints(*pads), self.const(fill), mode=mode)

    def slice(self, x, start, end, axis, step=1):
        if self.opset < 10:
            return self("Slice", x, starts=[start], ends=[end], axes=[axis])
        return self("Slice", x, *map(self.ints, (start, end, axis, step)))

    def cast(self, x, dtype):
        return self("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def over(self, x, divisor):
        if self.chance(0.5):
            return self("Div", x, self.number(divisor))
        return self("Mul", x, self.number(1 / divisor))

    def add_pattern(self, pattern):
        """Add a pattern's nodes and compute their results. False if ONNX Runtime cannot."""
        result = pattern(self)
        self.ends.append(result)
        outputs = map(helper.make_empty_tensor_value_info, self.results)
        try:
            self.arrays |= oracle(self._model(self.nodes, outputs), self.feeds)
        except Exception:  # the random choices do not fit together
            return False
        return True

    def finish(self):
        """The model. Inner values may gain a reader or become outputs, and all of it may stand
        in an If or a Loop."""
        outputs = list(self.ends)
        for value in [v for v in self.results if v not in self.ends and v in self.arrays]:
            array = self.arrays[value]
            if self.chance(0.03):
                outputs.append(value)
            elif self.chance(0.02):
                outputs.append(self("Shape", value))
                self.arrays[outputs[-1]] = np.array(array.shape, np.int64)
            elif self.chance(0.02) and array.ndim:
                outputs.append(self("Concat", value, value, axis=0))
                self.arrays[outputs[-1]] = np.concatenate([array, array])
        wrap = self.pick(self._in_if, self._in_if, self._in_loop) if self.chance(0.18) else None
        infos = wrap(outputs) if wrap else [self._output_info(name, name) for name in outputs]
        proto = self._model(self.nodes, infos)
        return shape_inference.infer_shapes(proto) if self.chance(0.5) else proto

    def _in_if(self, outputs):
        """Move the nodes into both branches of an If, and give its outputs."""
        branch, taken = self._take_body([], outputs), np.array(self.chance(0.5))
        condition = self.const(taken, bool) if self.chance(0.5) else self.input(array=taken)
        names, branches = [f"out_{name}" for name in outputs], ("then_branch", "else_branch")
        self.nodes.append(make_node("If", [condition], names, **dict.fromkeys(branches, branch)))
        return list(map(self._output_info, names, outputs))

    def _in_loop(self, outputs):
        """Move the nodes into a Loop of two turns, and give its outputs, which stack theirs."""
        yes = np.array(True)
        self.arrays["again"] = yes
        self.nodes.append(make_node("Identity", ["go"], ["again"]))
        formals = [value_info("turn", np.array(0), ()), value_info("go", yes, ())]
        body, names = self._take_body(formals, ["again", *outputs]), [f"out_{o}" for o in outputs]
        operands = [self.const(2, np.int64), self.const(yes, bool)]
        self.nodes.append(make_node("Loop", operands, names, body=body))
        for name, inner in zip(names, outputs, strict=True):
            if inner in self.arrays:
                self.arrays[name] = np.stack([self.arrays[inner]] * 2)
        return list(map(self._output_info, names, names))

    def _take_body(self, formals, outputs):
        nodes, self.nodes = self.nodes, []
        infos = list(map(self._output_info, outputs, outputs))
        return helper.make_graph(nodes, "body", formals, infos)

    def _output_info(self, name, value):
        """With a type and a rank, without which onnx.checker would turn the model away."""
        if (array := self.arrays.get(value)) is None:
            return helper.make_empty_tensor_value_info(name)
        return value_info(name, array, [None] * array.ndim)

    def _model(self, nodes, outputs):
        graph = helper.make_graph(nodes, "g", self.inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def value_info(name, array, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)
