"""Folds prior boxes, which depend only on shapes, into constants."""

from __future__ import annotations

import numpy as np

from graphscope.base.errors import GraphscopeError, brief_error
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ir.types import Array, Type, byte_size, dtype_name, numpy_dtype, static_shape
from graphscope.ops.folding.budget import charge_budget
from graphscope.ops.inference.shape_values import is_concrete
from graphscope.ops.inference.single_op import infer_op
from graphscope.ops.inference.whole_graph import InferredTypes
from graphscope.ops.own import is_layer
from graphscope.ops.runtime.interpret import run_op
from graphscope.passes.folding import size_refusal
from graphscope.passes.prepare import update_types
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import graph_pass


@graph_pass("fold-priors", stage="simplify")
def fold_priors(ed: Editor) -> None:
    """Turn each PriorBox into a constant, and drop the ops that only gave it a shape."""
    priors = [op for op in ed.graph.ops() if is_layer(op) and op.kind.startswith("PriorBox")]
    if not priors:
        return
    inferred = update_types(ed)
    for op in priors:
        boxes = _compute_boxes(ed.graph, op, inferred)
        with ed.step("fold-prior", op):
            if isinstance(boxes, Refusal):
                ed.refuse(boxes)
                continue
            ed.mutator.replace_uses(op.outputs[0], ed.builder(op).const(boxes, op.name))
            ed.mutator.remove_if_unused(ed.graph.op(op.id))


def _compute_boxes(graph: Graph, op: Op, inferred: InferredTypes) -> Array | Refusal:
    """Compute a PriorBox from its operands' shapes, or return why that cannot be done."""
    operands = []
    try:
        for value in map(graph.value, op.inputs):
            shape, constant = value.shape or (), graph.constant(value)
            if len(shape) == 1:  # it holds the sizes
                data = constant.array() if constant else inferred.data.get(value.id)
            elif sizes := static_shape(shape[2:]):
                if refusal := size_refusal([Type("uint8", sizes)], "its grid"):
                    return refusal
                zero = np.zeros((), numpy_dtype(value.dtype or "float32"))
                data = np.broadcast_to(zero, (1, 1, *sizes))
            else:
                data = None
            if data is None or not is_concrete(data):
                text = f"the height and width of {value.name} are not fixed; --shape fixes them"
                return Refusal("unknown-shape", text)
            operands.append(data)
        types = [Type(dtype_name(data), data.shape) for data in operands]
        results = infer_op(graph, op, types, dict(enumerate(operands))) or []
        size = sum(byte_size(type_) or 0 for type_ in results)
        refusal = size_refusal(results) or charge_budget(graph, size)
        return refusal or run_op(graph, op, operands)[0]
    except GraphscopeError as error:
        return Refusal("cannot-compute", brief_error(error))
