"""Converters for OpenVINO's elementwise layers, activations and reductions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import NetBuilder, Opaque
from graphscope.formats.openvino.layer import Converter, OvLayer
from graphscope.formats.openvino.rearrange import reshape_lazily
from graphscope.formats.openvino.shapes import changed_axes, new_axes, rank
from graphscope.ir.records import Value

BinaryLowering: TypeAlias = str | Callable[[NetBuilder, Value, Value], Value]  # or ONNX's op


def _is_integer(x: Value) -> bool:
    return "int" in str(x.dtype)


def _squared_difference(net: NetBuilder, a: Value, b: Value) -> Value:
    difference = net.op("Sub", a, b)
    return net.op("Mul", difference, difference)


def _floor_mod(net: NetBuilder, a: Value, b: Value) -> Value:
    """Compute the remainder that has the sign of the divisor."""
    if _is_integer(a):
        return net.op("Mod", a, b)
    return net.op("Sub", a, net.op("Mul", net.op("Floor", net.op("Div", a, b)), b))


def _logical(kind: str) -> BinaryLowering:
    """Return a lowering that casts both operands to bool and applies the op `kind`."""
    return lambda net, a, b: net.op(kind, lower.cast(net, a, "bool"), lower.cast(net, b, "bool"))


def _bitwise(kind: str) -> BinaryLowering:
    """Return a lowering that applies `kind` to booleans, and `Bitwise<kind>` to integers."""
    return lambda net, a, b: net.op(kind if a.dtype == "bool" else f"Bitwise{kind}", a, b)


# The op of IR 10, the operation of a legacy Eltwise, and what they do.
_BINARY: list[tuple[str, str, BinaryLowering]] = [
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
_OPERATIONS = {word: lowering for _, words, lowering in _BINARY for word in words.split()}


def _apply_binary(net: NetBuilder, lowering: BinaryLowering, a: Value, b: Value) -> Value:
    """Combine two values with an ONNX op, given by its kind, or with a lowering function."""
    return net.op(lowering, a, b) if isinstance(lowering, str) else lowering(net, a, b)


def _broadcast_inputs(layer: OvLayer, count: int) -> list[Value]:
    """Return a layer's `count` inputs, or raise Opaque unless they broadcast as in numpy."""
    operands = layer.inputs(count)
    if layer.attrs.choice("auto_broadcast", "none explicit numpy pdpd", "numpy") == "pdpd":
        if len(set(map(rank, operands))) > 1:
            raise Opaque("it broadcasts as PaddlePaddle does")
    return operands


def convert_binary(layer: OvLayer, lowering: BinaryLowering) -> Value:
    net = layer.net
    a, b = lower.unify_dtypes(net, _broadcast_inputs(layer, 2))
    is_signed_div = lowering == "Div" and str(a.dtype).startswith("int")
    if is_signed_div and layer.attrs.flag("m_pythondiv", True):
        a = net.op("Sub", a, net.op("Mod", a, b))  # it rounds down, and ONNX towards zero
    return _apply_binary(net, lowering, a, b)


def convert_eltwise(layer: OvLayer) -> Value:
    """Convert a legacy Eltwise, which applies its `operation` to any number of inputs."""
    net = layer.net
    operation = layer.attrs.choice("operation", " ".join([*_OPERATIONS, "mean logical_not"]), "sum")
    if operation == "logical_not":
        return convert_logical_not(layer)
    terms = lower.unify_dtypes(net, layer.inputs(2, None))
    if operation == "sum":
        return lower.weighted_sum(net, terms, layer.attrs.numbers("coeff", ()))
    if operation == "mean":
        return net.op("Mean", *terms)
    return reduce(partial(_apply_binary, net, _OPERATIONS[operation]), terms)


def convert_select(layer: OvLayer) -> Value:
    condition, *choices = _broadcast_inputs(layer, 3)
    truth = lower.cast(layer.net, condition, "bool")
    return layer.net.op("Where", truth, *lower.unify_dtypes(layer.net, choices))


def convert_unary(layer: OvLayer, kind: str, **attrs: float) -> Value:
    """Convert a layer with one input to the ONNX op `kind`."""
    if kind in ("Floor", "Ceil") and _is_integer(layer.x):
        return layer.x
    return layer.net.op(kind, layer.x, **attrs)


