"""Whether an op processes the items of a batch independently.

A value is *batched* if its first axis holds the items' rows, one item after another. An op that is
not known to keep the items independent is taken to mix them.
"""

from __future__ import annotations

from collections.abc import Sequence

from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ops.inference.single_op import InferenceError, infer_op, small_constants
from graphscope.ops.operands import NotConstant, attr_or_operand
from graphscope.ops.own import standard_kind
from graphscope.ops.schema import effective_attribute

_ELEMENTWISE = frozenset(
    """Abs Acos Acosh Add And Asin Asinh Atan Atanh Cast Ceil Celu Clip Cos Cosh Div Elu Equal Erf
    Exp FakeQuantize Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN
    LeakyRelu Less LessOrEqual Log Max Mean Min Mish Mod Mul Neg Not Or Pow PRelu Reciprocal Relu
    Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Swish Tan Tanh
    ThresholdedRelu Where Xor""".split()
)
# Only their first operand is data, and they never look along its first axis.
_PER_ROW = frozenset(
    """AveragePool BatchNormalization Conv ConvTranspose DepthToSpace GlobalAveragePool
    GlobalMaxPool GroupNormalization InstanceNormalization LpPool LRN MaxPool ReorgYolo
    SpaceToDepth""".split()
)
# These keep the order of the elements, so it is enough that their result divides among the items.
_RESHAPING = frozenset({"Flatten", "Reshape"})
_ALONG_AXIS = frozenset(
    """ArgMax ArgMin Concat Gather Hardmax LayerNormalization LogSoftmax LpNormalization
    RMSNormalization Softmax Split TopK""".split()
)
# The position of `axes` as an operand, or 9 for none. Without `axes`, they work on every axis.
_ALONG_AXES = {"MVN": 9, "NormalizeL2": 9, "Slice": 3, "Squeeze": 1, "Unsqueeze": 1}
_MIXES_ITEMS = "works across the items"


def why_items_mix(graph: Graph, op: Op, batched: Sequence[bool]) -> str | None:
    """Why the op cannot run on one batch item at a time, or None if it can.

    The reason is a clause to follow the op's name. `batched` has a flag for each operand.
    """
    kind = standard_kind(op)
    shapes = [None if value is None else graph.value(value).shape for value in op.inputs]
    result = graph.value(op.outputs[0]).shape if op.outputs and op.outputs[0] else None
    if kind == "DetectionOutput":
        shared_priors = batched[2] or (shapes[2] or ())[:1] == (1,)
        return None if all([*batched[:2], *batched[3:], shared_priors]) else _MIXES_ITEMS
    if not result or any(b and not shape for b, shape in zip(batched, shapes, strict=True)):
        return "has a shape that is unknown, or has no axis for the items"
    if kind in _ELEMENTWISE or (kind == "MatMul" and len(shapes[1] or ()) > 2):
        for is_batched, shape, value in zip(batched, shapes, op.inputs, strict=True):
            if value is not None and shape is None:
                return "has an operand of unknown shape"
            rows = shape[0] if shape and len(shape) == len(result) else 1
            if rows != (result[0] if is_batched else 1):
                return "has an operand that differs from item to item, or is spread over them"
        return None
    if not (all(batched) if kind == "Concat" else batched[0] and not any(batched[1:])):
        return "takes the batch in an operand that it does not process row by row"
    try:
        infer_op(graph, op, graph.types(op.operands), small_constants(graph, op))
        independent = _is_item_independent(graph, op, kind, len(shapes[0] or ()), len(result))
    except InferenceError:
        return "does not accept its operands"
    except NotConstant:
        return "has axes, sizes or the like that are only known at run time"
    if independent is None:
        return "is not known to process the items independently"
    return None if independent else _MIXES_ITEMS


def find_sizes_operand(graph: Graph, op: Op) -> int | None:
    """The position of the constant operand that gives a Reshape's or Resize's result shape.

    Its first element counts all items. None if the op has no such operand.
    """
    position = {"Reshape": 1, "Resize": 3}.get(op.qualified_kind, len(op.inputs))
    tensor = graph.constant(op.inputs[position]) if position < len(op.inputs) else None
    return position if tensor and tensor.size and not op.attr("axes") else None


def _is_item_independent(graph: Graph, op: Op, kind: str, rank: int, out_rank: int) -> bool | None:
    """Whether an op with one of the kinds known here keeps batch items independent, or else None.

    Raises NotConstant if that depends on an operand that is not constant.
    """
    if kind in _PER_ROW:  # further results are indices into the whole, or statistics of it
        return not op.attr("training_mode") and not any(map(graph.is_used, op.outputs[1:]))
    if kind in _RESHAPING:
        return kind == "Flatten" or attr_or_operand(graph, op, "shape", 1) is not None
    if kind in _ALONG_AXIS or kind == "RegionYolo":
        return bool(effective_attribute(graph, op, "axis") % rank)
    if kind in _ALONG_AXES or kind.startswith("Reduce"):
        axes = attr_or_operand(graph, op, "axes", _ALONG_AXES.get(kind, 1))
        return bool(axes and all(axis % max(rank, out_rank) for axis in axes))
    match kind:
        case "Transpose":
            return bool(op.attr("perm", (rank - 1,))[0] == 0)
        case "MatMul":
            return rank > 1 and graph.value(op.inputs[1]).shape is not None
        case "Gemm":
            bias = graph.value(op.inputs[2]).shape if op.inputs[2:] and op.inputs[2] else ()
            return not op.attr("transA") and bias is not None and bias[:-1] in ((), (1,))
        case "Pad":
            pads, axes = (
                attr_or_operand(graph, op, "pads", 1) or [],
                attr_or_operand(graph, op, "axes", 3),
            )
            return all(a % rank for a in axes) if axes else not any(pads[::rank])
        case "Tile" | "Resize" | "Upsample":
            for position in range(1, len(op.inputs)):
                attr_or_operand(graph, op, "", position)  # raises NotConstant
            if op.attr("axes"):
                return all(axis % rank for axis in op.attr("axes"))
            x, y = (graph.value(values[0]).shape or () for values in (op.inputs, op.outputs))
            stretches = op.attr("keep_aspect_ratio_policy", "stretch") == "stretch"
            crops = op.attr("coordinate_transformation_mode") == "tf_crop_and_resize"
            return x[0] == y[0] and stretches and not crops
    return None
