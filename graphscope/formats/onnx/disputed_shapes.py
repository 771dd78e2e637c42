"""Keeps an export from contradicting onnx's own shape inference.

We infer the sizes that runtimes produce. For a few ops onnx infers others (see `ops.corrections`),
and `onnx.checker` refuses a model that declares the true size there.
"""

from __future__ import annotations

import math
from dataclasses import replace

from onnx import GraphProto, ModelProto, ValueInfoProto, shape_inference

from graphscope.formats.onnx.limits import all_graphs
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
    after = [axis.after + change(0, each) for axis, each in zip(axes, overhangs, strict=True)]
    if not all(0 <= end < axis.kernel for axis, end in zip(axes, after, strict=True)):
        return op
    pads = (*(axis.before for axis in axes), *after)
    attrs = {"auto_pad": "NOTSET", "ceil_mode": int(keeps_ceil_mode), "pads": pads}
    return replace(op, attrs={**op.attrs, **attrs})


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
    for body, checked in zip(all_graphs(model.graph), all_graphs(inferred.graph), strict=True):
        inferred_results = {info.name: info for info in _declared_results(checked)}
        for info in (info for info in _declared_results(body) if info.name in inferred_results):
            _drop_disputed(info, inferred_results[info.name])


def _drop_disputed(declared: ValueInfoProto, checked: ValueInfoProto) -> None:
    """Clear the dimensions, or the whole shape, on which a declaration and onnx disagree."""
    declared_type, inferred_type = declared.type.tensor_type, checked.type.tensor_type
    if not (declared_type.HasField("shape") and inferred_type.HasField("shape")):
        return
    if len(declared_type.shape.dim) != len(inferred_type.shape.dim):
        declared_type.ClearField("shape")
        return
    for dim, other in zip(declared_type.shape.dim, inferred_type.shape.dim, strict=True):
        if dim.HasField("dim_value") and other.HasField("dim_value"):
            if dim.dim_value != other.dim_value:
                dim.ClearField("dim_value")


def _without_weights_or_known_shapes(model: ModelProto) -> ModelProto:
    """Copy a model without its large weights, and without the shapes that onnx can infer.

    Only the results of other domains' ops keep their declared shapes.
    """
    graph = model.graph
    light = GraphProto(
        node=graph.node, input=graph.input, output=graph.output, value_info=graph.value_info
    )
    for tensor in graph.initializer:
        if math.prod(tensor.dims) <= _MAX_READ_ELEMENTS:
            light.initializer.append(tensor)
        else:
            light.initializer.add(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
    for body in all_graphs(light):
        standard = {name for node in body.node if not node.domain for name in node.output}
        for info in (info for info in _declared_results(body) if info.name in standard):
            if info.type.HasField("tensor_type"):
                info.type.tensor_type.ClearField("shape")
    return ModelProto(
        ir_version=model.ir_version,
        opset_import=model.opset_import,
        functions=model.functions,
        graph=light,
    )


def _declared_results(graph: GraphProto) -> list[ValueInfoProto]:
    """Return the declarations of a graph's intermediate values and outputs."""
    return [*graph.value_info, *graph.output]