def convert_logical_not(layer: OvLayer) -> Value:
    return layer.net.op("Not", lower.cast(layer.net, layer.x, "bool"))


def convert_round(layer: OvLayer) -> Value:
    net, x = layer.net, layer.x
    if _is_integer(x):
        return x
    mode = layer.attrs.choice("mode", "half_to_even half_away_from_zero", "half_to_even")
    if mode == "half_to_even":
        return net.op("Round", x)
    almost_half = float(np.nextafter(np.float32(0.5), np.float32(0)))  # the sum rounds too
    sign, magnitude = net.op("Sign", x), net.op("Abs", x)
    return net.op("Mul", sign, net.op("Floor", net.op("Add", magnitude, almost_half)))


def convert_clamp(layer: OvLayer) -> Value:
    x, low, high = layer.x, layer.attrs.number("min"), layer.attrs.number("max")
    if _is_integer(x):
        limits = np.iinfo(str(x.dtype))
        low, high = math.ceil(max(low, limits.min)), math.floor(min(high, limits.max))
    with np.errstate(over="ignore"):  # the largest double stands for no bound
        return layer.net.op("Clip", x, low, high)


def convert_relu(layer: OvLayer) -> Value:
    return lower.relu(layer.net, layer.x, layer.attrs.number("negative_slope", 0))


def convert_prelu(layer: OvLayer) -> Value:
    """Convert PReLU, where a vector of slopes as long as the channels runs along them.

    Other slopes broadcast as in numpy.
    """
    x, slope = layer.inputs(2)
    count = lower.numel(slope, 0) if rank(slope) == 1 else None
    if count and count > 1 and rank(x) > 2 and lower.numel(x, 1, 2) in (None, count):
        slope = reshape_lazily(layer.net, slope, [count, *[1] * (rank(x) - 2)])
    return layer.net.op("PRelu", x, slope)


def convert_scalar_inputs(layer: OvLayer, kind: str, names: Sequence[str]) -> Value:
    """Convert a layer to the op `kind`, turning its scalar inputs into the attributes `names`."""
    numbers = {name: layer.input_number(n, 1) for n, name in enumerate(names, 1)}
    return layer.net.op(kind, layer.data_input, **numbers)


def convert_swish(layer: OvLayer) -> Value:
    net, operands = layer.net, layer.inputs(1, 2)
    return net.op("Mul", operands[0], net.op("Sigmoid", lower.fold_binary(net, "Mul", operands)))


def convert_gelu(layer: OvLayer) -> Value:
    exact = layer.attrs.choice("approximation_mode", "erf tanh", "erf") == "erf"
    return layer.net.op("Gelu", layer.x, approximate=None if exact else "tanh")


def convert_softmax(layer: OvLayer, kind: str = "Softmax") -> Value:
    return layer.net.op(kind, layer.x, axis=layer.attrs.integer("axis", 1))


def convert_activation(layer: OvLayer) -> Value | Sequence[Value]:
    """Convert a legacy Activation, whose `type` attribute names the function."""
    converters = {type_.lower(): converter for type_, converter in _LEGACY_UNARY.items()}
    if (function := layer.attrs.text("type").lower()) not in converters:
        raise Opaque(f"its function is {function}")
    return converters[function](layer)


def convert_cast(layer: OvLayer) -> Value:
    """Convert OpenVINO's Convert layer to a Cast."""
    attribute = layer.attrs.first_present("destination_type", "precision")
    return lower.cast(layer.net, layer.x, layer.dtype_attr(attribute))


