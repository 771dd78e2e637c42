"""Decides which ops OpenVINO is trusted with. It loads many more, and gets some of those wrong."""

from __future__ import annotations

from collections.abc import Mapping

from graphscope.base.errors import WeightsError
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Array, Shape, static_shape
from graphscope.ops.folding.disagreements import is_backward_slice_to_max
from graphscope.ops.own import is_graphscope_op, standard_kind

_REDUCTIONS = """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSum
ReduceSumSquare""".split()
# The operands, by position, that act as attributes and so must be constant.
_PARAM_POSITIONS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(_REDUCTIONS, (1,)),
    **dict.fromkeys(
        "CumSum Expand Gather Reshape Split Squeeze Tile Trilu Unsqueeze".split(), (1,)
    ),
    "Pad": (1, 3),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
}
# Left out for being wrong: LpNormalization near zero, LpPool when dilated, and ReduceMax,
# ReduceMin and ThresholdedRelu at infinity, which is what an attention mask holds.
KINDS = frozenset(_PARAM_POSITIONS) | frozenset(
    """Abs Acos Acosh Add And Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Celu
    Clip Concat Conv ConvTranspose Cos Cosh DepthToSpace Div Einsum Elu Equal Erf Exp Flatten Floor
    GRU Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual GridSample
    GroupNormalization HardSigmoid HardSwish Identity InstanceNormalization IsInf IsNaN LRN LSTM
    LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax MatMul Max
    MaxPool Mean Min Mish Mul Neg Not Or PRelu Pow RMSNormalization RNN Reciprocal Relu Round Selu
    Sigmoid Sign Sin Sinh Softmax Softplus Softsign SpaceToDepth Sqrt Sub Sum Tan Tanh
    Transpose Where Xor""".split()
)
_MAX_PARAM_SIZE = 1024  # elements
_MAX_FUSED_OPS = 8
_DTYPE_PROBLEMS = {
    **dict.fromkeys(("int64", "uint64", "uint32"), "would compute {} in int32"),
    **dict.fromkeys(("float64", "float16", "bfloat16"), "would compute {} in float32"),
    **dict.fromkeys(("int32", "int16", "uint16", "int8", "uint8"), "is not exact on {}"),
}
_CAST_SOURCES = ("int8", "uint8", "int32")
_PLAIN_CELL = dict.fromkeys(("activation_alpha", "activation_beta", "clip"))
# Attributes that it ignores or misreads, each with the one value that is safe to give.
_SAFE_ATTRIBUTES: dict[str, Mapping[str, object]] = {
    **dict.fromkeys(_REDUCTIONS, {"noop_with_empty_axes": 0}),
    "ConvTranspose": {"auto_pad": "NOTSET", "output_shape": None},
    "GRU": _PLAIN_CELL,
    "LSTM": {**_PLAIN_CELL, "input_forget": 0},
    "RNN": _PLAIN_CELL,
    "Resize": {
        "antialias": 0,
        "axes": None,
        "exclude_outside": 0,
        "keep_aspect_ratio_policy": "stretch",
    },
    "SpaceToDepth": {"mode": "DCR"},
}
_ACTIVATIONS = {"GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh"), "RNN": ("Tanh",)}
_ARITHMETIC = frozenset("Add Clip Div Log Max Min Mul PRelu Pow Reciprocal Sqrt Sub".split())


def constant_params(graph: Graph, op: Op) -> dict[int, Array]:
    """Return the small constant operands that act as attributes, by position.

    Raises WeightsError if one cannot be read.
    """
    given = (n for n in _PARAM_POSITIONS.get(op.kind, ()) if n < len(op.operands))
    tensors = {n: graph.constant(op.operands[n]) for n in given}
    return {n: t.array() for n, t in tensors.items() if t and t.size <= _MAX_PARAM_SIZE}


