"""Single-shot detectors, with the layers and the names that their Caffe originals have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx import ModelProto

from graphscope_samples.network import Network


class _FeatureMap(NamedTuple):
    """A feature map that boxes are predicted from, with the sizes and ratios of its priors."""

    name: str
    value: str
    channels: int
    min_size: float
    max_size: float | None
    ratios: Sequence[float]


def mobilenet_ssd() -> ModelProto:
    """MobileNet-SSD for PASCAL VOC: 47 convolutions, 1,917 priors and 21 classes."""
    net, maps = Network("mobilenet-ssd", seed=5), {}

    def block(name: str, x: str, channels: tuple[int, int], size: int, **options: int) -> str:
        x = net.batch_norm(f"{name}/bn", net.conv(name, x, channels, size, **options), channels[1])
        return net.op("Relu", f"{name}/relu", x)

    x, depth = block("conv0", "data", (3, 32), 3, stride=2), 32
    for n, width in enumerate([64, 128, 128, 256, 256, *[512] * 6, 1024, 1024], start=1):
        stride = 2 if n in (2, 4, 6, 12) else 1
        x = block(f"conv{n}/dw", x, (depth, depth), 3, stride=stride, group=depth)
        x, depth = block(f"conv{n}", x, (depth, width), 1), width
        maps[f"conv{n}"] = x, depth
    for n, width in enumerate([512, 256, 256, 128], start=14):
        x = block(f"conv{n}_1", x, (depth, width // 2), 1)
        x, depth = block(f"conv{n}_2", x, (width // 2, width), 3, stride=2), width
        maps[f"conv{n}_2"] = x, depth
    sources = [_FeatureMap("conv11", *maps["conv11"], 60, None, [2])]
    later = ["conv13", "conv14_2", "conv15_2", "conv16_2", "conv17_2"]
    for name, size in zip(later, range(105, 300, 45), strict=True):
        sources.append(_FeatureMap(name, *maps[name], size, min(size + 45, 300), [2, 3]))
    _add_ssd_head(net, sources, classes=21, keep=100, gain=0.25, background=5.5)
    return net.model({"data": (1, 3, 300, 300)}, {"detection_out": (1, 1, 100, 7)})


def tiny_ssd() -> ModelProto:
    """The smallest SSD: one convolution, one feature map and three classes."""
    net = Network("tiny-ssd", seed=6)
    x = net.op("Relu", "relu", net.conv("conv", "data", (3, 8), 3, stride=4))
    source = _FeatureMap("", x, 8, 6, None, [2])
    _add_ssd_head(net, [source], classes=3, keep=10, gain=1, background=1.5)
    return net.model({"data": (1, 3, 16, 16)}, {"detection_out": (1, 1, 10, 7)})


def _add_ssd_head(
    net: Network,
    sources: Sequence[_FeatureMap],
    classes: int,
    keep: int,
    gain: float,
    background: float,
) -> None:
    """Add box and score predictors and priors for each feature map, and a DetectionOutput.

    `gain` scales the predictors' weights down, and `background` is that class's bias. Random
    weights would otherwise find boxes everywhere.
    """
    parts: dict[str, list[str]] = {"loc": [], "conf": [], "priorbox": []}
    for source in sources:
        stem = f"{source.name}_mbox_" if source.name else ""
        priors = 1 + bool(source.max_size) + 2 * len(source.ratios)
        biases = {"loc": [0.0] * 4, "conf": [background] + [0.0] * (classes - 1)}
        for role, bias in biases.items():
            name, data = stem + role, np.array(bias * priors, np.float32)
            weights = net.weight(f"{name}_w", data.size, source.channels, 1, 1, gain=gain)
            x = net.op("Conv", name, source.value, weights, net.constant(f"{name}_b", data))
            x = net.op("Transpose", f"{name}_perm", x, perm=[0, 2, 3, 1])
            parts[role].append(net.op("Flatten", f"{name}_flat", x))
        attributes = {
            "min_size": [float(source.min_size)],
            "max_size": [float(source.max_size)] if source.max_size else None,
            "aspect_ratio": [float(ratio) for ratio in source.ratios],
            "flip": 1,
            "variance": [0.1, 0.1, 0.2, 0.2],
        }
        priorbox = net.layer("PriorBox", f"{stem}priorbox", source.value, "data", **attributes)
        parts["priorbox"].append(priorbox)
    loc, conf, boxes = (
        net.op("Concat", f"mbox_{role}", *each, axis=-1) if each[1:] else each[0]
        for role, each in parts.items()
    )
    stem = "mbox_conf" if sources[1:] else "scores"
    shape = net.constant(f"{stem}_shape", np.array([0, -1, classes], np.int64))
    conf = net.op("Softmax", f"{stem}_softmax", net.op("Reshape", f"{stem}_reshape", conf, shape))
    net.layer(
        "DetectionOutput",
        "detection_out",
        *(loc, net.op("Flatten", f"{stem}_flatten", conf), boxes),
        num_classes=classes,
        code_type="CENTER_SIZE",
        confidence_threshold=0.25,
        nms_threshold=0.45,
        top_k=100,
        keep_top_k=keep,
    )
