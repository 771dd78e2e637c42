"""Converters for the layers that forks of Caffe added for SSD, Faster R-CNN, R-FCN and YOLO."""

from __future__ import annotations

from typing import Any

from graphscope.formats.caffe.layer import CaffeLayer, Converter
from graphscope.formats.caffe.prototxt import Message
from graphscope.formats.layered import lowerings as lower
from graphscope.formats.layered.net import Opaque
from graphscope.ir.records import Value


def convert_prior_box(layer: CaffeLayer) -> Value:
    """Convert PriorBox; with `width` and `height` lists it becomes PriorBoxClustered."""
    p = layer.params("prior_box_param")
    grid = _read_fields(p, clip=False, offset=0.5) | {"variance": p.numbers("variance") or [0.1]}
    for side in "hw":
        grid[f"step_{side}"] = p.number(f"step_{side}", p.number("step", 0)) or None
        grid[f"img_{side}"] = p.integer(f"img_{side}", p.integer("img_size", 0)) or None
    flip = p.flag("flip", True)
    if "width" in p:
        sizes = _read_lists(p, "width height")
        return layer.net.op("PriorBoxClustered", *layer.inputs(2), **sizes, **grid)
    sizes = _read_lists(p, "min_size max_size aspect_ratio fixed_size fixed_ratio density")
    return lower.prior_boxes(layer.net, "PriorBox", layer.inputs(2), flip=flip, **sizes, **grid)


def _read_lists(p: Message, names: str) -> dict[str, Any]:
    """Read the named repeated fields as attributes, with None for an absent one."""
    return {name: p.numbers(name) or None for name in names.split()}


def _read_fields(p: Message, **defaults: bool | int | float) -> dict[str, Any]:
    """Read the named fields as attributes, each with the type of its default."""
    getters: dict[type, Any] = {bool: p.flag, int: p.integer, float: p.number}
    return {name: getters[type(default)](name, default) for name, default in defaults.items()}


def convert_detection_output(layer: CaffeLayer) -> Value:
    """Convert SSD's DetectionOutput to our op of that name.

    A fourth bottom is the image, to draw on. RefineDet's has five.
    """
    p, bottoms = layer.params("detection_output_param"), layer.inputs(3, 5)
    nms, refined = p.child("nms_param"), len(bottoms) == 5
    if not p.flag("normalized_bbox", True):
        raise Opaque("its boxes are in pixels, as only OpenCV defines")
    return layer.net.op(
        "DetectionOutput",
        *(bottoms if refined else bottoms[:3]),
        num_classes=p.integer("num_classes"),
        **_read_fields(p, background_label_id=0, share_location=True),
        code_type=p.choice("code_type", "CORNER CENTER_SIZE CORNER_SIZE", "CORNER", first=1),
        **_read_fields(p, variance_encoded_in_target=False, confidence_threshold=float("-inf")),
        **_read_fields(nms, top_k=-1, nms_threshold=0.3),
        eta=nms.number("eta") if "eta" in nms else None,
        keep_top_k=p.integer("keep_top_k", -1),
        clip_before_nms=p.flag("clip") or None,
        objectness_score=p.number("objectness_score", 0.01) if refined else None,
    )


def convert_proposal(layer: CaffeLayer) -> list[Value]:
    p = layer.params("proposal_param")
    attrs = _read_fields(p, base_size=16, feat_stride=16, min_size=16)
    attrs["ratio"] = p.numbers("ratio") or [0.5, 1.0, 2.0]
    attrs["scale"] = p.numbers("scale") or [8.0, 16.0, 32.0]
    attrs |= _read_fields(p, pre_nms_topn=6000, post_nms_topn=300, nms_thresh=0.7)
    return layer.net.ops("Proposal", len(layer.tops), *layer.inputs(3), **attrs)


def convert_roi_pooling(layer: CaffeLayer) -> Value:
    p = layer.params("roi_pooling_param")
    sizes: dict[str, Any] = {name: p.integer(name) for name in ("pooled_h", "pooled_w")}
    scale = p.number("spatial_scale", 1.0)
    return layer.net.op("ROIPooling", *layer.inputs(2), spatial_scale=scale, **sizes)


def convert_psroi_pooling(layer: CaffeLayer) -> Value:
    p = layer.params("psroi_pooling_param")
    sizes: dict[str, Any] = {name: p.integer(name) for name in ("output_dim", "group_size")}
    scale = p.number("spatial_scale")
    return layer.net.op("PSROIPooling", *layer.inputs(2), spatial_scale=scale, **sizes)


def convert_region_yolo(layer: CaffeLayer) -> Value:
    p = layer.params("region_yolo_param")
    flat = layer.message.child("flatten_param")
    p.accessed.add("anchors")  # they matter only to what decodes the result
    attrs = _read_fields(p, coords=4, classes=20, num=1, do_softmax=True)
    attrs |= {"mask": p.integers("mask") or None, **_read_fields(flat, axis=1, end_axis=-1)}
    return layer.net.op("RegionYolo", layer.x, **attrs)


def convert_reorg_yolo(layer: CaffeLayer) -> Value:
    p = layer.params("reorg_yolo_param", "reorg_param")
    if p.flag("reverse"):
        raise Opaque("it is reversed")
    return layer.net.op("ReorgYolo", layer.x, stride=p.integer("stride", 2))


def convert_ctc_decoder(layer: CaffeLayer) -> Value:
    merge = layer.params("ctc_decoder_param").flag("ctc_merge_repeated", True)
    return layer.net.op("CTCGreedyDecoder", *layer.inputs(2), ctc_merge_repeated=merge)


CONVERTERS: dict[str, Converter] = {
    "CTCDecoder": convert_ctc_decoder,
    "CTCGreedyDecoder": convert_ctc_decoder,
    "DetectionOutput": convert_detection_output,
    "PriorBox": convert_prior_box,
    "PriorBoxClustered": convert_prior_box,
    "Proposal": convert_proposal,
    "PSROIPooling": convert_psroi_pooling,
    "RegionYolo": convert_region_yolo,
    "Reorg": convert_reorg_yolo,
    "ReorgYolo": convert_reorg_yolo,
    "ROIPooling": convert_roi_pooling,
}
