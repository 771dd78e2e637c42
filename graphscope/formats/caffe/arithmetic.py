"""Caffe's layers that compute without weights."""

from __future__ import annotations

import math

from graphscope.formats.caffe.layer import Layer, Reader
from graphscope.formats.caffe.prototxt import Message
from graphscope.formats.layered import lowerings as lower
from graphscope.ir.records import Value

_REDUCTIONS = {
    "SUM": "ReduceSum",
    "ASUM": "ReduceL1",
    "SUMSQ": "ReduceSumSquare",
    "MEAN": "ReduceMean",
}


def _just(kind: str) -> Reader:
    return lambda layer: layer.net.op(kind, layer.x)


def relu(layer: Layer) -> Value:
    return lower.relu(layer.net, layer.x, layer.settings("relu_param").number("negative_slope", 0))


def elu(layer: Layer) -> Value:
    return layer.net.op("Elu", layer.x, alpha=layer.settings("elu_param").number("alpha", 1.0))


def clip(layer: Layer) -> Value:
    p = layer.settings("clip_param", "clamp_param")
    return layer.net.op("Clip", layer.x, p.number("min"), p.number("max"))


def swish(layer: Layer) -> Value:
    scaled = lower.affine(layer.net, layer.x, layer.settings("swish_param").number("beta", 1))
    return layer.net.op("Mul", layer.x, layer.net.op("Sigmoid", scaled))


def threshold(layer: Layer) -> Value:
    level = layer.settings("threshold_param").number("threshold", 0)
    return lower.cast(layer.net, layer.net.op("Greater", layer.x, level), "float32")


def dropout(layer: Layer) -> Value:
    """Faster R-CNN's fork can put the scaling off from training to inference."""
    p = layer.settings("dropout_param")
    kept = 1 - p.number("dropout_ratio", 0.5)
    return lower.affine(layer.net, layer.x, 1 if p.flag("scale_train", True) else kept)


def power(layer: Layer) -> Value:
    p = layer.settings("power_param")
    terms = p.number("power", 1), p.number("scale", 1), p.number("shift", 0)
    return lower.power(layer.net, layer.x, *terms)


def exp(layer: Layer) -> Value:
    p = layer.settings("exp_param")
    factor = _log_of_base(p)
    terms = factor * p.number("scale", 1), factor * p.number("shift", 0)
    return layer.net.op("Exp", lower.affine(layer.net, layer.x, *terms))


def log(layer: Layer) -> Value:
    p, net = layer.settings("log_param"), layer.net
    natural = net.op("Log", lower.affine(net, layer.x, p.number("scale", 1), p.number("shift", 0)))
    return lower.affine(net, natural, 1 / _log_of_base(p))


def _log_of_base(p: Message) -> float:
    base = p.number("base", -1)
    if base != -1 and base <= 0:
        raise ValueError(f"base must be above 0, or -1 for e, not {base:g}")
    return 1 if base == -1 else math.log(base)


def softmax(layer: Layer) -> Value:
    return layer.net.op("Softmax", layer.x, axis=layer.settings("softmax_param").whole("axis", 1))


def lrn(layer: Layer) -> Value:
    p = layer.settings("lrn_param")
    size, alpha, beta = p.whole("local_size", 5), p.number("alpha", 1.0), p.number("beta", 0.75)
    bias = p.number("k", 1.0)
    if lower.lrn_size(size) % 2 == 0:
        raise ValueError(f"local_size must be odd, not {size}")
    if p.choice("norm_region", "ACROSS_CHANNELS WITHIN_CHANNEL", "0") == "WITHIN_CHANNEL":
        return lower.lrn_within(layer.net, layer.x, size, alpha, beta, 1)  # Caffe ignores k here
    return layer.net.op("LRN", layer.x, size=size, alpha=alpha, beta=beta, bias=bias)


def mvn(layer: Layer) -> Value:
    p, x = layer.settings("mvn_param"), layer.x
    if lower.rank_of(x) < 4:  # Caffe's result has four axes, whatever comes in
        x = layer.net.op("Unsqueeze", x, list(range(lower.rank_of(x), 4)))
    axes = list(range(1 if p.flag("across_channels") else 2, lower.rank_of(x)))
    eps, scales = p.number("eps", 1e-9), p.flag("normalize_variance", True)
    attrs = {"eps": eps, "eps_mode": "outside_sqrt", "normalize_variance": scales}
    return layer.net.op("MVN", x, axes=axes, **attrs)


def grn(layer: Layer) -> Value:
    bias = layer.settings("grn_param").number("bias", 1.0)
    return layer.net.op("NormalizeL2", layer.x, axes=[1], eps=bias)


def eltwise(layer: Layer) -> Value:
    p, terms = layer.settings("eltwise_param"), layer.inputs(2, None)
    operation, weights = p.choice("operation", "PROD SUM MAX", "SUM"), p.numbers("coeff")
    if operation == "SUM":
        return lower.weighted_sum(layer.net, terms, weights)
    if operation == "MAX":
        return layer.net.op("Max", *terms)
    return lower.chained(layer.net, "Mul", terms)


def reduction(layer: Layer) -> Value:
    p, x = layer.settings("reduction_param"), layer.x
    kind = _REDUCTIONS[p.choice("operation", " ".join(_REDUCTIONS), "SUM", first=1)]
    axes = list(range(lower.axis_of(x, p.whole("axis", 0)), lower.rank_of(x)))
    return lower.affine(layer.net, layer.net.op(kind, x, axes, keepdims=0), p.number("coeff", 1))


def arg_max(layer: Layer) -> Value:
    p = layer.settings("argmax_param")
    axis = p.whole("axis") if "axis" in p else None
    return lower.arg_max(layer.net, layer.x, p.whole("top_k", 1), axis, p.flag("out_max_val"))


READERS: dict[str, Reader] = {
    "AbsVal": _just("Abs"),
    "ArgMax": arg_max,
    "BNLL": _just("Softplus"),
    "Clamp": clip,
    "Clip": clip,
    "Dropout": dropout,
    "Eltwise": eltwise,
    "ELU": elu,
    "Exp": exp,
    "Floor": _just("Floor"),
    "GRN": grn,
    "Log": log,
    "LRN": lrn,
    "MVN": mvn,
    "Power": power,
    "Reduction": reduction,
    "ReLU": relu,
    "ReLU6": lambda layer: layer.net.op("Clip", layer.x, 0, 6),
    "Sigmoid": _just("Sigmoid"),
    "Softmax": softmax,
    "Swish": swish,
    "TanH": _just("Tanh"),
    "Threshold": threshold,
}
