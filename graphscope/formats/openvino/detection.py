"""The layers of SSD, Faster R-CNN, R-FCN, YOLO and CTC, which are ops of our own."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any

import numpy as np

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Opaque
from graphscope.formats.openvino.layer import Layer, Reader
from graphscope.formats.openvino.shapes import sizes
from graphscope.ir.records import Value
from graphscope.ops.layers import LAYERS


def _attributes(layer: Layer, kind: str, **given: Any) -> dict[str, Any]:
    """Our ops spell their attributes as OpenVINO does, but for those that are `given`."""
    p, attrs = layer.p, dict(given)
    readers = {"bool": p.flag, "int": p.whole, "float": p.number, "Ints": p.wholes}
    readers |= {"Floats": p.numbers, "str": lambda name: p.text(name).lower()}
    for field in dataclasses.fields(LAYERS[kind]):
        if field.name not in given and (field.name in p or field.default is dataclasses.MISSING):
            attrs[field.name] = readers[str(field.type)](field.name)  # type: ignore[operator]
    return attrs


def own(layer: Layer, kind: str, operands: int, **given: Any) -> Value:
    return layer.net.op(kind, *layer.inputs(operands), **_attributes(layer, kind, **given))


def detection_output(layer: Layer) -> Value:
    p = layer.p
    given = {
        "code_type": p.choice("code_type", "corner center_size corner_size", "corner").upper(),
        "keep_top_k": p.wholes("keep_top_k", [-1])[0],
        "clip_before_nms": p.flag(p.spelling("clip_before_nms", "clip")),
        "normalized": p.flag("normalized", layer.is_legacy),
    }
    return own(layer, "DetectionOutput", 5 if len(layer.values) > 3 else 3, **given)


def _sides(layer: Layer, n: int) -> Value:
    """Without the .bin, the slice of a shape that leads here is taken to be height and width."""
    node, sides = layer.node, layer.inputs(2)[n]
    if layer.is_legacy or not layer.lacks(n):
        return sides
    for step in range(4):
        if not node.inputs:
            break
        node = node.sources()[0 if step else n][0]
        if node.key == "shapeof" and node.inputs:
            return layer.net.constant(np.array(sizes(node.inputs[0].shape[-2:]), np.int64))
    return sides


def _priors(layer: Layer, kind: str, **given: Any) -> Value:
    sides = _sides(layer, 0), _sides(layer, 1)
    y = lower.priors(layer.net, kind, sides, **_attributes(layer, kind, **given))
    return layer.tied(y) if layer.lacks(0, 1) and not layer.is_legacy else y


def prior_box(layer: Layer) -> Value:
    """OpenVINO has one step for both axes, and with none it ignores the offset."""
    p, step = layer.p, layer.p.number("step", 0)
    given: dict[str, Any] = {"img_h": None, "img_w": None}
    if layer.is_legacy and not p.flag("scale_all_sizes", True):  # it has pixels, and we shares
        height = sizes(layer.inputs(2)[1].shape)[2]
        given["min_size"], step = [size / height for size in p.numbers("min_size")], step / height
    offset, steps = p.number("offset", 0.5) if step else 0.5, step or None
    return _priors(layer, "PriorBox", step_h=steps, step_w=steps, offset=offset, **given)


def prior_box_clustered(layer: Layer) -> Value:
    p = layer.p
    steps = {key: p.number(key, 0) or p.number("step", 0) or None for key in ("step_h", "step_w")}
    image = {name: layer.is_legacy and p.whole(name, 0) or None for name in ("img_h", "img_w")}
    return _priors(layer, "PriorBoxClustered", **steps, **image)


def proposal(layer: Layer) -> list[Value]:
    attrs = _attributes(layer, "Proposal")
    return layer.net.ops("Proposal", min(2, max(1, layer.needed)), *layer.inputs(3), **attrs)


def roi_pooling(layer: Layer) -> Value:
    p = layer.p
    if "pooled_h" in p:
        return own(layer, "ROIPooling", 2)
    height, width = p.wholes(p.spelling("output_size", "output_roi"))
    return own(layer, "ROIPooling", 2, pooled_h=height, pooled_w=width)


def psroi_pooling(layer: Layer) -> Value:
    if "deformable" in layer.p.text("mode", ""):
        raise Opaque("it is deformable")
    return own(layer, "PSROIPooling", 2)


def reorg_yolo(layer: Layer) -> Value:
    return own(layer, "ReorgYolo", 1, stride=layer.p.wholes("stride")[0])


def ctc_decoder(layer: Layer) -> Value:
    """With no mask, every step counts."""
    net, (scores, *mask) = layer.net, layer.inputs(1, 2)
    mask = mask or [net.op("Expand", np.ones((), "f"), net.op("Shape", scores, end=2))]
    return net.op("CTCGreedyDecoder", scores, *mask, **_attributes(layer, "CTCGreedyDecoder"))


def ctc_by_length(layer: Layer) -> list[Value]:
    """Its scores are [N, T, C], and it gives integers: the classes, and how many there are."""
    net, (_, lengths, *blank), scores = layer.net, layer.inputs(2, 3), layer.data
    if blank and layer.ints(2, lambda: [-1])[0] + 1 not in (0, lower.size_of(scores, 2)):
        raise Opaque("its blank is not the last class")
    steps = net.op("Gather", net.op("Shape", scores), np.array(1, np.int64))
    times = net.op("Unsqueeze", net.op("Range", np.array(0, np.int64), steps, 1), [1])
    mask = lower.cast(net, net.op("Less", times, lower.cast(net, lengths, "int64")), "float32")
    by_time = net.op("Transpose", scores, perm=[1, 0, 2])
    merge = layer.p.flag("merge_repeated", True)
    classes = net.op("Flatten", net.op("CTCGreedyDecoder", by_time, mask, ctc_merge_repeated=merge))
    is_class = net.op("Greater", classes, -1)
    found = lower.cast(net, is_class, layer.dtype("sequence_length_type", "i32"))
    classes = lower.cast(net, classes, layer.dtype("classes_index_type", "i32"))
    return [classes, net.op("ReduceSum", found, [1], keepdims=0)]


_BOTH: dict[str, Reader] = {
    "CTCGreedyDecoder": ctc_decoder,
    "DetectionOutput": detection_output,
    "PriorBox": prior_box,
    "PriorBoxClustered": prior_box_clustered,
    "Proposal": proposal,
    "PSROIPooling": psroi_pooling,
    "RegionYolo": partial(own, kind="RegionYolo", operands=1),
    "ReorgYolo": reorg_yolo,
    "ROIPooling": roi_pooling,
}
LEGACY: dict[str, Reader] = {**_BOTH, "CTCDecoder": ctc_decoder}
CURRENT: dict[str, Reader] = {**_BOTH, "CTCGreedyDecoderSeqLen": ctc_by_length}