def check_limits(graph: Graph, op: Op) -> Refusal | None:
    """Return why OpenVINO is not trusted with an op, or None if it is."""
    from graphscope.ops.expansions import has_expansion

    if not (has_expansion(op.kind) if is_graphscope_op(op) else not op.domain and op.kind in KINDS):
        return Refusal("unsupported-op", f"openvino does not take {standard_kind(op)}")
    try:
        params = constant_params(graph, op)
    except WeightsError:
        return Refusal("does-not-load", f"a constant operand of this {op.kind} cannot be read")
    if refusal := _operand_refusal(graph, op, params):
        return refusal
    fault = _ignored_attribute(op) or _kernel_bug(graph, op, params) or _fusion_bug(graph, op)
    return Refusal("unsupported-attribute", f"openvino {fault}") if fault else None


def _operand_refusal(graph: Graph, op: Op, params: Mapping[int, Array]) -> Refusal | None:
    """Return a refusal if an operand or result has a bad dtype or rank, or should be constant."""
    operands = {n: v for n, v in enumerate(op.operands) if v is not None and n not in params}
    values = [graph.value(v) for v in (*operands.values(), *op.outputs) if v is not None]
    to_float = op.kind == "Cast" and values[-1].dtype == "float32"
    for n, value in enumerate(values):
        exact_cast = to_float and n == 0 and value.dtype in _CAST_SOURCES
        if value.dtype not in ("float32", "bool") and not exact_cast:
            dtype = value.dtype or "a value of unknown type"
            text = _DTYPE_PROBLEMS.get(dtype, "does not take {}").format(dtype)
            return Refusal("unsupported-dtype", f"openvino {text}", dtype=value.dtype)
    for n, data in params.items():
        # It clamps a constant to 32 bits, which leaves the meaning of a Slice's bounds alone.
        bound = op.kind == "Slice" and n in (1, 2)
        if data.dtype == "int64" and not bound and (data != data.astype("int32")).any():
            text = f"openvino would narrow a constant operand of this {op.kind} to int32"
            return Refusal("unsupported-dtype", text, dtype="int64")
    if operands.keys() & _PARAM_POSITIONS.get(op.kind, ()):
        text = f"openvino needs the axes, sizes or indices of {op.kind} to be small constants"
        return Refusal("unsupported-attribute", text)
    if any(value.shape is None for value in values):
        return Refusal("unsupported-rank", "openvino needs to know every rank")
    if any(0 in (value.shape or ()) for value in values):
        return Refusal("unsupported-rank", "openvino does not take empty tensors")
    return None


def _ignored_attribute(op: Op) -> str | None:
    """Name an attribute of the op that OpenVINO ignores or misreads, if it has one."""
    for name, safe in _SAFE_ATTRIBUTES.get(op.kind, {}).items():
        if op.attr(name, safe) != safe:
            return f"gets {name} of {op.kind} wrong"
    return None


def _kernel_bug(graph: Graph, op: Op, params: Mapping[int, Array]) -> str | None:
    """Say what OpenVINO gets wrong about this op by itself, if anything."""
    shapes = {n: _shape(graph, value) for n, value in enumerate(op.operands) if value is not None}
    x = shapes.get(0, ())
    match op.kind:
        case "AveragePool" | "MaxPool":
            if op.attr("auto_pad", "").startswith("SAME") and set(op.attr("dilations", ())) - {1}:
                return f"and onnxruntime pad a dilated {op.kind} differently"
            if op.attr("ceil_mode") and op.attr("count_include_pad"):
                return "gets ceil_mode with count_include_pad wrong"
            if op.attr("ceil_mode") and static_shape(x[2:]) is None:
                return "needs fixed sizes for ceil_mode"
        case "GRU" | "LSTM" | "RNN":
            usual = _ACTIVATIONS[op.kind]
            if tuple(op.attr("activations", usual)) not in (usual, usual * 2):
                return f"gets activations of {op.kind} wrong"
            if 7 in shapes:
                return "ignores the peepholes of LSTM"
            if static_shape(x[-1:]) is None:
                return f"needs a fixed input size for {op.kind}"
        case "Gather" if x:
            size = x[op.attr("axis", 0) % len(x)]
            size = size if isinstance(size, int) else 1
            if ((params[1] < -size) | (params[1] >= size)).any():
                return "would give zeros for an index that is out of range"
        case "LayerNormalization" if not op.domain:
            if any(shapes[n] != x[op.attr("axis", -1) :] for n in (1, 2) if n in shapes):
                return "does not broadcast the scale and bias of LayerNormalization"
        case "LRN":
            if len(x) != 4 or static_shape(x) is None or op.attr("size", 0) % 2 == 0:
                return "takes LRN only with an odd size, on four fixed axes"
        case "MatMul":
            if _widens(shapes.get(1, ())[:-2], x[:-2]) and (
                static_shape(x) is None or not graph.constant(op.operands[0])
            ):
                return "may go wrong when MatMul broadcasts its first operand"
        case "PRelu":
            if _widens(shapes.get(1, ()), x):
                return "does not broadcast the input of PRelu"
        case "Resize":
            scales = params.get(2 if len(op.operands) > 2 else 1)
            for size, scale in zip(x, () if scales is None else scales.tolist(), strict=False):
                if 1 < scale < 2 and (not isinstance(size, int) or int(size * scale) == size):
                    return "and onnxruntime differ on a scale that may leave a size as it is"
        case "Slice":
            if is_backward_slice_to_max(params):
                return "and onnxruntime differ on a backward Slice that ends at the largest integer"
        case "Split" if x and "num_outputs" in op.attrs:
            if not isinstance(x[op.attr("axis", 0) % len(x)], int):
                return "needs a fixed size for num_outputs of Split"
    return None


