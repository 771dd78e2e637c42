"""Converters for Caffe's layers that compute without weights."""

from __future__ import annotations

import math

from graphscope.formats.caffe.layer import CaffeLayer, Converter
from graphscope.formats.caffe.prototxt import Message
from graphscope.formats.layered import lowerings as lower
from graphscope.ir.records import Value

_REDUCTIONS = {
    "SUM": "ReduceSum",
    "ASUM": "ReduceL1",
    "SUMSQ": "ReduceSumSquare",
    "MEAN": "ReduceMean",
}


def _unary(kind: str) -> Converter:
    """Return a converter that applies the ONNX op `kind` to a layer's only input."""
    return lambda layer: layer.net.op(kind, layer.x)


def convert_relu(layer: CaffeLayer) -> Value:
    return lower.relu(layer.net, layer.x, layer.params("relu_param").number("negative_slope", 0))


def convert_elu(layer: CaffeLayer) -> Value:
    return layer.net.op("Elu", layer.x, alpha=layer.params("elu_param").number("alpha", 1.0))


def convert_clip(layer: CaffeLayer) -> Value:
    p = layer.params("clip_param", "clamp_param")
    return layer.net.op("Clip", layer.x, p.number("min"), p.number("max"))


def convert_swish(layer: CaffeLayer) -> Value:
    scaled = lower.affine(layer.net, layer.x, layer.params("swish_param").number("beta", 1))
    return layer.net.op("Mul", layer.x, layer.net.op("Sigmoid", scaled))


def convert_threshold(layer: CaffeLayer) -> Value:
    level = layer.params("threshold_param").number("threshold", 0)
    return lower.cast(layer.net, layer.net.op("Greater", layer.x, level), "float32")


def convert_dropout(layer: CaffeLayer) -> Value:
    """Convert Dropout to an identity, or to a scaling if `scale_train` is off.

    Faster R-CNN's fork can put the scaling off from training to inference.
    """
    p = layer.params("dropout_param")
    kept = 1 - p.number("dropout_ratio", 0.5)
    return lower.affine(layer.net, layer.x, 1 if p.flag("scale_train", True) else kept)


def convert_power(layer: CaffeLayer) -> Value:
    p = layer.params("power_param")
    terms = p.number("power", 1), p.number("scale", 1), p.number("shift", 0)
    return lower.power(layer.net, layer.x, *terms)


def convert_exp(layer: CaffeLayer) -> Value:
    p = layer.params("exp_param")
    factor = _log_of_base(p)
    terms = factor * p.number("scale", 1), factor * p.number("shift", 0)
    return layer.net.op("Exp", lower.affine(layer.net, layer.x, *terms))


def convert_log(layer: CaffeLayer) -> Value:
    p, net = layer.params("log_param"), layer.net
    natural = net.op("Log", lower.affine(net, layer.x, p.number("scale", 1), p.number("shift", 0)))
    return lower.affine(net, natural, 1 / _log_of_base(p))


def _log_of_base(p: Message) -> float:
    """Return the natural logarithm of the `base` field, where -1 stands for e."""
    base = p.number("base", -1)
    if base != -1 and base <= 0:
        raise ValueError(f"base must be above 0, or -1 for e, not {base:g}")
    return 1 if base == -1 else math.log(base)


def convert_softmax(layer: CaffeLayer) -> Value:
    return layer.net.op("Softmax", layer.x, axis=layer.params("softmax_param").integer("axis", 1))


def convert_lrn(layer: CaffeLayer) -> Value:
    """Convert local response normalization, across channels or within each."""
    p = layer.params("lrn_param")
    size, alpha, beta = p.integer("local_size", 5), p.number("alpha", 1.0), p.number("beta", 0.75)
    bias = p.number("k", 1.0)
    if lower.check_lrn_size(size) % 2 == 0:
        raise ValueError(f"local_size must be odd, not {size}")
    if p.choice("norm_region", "ACROSS_CHANNELS WITHIN_CHANNEL", "0") == "WITHIN_CHANNEL":
        return lower.lrn_within(layer.net, layer.x, size, alpha, beta)  # Caffe ignores k here
    return layer.net.op("LRN", layer.x, size=size, alpha=alpha, beta=beta, bias=bias)


def convert_mvn(layer: CaffeLayer) -> Value:
    """Convert mean-variance normalization to our MVN op."""
    p, x = layer.params("mvn_param"), layer.x
    if lower.rank_of(x) < 4:  # Caffe's result has four axes, whatever comes in
        x = layer.net.op("Unsqueeze", x, list(range(lower.rank_of(x), 4)))
    axes = list(range(1 if p.flag("across_channels") else 2, lower.rank_of(x)))
    eps, scales = p.number("eps", 1e-9), p.flag("normalize_variance", True)
    attrs = {"eps": eps, "eps_mode": "outside_sqrt", "normalize_variance": scales}
    return layer.net.op("MVN", x, axes=axes, **attrs)


def convert_grn(layer: CaffeLayer) -> Value:
    """Convert global response normalization to an L2 normalization across channels."""
    bias = layer.params("grn_param").number("bias", 1.0)
    return layer.net.op("NormalizeL2", layer.x, axes=[1], eps=bias)


def convert_eltwise(layer: CaffeLayer) -> Value:
    """Convert an elementwise product, weighted sum or maximum of two or more inputs."""
    p, terms = layer.params("eltwise_param"), layer.inputs(2, None)
    operation, weights = p.choice("operation", "PROD SUM MAX", "SUM"), p.numbers("coeff")
    if operation == "SUM":
        return lower.weighted_sum(layer.net, terms, weights)
    if operation == "MAX":
        return layer.net.op("Max", *terms)
    return lower.fold_binary(layer.net, "Mul", terms)


def convert_reduction(layer: CaffeLayer) -> Value:
    p, x = layer.params("reduction_param"), layer.x
    kind = _REDUCTIONS[p.choice("operation", " ".join(_REDUCTIONS), "SUM", first=1)]
    axes = list(range(lower.positive_axis(x, p.integer("axis", 0)), lower.rank_of(x)))
    return lower.affine(layer.net, layer.net.op(kind, x, axes, keepdims=0), p.number("coeff", 1))


def convert_arg_max(layer: CaffeLayer) -> Value:
    p = layer.params("argmax_param")
    axis = p.integer("axis") if "axis" in p else None
    return lower.arg_max(layer.net, layer.x, p.integer("top_k", 1), axis, p.flag("out_max_val"))


CONVERTERS: dict[str, Converter] = {
    "AbsVal": _unary("Abs"),
    "ArgMax": convert_arg_max,
    "BNLL": _unary("Softplus"),
    "Clamp": convert_clip,
    "Clip": convert_clip,
    "Dropout": convert_dropout,
    "Eltwise": convert_eltwise,
    "ELU": convert_elu,
    "Exp": convert_exp,
    "Floor": _unary("Floor"),
    "GRN": convert_grn,
    "Log": convert_log,
    "LRN": convert_lrn,
    "MVN": convert_mvn,
    "Power": convert_power,
    "Reduction": convert_reduction,
    "ReLU": convert_relu,
    "ReLU6": lambda layer: layer.net.op("Clip", layer.x, 0, 6),
    "Sigmoid": _unary("Sigmoid"),
    "Softmax": convert_softmax,
    "Swish": convert_swish,
    "TanH": _unary("Tanh"),
    "Threshold": convert_threshold,
}
