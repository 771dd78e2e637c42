"""Keeps an export from contradicting onnx's own shape inference.

We infer the sizes that runtimes produce. For a few ops onnx infers others (see `ops.corrections`),
and `onnx.checker` refuses a model that declares the true size there.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from onnx import GraphProto, ModelProto, ValueInfoProto, shape_inference

from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.ir.types import static_shape
from graphscope.ops.kernels.windows import window_axes

_POOLS_AGREE_FROM = 22  # the opset
_MAX_READ_ELEMENTS = 1024  # shape inference reads the data of no larger constant


def respell_for_checker(graph: Graph, op: Op) -> Op:
    """Return an equivalent op whose output sizes onnx infers as runtimes do; mostly `op` itself."""
    return _without_empty_scales(graph, _with_undisputed_windows(graph, op))


def _with_undisputed_windows(graph: Graph, op: Op) -> Op:
    """Respell a `ceil_mode` pool's padding, if onnx would count a window that runtimes drop.

    Leaving that size undeclared is not enough, since constants may have been folded from it.
    """
    is_pool = op.qualified_kind in ("AveragePool", "LpPool", "MaxPool")
    if not (is_pool and op.attr("ceil_mode")) or (graph.opset() or 0) >= _POOLS_AGREE_FROM:
        return op
    sizes = static_shape((graph.value(op.inputs[0]).shape or ())[2:])
    if not sizes or (auto_pad := op.attr("auto_pad", "NOTSET")).startswith("SAME"):
        return op
    kernel, strides = op.attr("kernel_shape"), op.attr("strides")
    dilations, pads = op.attr("dilations"), op.attr("pads")
    try:
        axes = window_axes(sizes, kernel, strides, dilations, pads, auto_pad, 1)
    except (ValueError, ArithmeticError, LookupError):  # an invalid op is saved as it is
        return op
    # How far the last window reaches past the padding. It is negative if a window was dropped.
    overhangs = [
        (a.windows - 1) * a.stride + (a.kernel - 1) * a.dilation + 1 - (a.before + a.size + a.after)
        for a in axes
    ]
    if min(overhangs) >= 0:
        return op
    # Pad more and drop ceil_mode; or, where more padding would count in an average, pad less.
    keeps_ceil_mode = bool(op.attr("count_include_pad")) and max(overhangs) > 0
    change = min if keeps_ceil_mode else max
    ends = [axis.after + change(0, each) for axis, each in zip(axes, overhangs, strict=True)]
    if not all(0 <= end < axis.kernel for axis, end in zip(axes, ends, strict=True)):
        return op
    pads = (*(axis.before for axis in axes), *ends)
    settings = {"auto_pad": "NOTSET", "ceil_mode": int(keeps_ceil_mode), "pads": pads}
    return replace(op, attrs={**op.attrs, **settings})


def _without_empty_scales(graph: Graph, op: Op) -> Op:
    """Omit the empty `scales` of a Resize to `sizes`, as opset 13 and later ask.

    In a body, onnx cannot see that a constant from outside is empty, and takes both to be given.
    """
    if op.qualified_kind != "Resize" or op.body == ROOT or (graph.opset() or 0) < 13:
        return op
    scales = graph.constant(op.inputs[2]) if len(op.inputs) > 3 else None
    if scales is None or scales.size:
        return op
    return replace(op, inputs=(*op.inputs[:2], None, *op.inputs[3:]))


def drop_disputed_sizes(model: ModelProto) -> None:
    """Leave each size undeclared for which onnx infers another number."""
    try:
        inferred = shape_inference.infer_shapes(_without_weights_or_known_shapes(model))
    except (shape_inference.InferenceError, ValueError):
        return  # the model is invalid for another reason, and can still be saved
    for ours, theirs in zip(_graphs(model.graph), _graphs(inferred.graph), strict=True):
        their_results = {info.name: info for info in _results(theirs)}
        for info in (info for info in _results(ours) if info.name in their_results):
            _drop_disputed(info, their_results[info.name])


def _drop_disputed(ours: ValueInfoProto, theirs: ValueInfoProto) -> None:
    our_type, their_type = ours.type.tensor_type, theirs.type.tensor_type
    if not (our_type.HasField("shape") and their_type.HasField("shape")):
        return
    if len(our_type.shape.dim) != len(their_type.shape.dim):
        our_type.ClearField("shape")
        return
    for our, their in zip(our_type.shape.dim, their_type.shape.dim, strict=True):
        if our.HasField("dim_value") and their.HasField("dim_value"):
            if our.dim_value != their.dim_value:
                our.ClearField("dim_value")


def _without_weights_or_known_shapes(model: ModelProto) -> ModelProto:
    """A light copy that declares shapes only for what onnx cannot infer: other domains' ops."""
    graph = model.graph
    light = GraphProto(
        node=graph.node, input=graph.input, output=graph.output, value_info=graph.value_info
    )
    for tensor in graph.initializer:
        if math.prod(tensor.dims) <= _MAX_READ_ELEMENTS:
            light.initializer.append(tensor)
        else:
            light.initializer.add(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
    for body in _graphs(light):
        standard = {name for node in body.node if not node.domain for name in node.output}
        for info in (info for info in _results(body) if info.name in standard):
            if info.type.HasField("tensor_type"):
                info.type.tensor_type.ClearField("shape")
    return ModelProto(
        ir_version=model.ir_version,
        opset_import=model.opset_import,
        functions=model.functions,
        graph=light,
    )


def _results(graph: GraphProto) -> list[ValueInfoProto]:
    return [*graph.value_info, *graph.output]


def _graphs(root: GraphProto) -> Iterator[GraphProto]:
    graphs = [root]
    for graph in graphs:
        yield graph
        for attribute in (each for node in graph.node for each in node.attribute):
            graphs += [attribute.g] if attribute.HasField("g") else attribute.graphs
