"""Converters for the layers of SSD, Faster R-CNN, R-FCN, YOLO and CTC, to ops of our own."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any

import numpy as np

from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Opaque
from graphscope.formats.openvino.layer import Converter, OvLayer
from graphscope.formats.openvino.shapes import known_dims
from graphscope.ir.records import Value
from graphscope.ops.layers import LAYERS


def _read_attributes(layer: OvLayer, kind: str, **given: Any) -> dict[str, Any]:
    """Read from the layer the attributes that our op `kind` declares.

    Our ops spell their attributes as OpenVINO does, but for those that are `given`.
    """
    p, attrs = layer.attrs, dict(given)
    getters = {"bool": p.flag, "int": p.integer, "float": p.number, "Ints": p.integers}
    getters |= {"Floats": p.numbers, "str": lambda name: p.text(name).lower()}
    for field in dataclasses.fields(LAYERS[kind]):
        if field.name not in given and (field.name in p or field.default is dataclasses.MISSING):
            attrs[field.name] = getters[str(field.type)](field.name)  # type: ignore[operator]
    return attrs


def convert_to_own_op(layer: OvLayer, kind: str, operands: int, **given: Any) -> Value:
    """Convert a layer with this many operands to graphscope's own op `kind`."""
    return layer.net.op(kind, *layer.inputs(operands), **_read_attributes(layer, kind, **given))


def convert_detection_output(layer: OvLayer) -> Value:
    p = layer.attrs
    given = {
        "code_type": p.choice("code_type", "corner center_size corner_size", "corner").upper(),
        "keep_top_k": p.integers("keep_top_k", [-1])[0],
        "clip_before_nms": p.flag(p.first_present("clip_before_nms", "clip")),
        "normalized": p.flag("normalized", layer.is_legacy),
    }
    return convert_to_own_op(layer, "DetectionOutput", 5 if len(layer.values) > 3 else 3, **given)


def _prior_box_input(layer: OvLayer, n: int) -> Value:
    """Return input `n` of a PriorBox: the feature map or the image, or its height and width.

    Without the .bin, the slice of a shape that leads here is taken to be height and width.
    """
    node, sides = layer.node, layer.inputs(2)[n]
    if layer.is_legacy or not layer.lacks_data(n):
        return sides
    for step in range(4):
        if not node.inputs:
            break
        node = node.producers()[0 if step else n][0]
        if node.key == "shapeof" and node.inputs:
            return layer.net.constant(np.array(known_dims(node.inputs[0].shape[-2:]), np.int64))
    return sides


def _add_prior_boxes(layer: OvLayer, kind: str, **given: Any) -> Value:
    """Add the PriorBox or PriorBoxClustered op for a layer; `given` overrides its attributes."""
    sides = _prior_box_input(layer, 0), _prior_box_input(layer, 1)
    y = lower.prior_boxes(layer.net, kind, sides, **_read_attributes(layer, kind, **given))
    return layer.tie_to_missing_weights(y) if layer.lacks_data(0, 1) and not layer.is_legacy else y


def convert_prior_box(layer: OvLayer) -> Value:
    """Convert PriorBox to our op of that name.

    OpenVINO has one step for both axes, and with none it ignores the offset.
    """
    p, step = layer.attrs, layer.attrs.number("step", 0)
    given: dict[str, Any] = {"img_h": None, "img_w": None}
    if layer.is_legacy and not p.flag("scale_all_sizes", True):  # it has pixels, and we shares
        height = known_dims(layer.inputs(2)[1].shape)[2]
        given["min_size"], step = [size / height for size in p.numbers("min_size")], step / height
    offset, steps = p.number("offset", 0.5) if step else 0.5, step or None
    return _add_prior_boxes(layer, "PriorBox", step_h=steps, step_w=steps, offset=offset, **given)


