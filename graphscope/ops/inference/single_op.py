"""Type inference for one op: the types of its results, from those of its operands."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from graphscope.base.errors import GraphscopeError, WeightsError, brief_error
from graphscope.base.limits import MAX_RANK
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op, RawAttr
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, Shape, Type, format_shape
from graphscope.ops.dialects import dialect_of
from graphscope.ops.inference.corrections import correct_result_types
from graphscope.ops.inference.operand_checks import check_operands
from graphscope.ops.layers.base import LayerOp

if TYPE_CHECKING:
    from onnx import NodeProto, TypeProto

SMALL_SIZE = 64  # elements. Operands that decide a shape (axes, pads, scales) are no larger.
# Ops that are given their result's sizes, and by which operand.
SIZES_OPERAND = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Resize": 3}
_MAX_KNOWN = 20_000
_known: dict[Hashable, list[Type] | None] = {}


class InferenceError(GraphscopeError):
    """The op does not accept these operands."""


def small_constants(graph: Graph, op: Op) -> dict[int, Array]:
    """The data of the op's small constant operands, which may decide a shape, by position."""
    found = {}
    for index, value in enumerate(op.operands):
        tensor = graph.constant(value)
        is_small = tensor and tensor.size <= SMALL_SIZE and len(tensor.shape) <= 1
        if tensor and is_small and tensor.dtype != "string":
            with suppress(WeightsError):
                found[index] = tensor.array()
    return found


def infer_op(
    graph: Graph, op: Op, types: Sequence[Type], data: Mapping[int, Array]
) -> list[Type] | None:
    """Infer a type for each output of an op without bodies, or None if nothing can be said.

    `data` holds the operands that are constant, by position. Raises InferenceError.
    """
    # A model's layers repeat, and so do its snapshots, while a call of onnx takes 50 µs.
    is_large = (
        any(x.size > SMALL_SIZE or x.dtype.hasobject for x in data.values()) if data else False
    )
    if is_large or any(isinstance(value, Tensor | RawAttr) for value in op.attrs.values()):
        return _infer_op(graph, op, types, data)
    key = (
        (op.kind, op.domain, graph.model.opsets, repr(op.attrs), *types),
        tuple([value is None for value in op.inputs + op.outputs]),
        tuple([(n, x.dtype, x.shape, x.tobytes()) for n, x in data.items()]),
    )
    try:
        results = _known[key]
    except KeyError:
        if len(_known) > _MAX_KNOWN:
            _known.clear()
        results = _known[key] = _infer_op(graph, op, types, data)
    return None if results is None else list(results)


def _infer_op(
    graph: Graph, op: Op, types: Sequence[Type], data: Mapping[int, Array]
) -> list[Type] | None:
    """Do what `infer_op` does, without looking at what it has done before."""
    import onnx
    from onnx import numpy_helper

    from graphscope.ops import proto

    dialect = dialect_of(op)
    schema = dialect.schema(graph, op)
    known = all(t.dtype for t, value in zip(types, op.operands, strict=True) if value is not None)
    if schema is None or not known:
        return None
    if layer_class := dialect.layer_class(op):
        return _check_result_shapes(_infer_layer(layer_class, op, types, data))
    _check_sizes_operand(op, types)
    op = dialect.for_inference(op, schema)
    node = proto.standalone_node(graph, op)
    operands = {name: proto.type_to_proto(*t) for name, t in zip(node.input, types, strict=True)}
    operands.pop("", None)
    constants = {f"i{index}": numpy_helper.from_array(array) for index, array in data.items()}
    try:
        if schema.has_type_and_shape_inference_function:
            results = onnx.shape_inference.infer_node_outputs(
                schema, node, operands, constants, opset_imports=proto.opset_protos(graph)
            )
        else:  # defined by a function, which only whole-model inference expands
            results = _infer_as_model(graph, node, operands)
        found = [proto.type_from_proto(results.get(name, onnx.TypeProto())) for name in node.output]
        check_operands(op, types, found)
        found = correct_result_types(op, types, data, [*map(_without_invented_symbols, found)])
    except Exception as error:  # onnx raises several unrelated types for a malformed node
        raise InferenceError(re.sub(r"\[\w+Error\] ", "", brief_error(error))) from None
    return _check_result_shapes(found)


def check_shape(shape: Shape | None) -> None:
    """Raise InferenceError if no tensor could have this shape.

    onnx lets sizes overflow 64 bits, and allocates for any rank.
    """
    if len(shape or ()) > MAX_RANK:
        raise InferenceError(f"its result would have rank {len(shape or ()):,}, over {MAX_RANK}")
    sizes = [dim for dim in shape or () if isinstance(dim, int) and dim]
    if min(sizes, default=0) < 0 or math.prod(sizes) >= 1 << 63:
        raise InferenceError(f"its result would have the impossible shape {format_shape(shape)}")


def _check_result_shapes(results: list[Type]) -> list[Type]:
    """Return `results` once each has passed `check_shape`."""
    for type_ in results:
        check_shape(type_.shape)
    return results


def _check_sizes_operand(op: Op, types: Sequence[Type]) -> None:
    """Raise InferenceError if the operand that lists the result's sizes is over the rank limit."""
    position = SIZES_OPERAND.get(op.qualified_kind, len(types))
    for length in (types[position].shape or ()) if position < len(types) else ():
        if isinstance(length, int) and length > MAX_RANK:
            raise InferenceError(f"its result would have rank {length:,}, over {MAX_RANK}")


def _infer_layer(
    layer_class: type[LayerOp], op: Op, types: Sequence[Type], data: Mapping[int, Array]
) -> list[Type]:
    """Infer a layer's result types with its own class. Raises InferenceError."""
    try:
        results = layer_class.from_attributes(op.attrs).infer_types(types, data)
    except ValueError as error:
        raise InferenceError(str(error)) from None
    if None in op.inputs or len(op.outputs) > len(results):
        raise InferenceError("an operand is omitted, or it has too many results")
    return results[: len(op.outputs)]


def _infer_as_model(
    graph: Graph, node: NodeProto, operands: Mapping[str, TypeProto]
) -> dict[str, TypeProto]:
    """Infer a node's output types by running onnx's inference on a model of that one node."""
    from onnx import helper, shape_inference

    from graphscope.ops import proto

    inputs = [helper.make_value_info(name, type_) for name, type_ in operands.items()]
    body = helper.make_graph([node], "op", inputs, [])
    model = helper.make_model(body, opset_imports=proto.opset_protos(graph))
    return {info.name: info.type for info in shape_inference.infer_shapes(model).graph.value_info}


def _without_invented_symbols(type_: Type) -> Type:
    """The type with onnx's generated `unk__N` dimensions made unknown.

    onnx numbers them afresh in each call, so they would clash.
    """
    if type_.shape is None:
        return type_
    dims = (None if str(dim).startswith("unk__") else dim for dim in type_.shape)
    return Type(type_.dtype, tuple(dims))
