"""onnx's reference kernels, for the long tail of ops that have no kernel of ours."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import TypeProto, helper
from onnx.defs import SchemaError
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import RuntimeContextError
from onnx.reference.ops import load_op

from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.types import Type, dtype_name, is_tensor, numpy_dtype
from graphscope.ops import proto
from graphscope.ops.inference.single_op import InferenceError, infer_op
from graphscope.ops.kernels.table import dtype_from_code, upcast
from graphscope.ops.kernels.text import cast_text

# The reference would keep their running totals in float16, where 2048 + 1 is 2048.
_ACCUMULATING = frozenset({"CumProd", "CumSum", "Einsum", "Mean", "ReduceProd", "Sum"})


def has_reference_kernel(kind: str) -> bool:
    """Whether onnx's reference evaluator implements a standard op of this kind."""
    try:
        load_op("", kind, evaluator_cls=ReferenceEvaluator)
    except RuntimeContextError:
        return True  # it is a function of other ops, expanded once the operand types are known
    except (NotImplementedError, RuntimeError, SchemaError):
        return False
    return True


def reference_kernel(graph: Graph, op: Op) -> Callable[[Sequence[Any]], Sequence[Any]] | None:
    """A kernel that runs the op in onnx's reference evaluator, or None if that cannot."""
    node = proto.standalone_node(graph, op)
    if op.qualified_kind == "RoiAlign" and (graph.opset("") or 0) < 16:
        # The reference would apply the default of the attribute that version 16 added.
        mode = helper.make_attribute("coordinate_transformation_mode", "output_half_pixel")
        node.attribute.append(mode)
    wanted = [name for name in node.output if name]
    inputs = [
        helper.make_value_info(name, proto.type_to_proto(*type_))
        for name, type_ in zip(node.input, graph.types(op.inputs), strict=True)
        if name
    ]
    outputs = [helper.make_value_info(name, TypeProto()) for name in wanted]
    try:
        evaluator = ReferenceEvaluator(
            helper.make_graph([node], op.kind, inputs, outputs), opsets=dict(graph.model.opsets)
        )
    except (RuntimeError, ValueError, TypeError, LookupError):  # no kernel, or a bad attribute
        return None
    result_dtypes: dict[tuple[str | None, ...], list[str | None]] = {}

    def run(operands: Sequence[Any]) -> Sequence[Any]:
        if op.kind in ("Cast", "CastLike"):
            target = dtype_from_code(op.attrs["to"]) if op.kind == "Cast" else operands[1].dtype
            if target.kind == "O" or dtype_name(operands[0]) == "string":
                return [cast_text(operands[0], target)]
        feeds = {name: operand for name, operand in zip(node.input, operands, strict=True) if name}
        if op.kind in _ACCUMULATING:
            feeds = {name: upcast(operand) for name, operand in feeds.items()}
        with warnings.catch_warnings(action="ignore"):
            named = dict(zip(wanted, evaluator.run(None, feeds), strict=True))
        dtypes = tuple(dtype_name(x) if isinstance(x, np.ndarray) else None for x in operands)
        if dtypes not in result_dtypes:
            result_dtypes[dtypes] = _specified_dtypes(graph, op, dtypes)
        return [
            _cast_result(named.get(name), dtype)
            for name, dtype in zip(node.output, result_dtypes[dtypes], strict=True)
        ]

    return run


def _specified_dtypes(graph: Graph, op: Op, operands: Sequence[str | None]) -> list[str | None]:
    """The dtypes that the specification gives the op's results, for these operand dtypes."""
    try:
        types = infer_op(graph, op, [Type(dtype) for dtype in operands], {})
    except InferenceError:
        types = None
    return [type_.dtype for type_ in types] if types else [None] * len(op.outputs)


def _cast_result(result: Any, dtype: str | None) -> Any:
    """Cast a tensor result to its specified dtype.

    Some reference kernels let numpy widen their result.
    """
    if dtype and is_tensor(dtype) and isinstance(result, np.ndarray | np.generic):
        return np.asarray(result).astype(numpy_dtype(dtype), copy=False)
    return result
