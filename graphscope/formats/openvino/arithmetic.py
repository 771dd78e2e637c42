"""Elementwise layers, activations and reductions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Net, Opaque
from graphscope.formats.openvino.constants import reshaped
from graphscope.formats.openvino.layer import Layer, Reader
from graphscope.formats.openvino.shapes import changed_axes, rank, spare_axes
from graphscope.ir.records import Value

Binary: TypeAlias = str | Callable[[Net, Value, Value], Value]  # or ONNX's op


def _is_whole(x: Value) -> bool:
    return "int" in str(x.dtype)


def _squared_difference(net: Net, a: Value, b: Value) -> Value:
    difference = net.op("Sub", a, b)
    return net.op("Mul", difference, difference)


def _floor_mod(net: Net, a: Value, b: Value) -> Value:
    if _is_whole(a):
        return net.op("Mod", a, b)
    return net.op("Sub", a, net.op("Mul", net.op("Floor", net.op("Div", a, b)), b))


def _logical(kind: str) -> Binary:
    return lambda net, a, b: net.op(kind, lower.cast(net, a, "bool"), lower.cast(net, b, "bool"))


def _bitwise(kind: str) -> Binary:
    return lambda net, a, b: net.op(kind if a.dtype == "bool" else f"Bitwise{kind}", a, b)


# The op of IR 10, the operation of a legacy Eltwise, and what they do.
_BINARY: list[tuple[str, str, Binary]] = [
    ("Add", "sum", "Add"),
    ("Subtract", "sub", "Sub"),
    ("Multiply", "mul prod", "Mul"),
    ("Divide", "div", "Div"),
    ("Maximum", "max", "Max"),
    ("Minimum", "min", "Min"),
    ("Power", "pow", "Pow"),
    ("SquaredDifference", "squared_diff", _squared_difference),
    ("FloorMod", "floor_mod", _floor_mod),
    ("Mod", "", lambda net, a, b: net.op("Mod", a, b, fmod=1)),
    ("Equal", "equal", "Equal"),
    ("NotEqual", "not_equal", lambda net, a, b: net.op("Not", net.op("Equal", a, b))),
    ("Less", "less", "Less"),
    ("LessEqual", "less_equal", "LessOrEqual"),
    ("Greater", "greater", "Greater"),
    ("GreaterEqual", "greater_equal", "GreaterOrEqual"),
    *((f"Logical{k}", f"logical_{k.lower()}", _logical(k)) for k in ("And", "Or", "Xor")),
    *((f"Bitwise{kind}", "", _bitwise(kind)) for kind in ("And", "Or", "Xor")),
]
_OPERATIONS = {word: how for _, words, how in _BINARY for word in words.split()}


def _apply(net: Net, how: Binary, a: Value, b: Value) -> Value:
    return net.op(how, a, b) if isinstance(how, str) else how(net, a, b)


def _broadcast(layer: Layer, count: int) -> list[Value]:
    operands = layer.inputs(count)
    if layer.p.choice("auto_broadcast", "none explicit numpy pdpd", "numpy") == "pdpd":
        if len(set(map(rank, operands))) > 1:
            raise Opaque("it broadcasts as PaddlePaddle does")
    return operands


def binary(layer: Layer, how: Binary) -> Value:
    net = layer.net
    a, b = lower.alike(net, _broadcast(layer, 2))
    if how == "Div" and str(a.dtype).startswith("int") and layer.p.flag("m_pythondiv", True):
        a = net.op("Sub", a, net.op("Mod", a, b))  # it rounds down, and ONNX towards zero
    return _apply(net, how, a, b)


def eltwise(layer: Layer) -> Value:
    net = layer.net
    operation = layer.p.choice("operation", " ".join([*_OPERATIONS, "mean logical_not"]), "sum")
    if operation == "logical_not":
        return logical_not(layer)
    terms = lower.alike(net, layer.inputs(2, None))
    if operation == "sum":
        return lower.weighted_sum(net, terms, layer.p.numbers("coeff", ()))
    if operation == "mean":
        return net.op("Mean", *terms)
    return reduce(partial(_apply, net, _OPERATIONS[operation]), terms)


def select(layer: Layer) -> Value:
    condition, *choices = _broadcast(layer, 3)
    truth = lower.cast(layer.net, condition, "bool")
    return layer.net.op("Where", truth, *lower.alike(layer.net, choices))


def unary(layer: Layer, kind: str, **attrs: float) -> Value:
    if kind in ("Floor", "Ceil") and _is_whole(layer.x):
        return layer.x
    return layer.net.op(kind, layer.x, **attrs)


def logical_not(layer: Layer) -> Value:
    return layer.net.op("Not", lower.cast(layer.net, layer.x, "bool"))


def rounded(layer: Layer) -> Value:
    net, x = layer.net, layer.x
    if _is_whole(x):
        return x
    if layer.p.choice("mode", "half_to_even half_away_from_zero", "half_to_even") == "half_to_even":
        return net.op("Round", x)
    almost_half = float(np.nextafter(np.float32(0.5), np.float32(0)))  # the sum rounds too
    sign, magnitude = net.op("Sign", x), net.op("Abs", x)
    return net.op("Mul", sign, net.op("Floor", net.op("Add", magnitude, almost_half)))


def clamp(layer: Layer) -> Value:
    x, low, high = layer.x, layer.p.number("min"), layer.p.number("max")
    if _is_whole(x):
        limits = np.iinfo(str(x.dtype))
        low, high = math.ceil(max(low, limits.min)), math.floor(min(high, limits.max))
    with np.errstate(over="ignore"):  # the largest double stands for no bound
        return layer.net.op("Clip", x, low, high)


def relu(layer: Layer) -> Value:
    return lower.relu(layer.net, layer.x, layer.p.number("negative_slope", 0))


def prelu(layer: Layer) -> Value:
    """A vector as long as the channels runs along them. Other slopes broadcast as in numpy."""
    x, slope = layer.inputs(2)
    count = lower.size_of(slope, 0) if rank(slope) == 1 else None
    if count and count > 1 and rank(x) > 2 and lower.size_of(x, 1, 2) in (None, count):
        slope = reshaped(layer.net, slope, [count, *[1] * (rank(x) - 2)])
    return layer.net.op("PRelu", x, slope)


def with_numbers(layer: Layer, kind: str, names: Sequence[str]) -> Value:
    numbers = {name: layer.number(n, 1) for n, name in enumerate(names, 1)}
    return layer.net.op(kind, layer.data, **numbers)


def swish(layer: Layer) -> Value:
    net, operands = layer.net, layer.inputs(1, 2)
    return net.op("Mul", operands[0], net.op("Sigmoid", lower.chained(net, "Mul", operands)))


def gelu(layer: Layer) -> Value:
    exact = layer.p.choice("approximation_mode", "erf tanh", "erf") == "erf"
    return layer.net.op("Gelu", layer.x, approximate=None if exact else "tanh")


def softmax(layer: Layer, kind: str = "Softmax") -> Value:
    return layer.net.op(kind, layer.x, axis=layer.p.whole("axis", 1))


def activation(layer: Layer) -> Value | Sequence[Value]:
    readers = {type_.lower(): reader for type_, reader in _LEGACY_UNARY.items()}
    if (function := layer.p.text("type").lower()) not in readers:
        raise Opaque(f"its function is {function}")
    return readers[function](layer)


def convert(layer: Layer) -> Value:
    attribute = layer.p.spelling("destination_type", "precision")
    return lower.cast(layer.net, layer.x, layer.dtype(attribute))


def reduction(layer: Layer, kind: str, logical: bool = False) -> Value:
    net, x, keeps = layer.net, layer.data, layer.p.flag("keep_dims", layer.is_legacy)

    def guess() -> list[int]:
        return (changed_axes if keeps else spare_axes)(x.shape, layer.out) or [-1]

    if (axes := layer.vector(1, guess)) == []:
        return net.op("Abs", x) if kind in ("ReduceL1", "ReduceL2") else x
    if logical:
        x = lower.cast(net, lower.cast(net, x, "bool"), "int32")
    unsure = isinstance(axes, Value) and not lower.size_of(axes, 0)
    y = net.op(kind, x, axes, keepdims=keeps, noop_with_empty_axes=unsure or None)
    if layer.is_legacy and y.shape == () and layer.out:
        y = net.op("Unsqueeze", y, [0])
    return lower.cast(net, y, "bool") if logical else y


def _reductions(*names: str) -> dict[str, Reader]:
    """Return the converters of these reductions, which have the same name in OpenVINO and ONNX."""
    return {f"Reduce{name}": partial(reduction, kind=f"Reduce{name}") for name in names}


def cum_sum(layer: Layer) -> Value:
    x, *given = layer.inputs(1, 2)
    flags = {name: layer.p.flag(name) for name in ("exclusive", "reverse")}
    return layer.net.op("CumSum", x, given[0] if given else np.array(0, np.int64), **flags)


_SAME = "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Floor Log Mish Sigmoid Sign Sin Sinh"
_UNARY: dict[str, Reader] = {
    **{kind: partial(unary, kind=kind) for kind in [*_SAME.split(), "Sqrt", "Tan"]},
    **{t: partial(unary, kind=t.title()) for t in ("SoftPlus", "SoftSign", "TanH")},
    "Clamp": clamp,
    "ELU": lambda layer: unary(layer, "Elu", alpha=layer.p.number("alpha", 1.0)),
    "ReLU": relu,
}
_LEGACY_UNARY: dict[str, Reader] = {
    **_UNARY,
    **{kind: partial(unary, kind=kind) for kind in ("Ceil", "Neg", "Reciprocal")},
    "Not": logical_not,
    "ReLU6": lambda layer: layer.net.op("Clip", layer.x, 0, layer.p.number("n", 6)),
}
_BOTH: dict[str, Reader] = {
    **_reductions("L1", "L2", "Max", "Mean", "Min", "Prod", "Sum"),
    "Convert": convert,
    "LogSoftmax": partial(softmax, kind="LogSoftmax"),
    "Select": select,
    "SoftMax": softmax,
}
LEGACY: dict[str, Reader] = {
    **_LEGACY_UNARY,
    **_BOTH,
    **_reductions("LogSum", "LogSumExp", "SumSquare"),
    "Activation": activation,
    "Eltwise": eltwise,
    "ReduceAnd": partial(reduction, kind="ReduceMin", logical=True),
    "ReduceOr": partial(reduction, kind="ReduceMax", logical=True),
}
CURRENT: dict[str, Reader] = {
    **_UNARY,
    **_BOTH,
    **{type_: partial(binary, how=how) for type_, _, how in _BINARY},
    "Ceiling": partial(unary, kind="Ceil"),
    "ConvertLike": lambda layer: layer.net.op("CastLike", *layer.inputs(2)),
    "CumSum": cum_sum,
    "Gelu": gelu,
    "HardSigmoid": partial(with_numbers, kind="HardSigmoid", names=("alpha", "beta")),
    "HSigmoid": lambda layer: unary(layer, "HardSigmoid", alpha=1 / 6, beta=0.5),
    "HSwish": partial(unary, kind="HardSwish"),
    "IsNaN": partial(unary, kind="IsNaN"),
    "LogicalNot": logical_not,
    "Negative": partial(unary, kind="Neg"),
    "PReLU": prelu,
    "ReduceLogicalAnd": LEGACY["ReduceAnd"],
    "ReduceLogicalOr": LEGACY["ReduceOr"],
    "Round": rounded,
    "Selu": partial(with_numbers, kind="Selu", names=("alpha", "gamma")),
    "Swish": swish,
}
