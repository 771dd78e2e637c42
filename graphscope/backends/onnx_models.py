"""Exports ops and islands as ONNX models, for the backends whose runtimes read those."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from graphscope.base.errors import GraphscopeError
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op, Value
from graphscope.ir.types import Array, Type, rank_only, static_shape
from graphscope.ops.inference.single_op import SIZES_OPERAND
from graphscope.ops.inference.whole_graph import infer_graph
from graphscope.ops.layers import LAYERS
from graphscope.ops.own import is_graphscope_op

if TYPE_CHECKING:
    from onnx import ModelProto


def exported_layers() -> set[str]:
    """Return our layers that export as ONNX functions, which any ONNX runtime can run."""
    from graphscope.ops.expansions import has_expansion

    return set(filter(has_expansion, LAYERS))


def single_op_model(
    graph: Graph, op: Op, operands: Mapping[int, Type | Array], ir_version: int
) -> ModelProto:
    """Make a model of one op, to ask a runtime whether it can load it.

    `operands` are by position: the type of an input, or the data of a constant. The model holds no
    names, so equal ops give equal bytes.
    """
    from onnx import helper, numpy_helper

    from graphscope.ops import proto
    from graphscope.ops.expansions import FunctionLibrary

    node, functions = proto.standalone_node(graph, replace(op, name="")), FunctionLibrary(graph)
    if is_graphscope_op(op):
        node.op_type = functions.define(op)
    inputs, constants = [], []
    params = _resize_param_types(graph, op, {})
    for position, operand in operands.items():
        if isinstance(operand, Type) and position in params:
            operand, tensor = params[position], graph.constant(op.inputs[position])
            if tensor and not tensor.size:  # only as a constant does it count as omitted
                operand = tensor.array()
        if isinstance(operand, Type):
            inputs.append(helper.make_value_info(f"i{position}", proto.type_to_proto(*operand)))
        else:
            constants.append(numpy_helper.from_array(operand, f"i{position}"))
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    model = helper.make_model(
        helper.make_graph([node], "probe", inputs, outputs, constants),
        opset_imports=proto.opset_protos(graph),
        ir_version=ir_version,
    )
    functions.add_to(model)
    return model


def with_types(island: Graph, types: Mapping[int, Type]) -> Graph:
    """Copy an island with these types, by value id, and with no shapes on its ops' results.

    The operands of our own ops keep their ranks, which the functions for those ops are written for.
    The roi, scales and sizes of a Resize keep their lengths.
    """
    graph = island.copy()
    ranked = {value for op in graph.ops() if is_graphscope_op(op) for value in op.inputs}
    # In bodies too, or a runtime would reject a branch that these sizes never take.
    results = (graph.value(v) for op in graph.ops() for v in op.outputs if v is not None)
    loose = {v.id: rank_only(v.type) if v.id in ranked else Type(v.dtype) for v in results}
    _set_types(graph, {**loose, **types})
    resizes = [op for op in island.ops() if op.qualified_kind == "Resize"]
    # The runtime may work out a rank from the inputs that the model itself left open.
    unranked = any(island.value(op.inputs[0]).shape is None for op in resizes)
    inferred = infer_graph(graph).types if unranked else {}
    for op in resizes:
        for position, type_ in _resize_param_types(island, op, inferred).items():
            _set_types(graph, {graph.value(graph.outer_value(op.inputs[position])).id: type_})
    return graph


def _set_types(graph: Graph, types: Mapping[int, Type]) -> None:
    """Overwrite the types of values, by id, outside any step."""
    for key, type_ in types.items():
        graph.store.write("value", key, Value(key, graph.value(key).name, *type_))


def _resize_param_types(graph: Graph, op: Op, inferred: Mapping[int, Type]) -> dict[int, Type]:
    """Return the types of a Resize's roi, scales and sizes, by position, if of known length.

    ONNX Runtime takes `sizes` of unknown length to be empty, and `scales` of unknown length to be
    given, and then does not load the op. The lengths follow from the rank, so suit any input size.
    """
    if op.qualified_kind != "Resize":
        return {}
    x, sizes = graph.value(op.inputs[0]), SIZES_OPERAND["Resize"]
    types = {n: graph.value(v).type for n, v in enumerate(op.inputs) if n and v is not None}
    known = {n: type_ for n, type_ in types.items() if static_shape(type_.shape) is not None}
    axes = op.attr("axes") or x.shape or inferred.get(x.id, Type()).shape
    has_scales = sizes - 1 in types and types[sizes - 1].shape != (0,)
    if sizes in types and axes and not has_scales:
        known.setdefault(sizes, Type("int64", (len(axes),)))
    return known


@contextmanager
def exported(graph: Graph) -> Iterator[ModelProto | Path]:
    """Export a graph as a model, or as a temporary file if it is too large for one protobuf."""
    from graphscope.formats.onnx.writer import model_from_graph, needs_external_data, save_model

    if not needs_external_data(graph):
        yield model_from_graph(graph)
        return
    with tempfile.TemporaryDirectory(prefix="graphscope-", ignore_cleanup_errors=True) as folder:
        save_model(graph, Path(folder, "island.onnx"))
        yield Path(folder, "island.onnx")


@contextmanager
def wrap_errors(runtime: str, error_text: Callable[[Exception], str]) -> Iterator[None]:
    """Re-raise a runtime's own exceptions as GraphscopeErrors that name the runtime."""
    try:
        yield
    except GraphscopeError:
        raise
    except Exception as error:  # a runtime's exception types share no base of their own
        raise GraphscopeError(f"{runtime} failed: {error_text(error)}.") from None