def convert_prior_box_clustered(layer: OvLayer) -> Value:
    p = layer.attrs
    steps = {key: p.number(key, 0) or p.number("step", 0) or None for key in ("step_h", "step_w")}
    image = {name: layer.is_legacy and p.integer(name, 0) or None for name in ("img_h", "img_w")}
    return _add_prior_boxes(layer, "PriorBoxClustered", **steps, **image)


def convert_proposal(layer: OvLayer) -> list[Value]:
    attrs = _read_attributes(layer, "Proposal")
    return layer.net.ops("Proposal", min(2, max(1, layer.used_outputs)), *layer.inputs(3), **attrs)


def convert_roi_pooling(layer: OvLayer) -> Value:
    p = layer.attrs
    if "pooled_h" in p:
        return convert_to_own_op(layer, "ROIPooling", 2)
    height, width = p.integers(p.first_present("output_size", "output_roi"))
    return convert_to_own_op(layer, "ROIPooling", 2, pooled_h=height, pooled_w=width)


def convert_psroi_pooling(layer: OvLayer) -> Value:
    if "deformable" in layer.attrs.text("mode", ""):
        raise Opaque("it is deformable")
    return convert_to_own_op(layer, "PSROIPooling", 2)


def convert_reorg_yolo(layer: OvLayer) -> Value:
    return convert_to_own_op(layer, "ReorgYolo", 1, stride=layer.attrs.integers("stride")[0])


def convert_ctc_decoder(layer: OvLayer) -> Value:
    """Convert CTCGreedyDecoder. With no mask, every time step counts."""
    net, (scores, *mask) = layer.net, layer.inputs(1, 2)
    mask = mask or [net.op("Expand", np.ones((), "f"), net.op("Shape", scores, end=2))]
    return net.op("CTCGreedyDecoder", scores, *mask, **_read_attributes(layer, "CTCGreedyDecoder"))


def convert_ctc_seq_len(layer: OvLayer) -> list[Value]:
    """Convert CTCGreedyDecoderSeqLen to our CTCGreedyDecoder, with a mask made from the lengths.

    Its scores are [N, T, C], and it gives integers: the classes, and how many there are.
    """
    net, (_, lengths, *blank), scores = layer.net, layer.inputs(2, 3), layer.data_input
    if blank and layer.input_ints(2, lambda: [-1])[0] + 1 not in (0, lower.numel(scores, 2)):
        raise Opaque("its blank is not the last class")
    steps = net.op("Gather", net.op("Shape", scores), np.array(1, np.int64))
    times = net.op("Unsqueeze", net.op("Range", np.array(0, np.int64), steps, 1), [1])
    mask = lower.cast(net, net.op("Less", times, lower.cast(net, lengths, "int64")), "float32")
    by_time = net.op("Transpose", scores, perm=[1, 0, 2])
    merge = layer.attrs.flag("merge_repeated", True)
    classes = net.op("Flatten", net.op("CTCGreedyDecoder", by_time, mask, ctc_merge_repeated=merge))
    is_class = net.op("Greater", classes, -1)
    found = lower.cast(net, is_class, layer.dtype_attr("sequence_length_type", "i32"))
    classes = lower.cast(net, classes, layer.dtype_attr("classes_index_type", "i32"))
    return [classes, net.op("ReduceSum", found, [1], keepdims=0)]


_BOTH: dict[str, Converter] = {
    "CTCGreedyDecoder": convert_ctc_decoder,
    "DetectionOutput": convert_detection_output,
    "PriorBox": convert_prior_box,
    "PriorBoxClustered": convert_prior_box_clustered,
    "Proposal": convert_proposal,
    "PSROIPooling": convert_psroi_pooling,
    "RegionYolo": partial(convert_to_own_op, kind="RegionYolo", operands=1),
    "ReorgYolo": convert_reorg_yolo,
    "ROIPooling": convert_roi_pooling,
}
LEGACY: dict[str, Converter] = {**_BOTH, "CTCDecoder": convert_ctc_decoder}
CURRENT: dict[str, Converter] = {**_BOTH, "CTCGreedyDecoderSeqLen": convert_ctc_seq_len}