def convert_reduction(layer: OvLayer, kind: str, logical: bool = False) -> Value:
    """Convert a reduction to the ONNX op `kind`; a `logical` one reduces booleans as integers."""
    net, x, keeps = layer.net, layer.data_input, layer.attrs.flag("keep_dims", layer.is_legacy)

    def guess() -> list[int]:
        return (changed_axes if keeps else new_axes)(x.shape, layer.out_shape) or [-1]

    if (axes := layer.input_vector(1, guess)) == []:
        return net.op("Abs", x) if kind in ("ReduceL1", "ReduceL2") else x
    if logical:
        x = lower.cast(net, lower.cast(net, x, "bool"), "int32")
    may_be_empty = isinstance(axes, Value) and not lower.numel(axes, 0)
    y = net.op(kind, x, axes, keepdims=keeps, noop_with_empty_axes=may_be_empty or None)
    if layer.is_legacy and y.shape == () and layer.out_shape:
        y = net.op("Unsqueeze", y, [0])
    return lower.cast(net, y, "bool") if logical else y


def _reductions(*names: str) -> dict[str, Converter]:
    """Return the converters of these reductions, which have the same name in OpenVINO and ONNX."""
    return {f"Reduce{name}": partial(convert_reduction, kind=f"Reduce{name}") for name in names}


def convert_cum_sum(layer: OvLayer) -> Value:
    x, *given = layer.inputs(1, 2)
    flags = {name: layer.attrs.flag(name) for name in ("exclusive", "reverse")}
    return layer.net.op("CumSum", x, given[0] if given else np.array(0, np.int64), **flags)


# These layer types are also the kinds of ONNX ops.
_ONNX = "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Floor Log Mish Sigmoid Sign Sin Sinh"
_UNARY: dict[str, Converter] = {
    **{kind: partial(convert_unary, kind=kind) for kind in [*_ONNX.split(), "Sqrt", "Tan"]},
    **{t: partial(convert_unary, kind=t.title()) for t in ("SoftPlus", "SoftSign", "TanH")},
    "Clamp": convert_clamp,
    "ELU": lambda layer: convert_unary(layer, "Elu", alpha=layer.attrs.number("alpha", 1.0)),
    "ReLU": convert_relu,
}
_LEGACY_UNARY: dict[str, Converter] = {
    **_UNARY,
    **{kind: partial(convert_unary, kind=kind) for kind in ("Ceil", "Neg", "Reciprocal")},
    "Not": convert_logical_not,
    "ReLU6": lambda layer: layer.net.op("Clip", layer.x, 0, layer.attrs.number("n", 6)),
}
_BOTH: dict[str, Converter] = {
    **_reductions("L1", "L2", "Max", "Mean", "Min", "Prod", "Sum"),
    "Convert": convert_cast,
    "LogSoftmax": partial(convert_softmax, kind="LogSoftmax"),
    "Select": convert_select,
    "SoftMax": convert_softmax,
}
LEGACY: dict[str, Converter] = {
    **_LEGACY_UNARY,
    **_BOTH,
    **_reductions("LogSum", "LogSumExp", "SumSquare"),
    "Activation": convert_activation,
    "Eltwise": convert_eltwise,
    "ReduceAnd": partial(convert_reduction, kind="ReduceMin", logical=True),
    "ReduceOr": partial(convert_reduction, kind="ReduceMax", logical=True),
}
CURRENT: dict[str, Converter] = {
    **_UNARY,
    **_BOTH,
    **{type_: partial(convert_binary, lowering=lowering) for type_, _, lowering in _BINARY},
    "Ceiling": partial(convert_unary, kind="Ceil"),
    "ConvertLike": lambda layer: layer.net.op("CastLike", *layer.inputs(2)),
    "CumSum": convert_cum_sum,
    "Gelu": convert_gelu,
    "HardSigmoid": partial(convert_scalar_inputs, kind="HardSigmoid", names=("alpha", "beta")),
    "HSigmoid": lambda layer: convert_unary(layer, "HardSigmoid", alpha=1 / 6, beta=0.5),
    "HSwish": partial(convert_unary, kind="HardSwish"),
    "IsNaN": partial(convert_unary, kind="IsNaN"),
    "LogicalNot": convert_logical_not,
    "Negative": partial(convert_unary, kind="Neg"),
    "PReLU": convert_prelu,
    "ReduceLogicalAnd": LEGACY["ReduceAnd"],
    "ReduceLogicalOr": LEGACY["ReduceOr"],
    "Round": convert_round,
    "Selu": partial(convert_scalar_inputs, kind="Selu", names=("alpha", "gamma")),
    "Swish": convert_swish,
}
