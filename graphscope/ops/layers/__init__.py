"""Layers of Caffe and OpenVINO that ONNX lacks, as ops of our own domain."""

from __future__ import annotations

from graphscope.ops.layers.base import Layer
from graphscope.ops.layers.ctc import CTCGreedyDecoder
from graphscope.ops.layers.detection import DetectionOutput
from graphscope.ops.layers.norms import MVN, NormalizeL2
from graphscope.ops.layers.priors import PriorBox, PriorBoxClustered
from graphscope.ops.layers.proposal import Proposal
from graphscope.ops.layers.quantize import FakeQuantize
from graphscope.ops.layers.roi import PSROIPooling, ROIPooling
from graphscope.ops.layers.yolo import RegionYolo, ReorgYolo

LAYERS: dict[str, type[Layer]] = {
    layer.__name__: layer
    for layer in (
        CTCGreedyDecoder,
        DetectionOutput,
        FakeQuantize,
        MVN,
        NormalizeL2,
        PriorBox,
        PriorBoxClustered,
        Proposal,
        PSROIPooling,
        RegionYolo,
        ReorgYolo,
        ROIPooling,
    )
}
