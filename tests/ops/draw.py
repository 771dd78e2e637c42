"""Seeded random operands and attributes, and the one-op model that takes them."""

import zlib
from random import Random

import numpy as np
import onnx
from onnx import helper

FLOATS = ("float32", "float32", "float64", "float16")
INTS = ("int32", "int64", "int8", "uint8", "int16", "uint32", "uint64")
NUMBERS = (*FLOATS, "int32", "int64", *INTS)
WIDE = tuple(dtype for dtype in NUMBERS if dtype != "float16")
SPECIAL = (np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, -0.5, 1.5, 2.5, 1.0, -1.0, 100.0, -100.0)


class Draw(Random):
    """Draws the random operands and attributes of one call of one op."""

    def __init__(self, kind, opset, seed):
        super().__init__(zlib.crc32(f"{kind} {opset} {seed}".encode()))
        self.kind, self.opset = kind, opset
        self.schema = onnx.defs.get_schema(kind, opset)
        self.numpy = np.random.RandomState(self.getrandbits(32))

    def pick(self, *options):
        return self.choice(options)

    def maybe(self, value):
        return self.pick(value, None)

    def flag(self):
        return self.pick(0, 1, None)

    def ints(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def shape(self, low=0, high=4, empty=True):
        sizes = self.ints(self.randint(low, high), 1, 4)
        if empty and sizes and self.random() < 0.1:
            sizes[self.randrange(len(sizes))] = 0
        return sizes

    def broadcastable(self, shape):
        return [self.pick(size, size, 1) for size in shape[self.randint(0, len(shape)) :]]

    def axis(self, rank):
        return self.axes(rank, 1)[0]

    def axes(self, rank, count=None):
        chosen = self.sample(range(rank), count or self.randint(min(rank, 1), rank))
        return [axis - rank * (self.opset >= 11 and self.pick(0, 1)) for axis in chosen]

    def dtype(self, options=NUMBERS, operand=0):
        """One that this version of the op takes."""
        allowed = self.schema.inputs[operand].types
        names = {"float32": "float", "float64": "double"}
        return self.choice([o for o in options if f"tensor({names.get(o, o)})" in allowed])

    def array(self, shape, dtype="float32", special=False, low=-4, high=4):
        if dtype == "bool":
            return np.asarray(self.numpy.uniform(size=shape) < 0.5)
        if dtype in INTS:
            low = max(low, 0) if dtype.startswith("u") else low
            return np.asarray(self.numpy.randint(low, high + 1, shape), dtype)
        values = self.numpy.uniform(low, high, shape)
        if special:
            odd = self.numpy.choice(SPECIAL if special is True else special, shape)
            values = np.where(self.numpy.uniform(size=shape) < 0.3, odd, values)
        with np.errstate(over="ignore"):
            return np.asarray(values, dtype)

    def tensor(self, low=0, high=4, dtypes=NUMBERS, special=False, empty=True):
        return self.array(self.shape(low, high, empty), self.dtype(dtypes), special)

    def call(self, *operands, outputs=1, **attributes):
        """The model and its feeds. Keywords go where this version wants them, or nowhere."""
        operands = list(operands)
        for formal in self.schema.inputs[len(operands) :]:
            value = attributes.pop(formal.name, None)
            operands.append(np.array(value, np.int64) if isinstance(value, list | int) else value)
        while operands and operands[-1] is None:
            operands.pop()
        names = ["" if operand is None else f"x{n}" for n, operand in enumerate(operands)]
        feeds = {name: np.asarray(x) for name, x in zip(names, operands, strict=True) if name}
        node = helper.make_node(self.kind, names, [f"y{n}" for n in range(outputs)])
        for name, value in attributes.items():
            if value is not None and name in self.schema.attributes:
                wanted = int(self.schema.attributes[name].type)
                value = value.item() if isinstance(value, np.ndarray) else value
                node.attribute.append(helper.make_attribute(name, value, attr_type=wanted))
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output]
        graph = helper.make_graph([node], "g", inputs, results)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets), feeds