def _fusion_bug(graph: Graph, op: Op) -> str | None:
    """Say how OpenVINO would wrongly fuse this op with a neighbour, if it might.

    Its optimisations cannot be turned off, but they do not see past an island's boundary.
    """
    if op.kind in _REDUCTIONS and not op.attr("keepdims", 1):
        if any(reader.kind in _ARITHMETIC for reader in graph.readers(op.outputs[0])):
            return "ignores keepdims=0 when it fuses a normalisation"
    if op.kind in _ARITHMETIC and len(op.operands) == 2 and None not in op.operands:
        for x, other in (op.operands, op.operands[::-1]):
            constant = graph.constant(other)
            if constant and (fault := _broadcast_bug(graph, op, x, constant)):
                return fault
    return None


def _broadcast_bug(graph: Graph, op: Op, x: int | None, constant: Tensor) -> str | None:
    """Say how OpenVINO might wrongly broadcast an op's constant when it fuses the op."""
    source, shape = graph.producer(x), _shape(graph, x)
    widens = _widens(constant.shape, shape)
    if constant.size == 1:
        return "drops a broadcast when it fuses an activation" if widens else None
    if (constant.shape[-1] == 1 or static_shape(shape[-1:]) is None) and _follows_matmul(graph, x):
        return f"may fuse this {op.kind} into a MatMul along the wrong axis"
    if op.kind == "Mul" and widens and source.kind in ("Div", "Mul", "RMSNormalization"):
        return "drops a broadcast when it fuses a normalisation with its scale"
    if op.kind == "Mul" and (widens or len(constant.shape) == 1):
        before = {graph.producer(value).kind for value in source.operands if value is not None}
        if source.kind in ("Min", "Neg", "Relu") or "Abs" in before:
            return "may fuse this Mul into a PRelu along the wrong axis"
    return None


def _follows_matmul(graph: Graph, value: int | None) -> bool:
    """Whether a value comes from a MatMul through ops that keep its rank and read nothing else."""
    for _ in range(_MAX_FUSED_OPS):
        source = graph.producer(value)
        if source.kind in ("Einsum", "Gemm", "MatMul"):
            return True
        varying = {v for v in source.operands if v is not None and not graph.constant(v)}
        if len(varying) != 1 or not source.computes or source.kind.startswith("Conv"):
            return False
        shape, value = _shape(graph, value), varying.pop()
        if len(shape) != len(_shape(graph, value)):
            return False
    return False


def _shape(graph: Graph, value: int | None) -> Shape:
    """Return a value's shape, or () if its rank is unknown."""
    return graph.value(value).shape or ()


def _widens(operand: Shape, x: Shape) -> bool:
    """Whether broadcasting with the operand is known to make x larger."""
    pairs = zip(reversed(operand), reversed(x), strict=False)
    return len(operand) > len(x) or any(b == 1 and a != 1 for a, b in pairs)
