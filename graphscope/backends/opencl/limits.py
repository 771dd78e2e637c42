"""Decides which ops the OpenCL kernels can compute, with no need of a driver or of weights."""

from __future__ import annotations

import math

from graphscope.backends.device import host_op_refusal
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ir.types import Shape, static_shape
from graphscope.ops.own import MAP, UNMAP, standard_kind
from graphscope.ops.schema import schema_of

MAX_ELEMENTS = 1 << 30  # indices are 32 bits wide, and a tile may reach past the end
MAX_AXES = 8  # strides are passed as an int8
_MAX_STEP = 1 << 14  # of a stride, a dilation or a pad

ARITHMETIC = ("Add", "Div", "Max", "Min", "Mul", "PRelu", "Sub", "Sum")
VIEWS = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_WINDOW = "auto_pad dilations kernel_shape pads strides"
# Any other attribute is refused, since a later opset may add one that changes the result.
_ATTRIBUTES = {
    **dict.fromkeys(ARITHMETIC, ""),
    **dict.fromkeys("GlobalAveragePool GlobalMaxPool HardSwish Identity".split(), ""),
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh"), ""),
    **dict.fromkeys(("Concat", "Flatten", "Softmax"), "axis"),
    **dict.fromkeys(("Elu", "LeakyRelu"), "alpha"),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), "axes"),
    "AveragePool": f"{_WINDOW} ceil_mode count_include_pad",
    "BatchNormalization": "epsilon momentum spatial training_mode",
    "Clip": "max min",
    "Conv": f"{_WINDOW} group",
    "Gemm": "alpha beta transA transB",
    "HardSigmoid": "alpha beta",
    "MaxPool": f"{_WINDOW} ceil_mode storage_order",
    "Reshape": "allowzero",
    "Transpose": "perm",
}
KINDS = frozenset(_ATTRIBUTES)
HOST_KINDS = frozenset({"DetectionOutput"})
_WINDOWED = ("AveragePool", "Conv", "MaxPool")


def is_view(op: Op) -> bool:
    """Whether an op's result shares its first operand's buffer."""
    return standard_kind(op) in VIEWS or op.is_a(MAP) or op.is_a(UNMAP)


def device_operands(op: Op) -> tuple[int | None, ...]:
    """Return the operands that live on the device. The rest are constants that the host reads."""
    return op.operands[:1] if is_view(op) or op.kind == "Clip" else op.operands


def check(graph: Graph, op: Op) -> Refusal | None:
    """Return why the kernels cannot compute an op, or None if they can."""
    kind = standard_kind(op)
    if kind in HOST_KINDS:
        return host_op_refusal("opencl", op)
    if (kind not in KINDS and not is_view(op)) or schema_of(graph, op) is None:
        return Refusal("unsupported-op", f"opencl has no {kind} kernel")
    if fault := _attribute_problem(graph, op):
        return Refusal("unsupported-attribute", f"opencl {fault}")
    if refusal := _type_refusal(graph, op):
        return refusal
    if op.kind in _WINDOWED and (fault := _window_problem(op, graph.value(op.operands[0]).shape)):
        return Refusal("unsupported-attribute", f"opencl {fault}")
    return None


def _attribute_problem(graph: Graph, op: Op) -> str | None:
    """Say which attribute, extra result or non-constant operand the kernels cannot handle."""
    if unknown := sorted(op.attrs.keys() - _ATTRIBUTES.get(op.kind, "").split()):
        return f"does not know {unknown[0]} of {op.kind}"
    if op.attr("training_mode") or not op.attr("spatial", 1):
        return "takes BatchNormalization only for inference, with one statistic for each channel"
    if any(value is not None for value in op.outputs[1:]):
        return f"gives only the first result of {op.kind}"
    params = op.operands[len(device_operands(op)) :]
    if any(value is not None and graph.constant(value) is None for value in params):
        return f"needs every operand of {op.kind} after the first to be constant"
    return None


def _type_refusal(graph: Graph, op: Op) -> Refusal | None:
    """Return a refusal if an operand or result has an unsupported dtype, size or rank."""
    values = [graph.value(v) for v in (*device_operands(op), *op.outputs) if v is not None]
    for value in values:
        if value.dtype != "float32":
            text = f"opencl takes only float32, not {value.dtype or 'a value of unknown type'}"
            return Refusal("unsupported-dtype", text, dtype=value.dtype)
        if (size := math.prod(static_shape(value.shape) or ())) > MAX_ELEMENTS:
            return Refusal("too-large", f"opencl {too_large(size)}", elements=size)
    ranks = [None if value.shape is None else len(value.shape) for value in values]
    if op.kind in _WINDOWED and ranks[0] != 4:
        return Refusal("unsupported-rank", f"opencl takes {op.kind} only in 2-D, on four axes")
    if op.kind in (*ARITHMETIC, "Transpose") and any(r is None or r > MAX_AXES for r in ranks):
        text = f"opencl takes {op.kind} only on a known number of axes, {MAX_AXES} at most"
        return Refusal("unsupported-rank", text)
    return None


def too_large(elements: int) -> str:
    """Say that a tensor has more elements than the kernels can index."""
    return f"indexes at most {MAX_ELEMENTS:,} elements, not {elements:,}"


def _window_problem(op: Op, x: Shape | None) -> str | None:
    """Say what is unsupported about the strides, dilations or padding of a Conv or pool."""
    for name, count, least in (("strides", 2, 1), ("dilations", 2, 1), ("pads", 4, 0)):
        steps = op.attr(name) or (least,) * count
        if len(steps) != count or not all(least <= step <= _MAX_STEP for step in steps):
            return f"needs {count} {name} from {least} to {_MAX_STEP:,}"
    auto_pad, pads = op.attr("auto_pad") or "NOTSET", op.attr("pads", ())
    if auto_pad not in ("NOTSET", "SAME_LOWER", "SAME_UPPER", "VALID"):
        return f"does not know auto_pad {auto_pad}"
    if auto_pad != "NOTSET" and any(pads):
        return "takes auto_pad or pads, not both"
    if op.kind != "Conv":
        kernel = tuple(op.attr("kernel_shape", ()))
        if len(kernel) != 2 or min(kernel) < 1:
            return "needs a kernel_shape of two positive sizes"
        if any(pad >= size for pad, size in zip(pads, kernel * 2, strict=False)):
            return f"needs the pads of {op.kind} to be smaller than its window"
        strides, dilations = (op.attr(name) or (1, 1) for name in ("strides", "dilations"))
        for n, size in enumerate((x or ())[2:]):
            if auto_pad.startswith("SAME"):
                if dilations[n] > 1 or strides[n] > kernel[n]:
                    return f"and onnxruntime pad this {op.kind} differently, as its window has gaps"
            elif isinstance(size, int) and not op.attr("ceil_mode"):
                if size + sum(pads[n::2]) <= (kernel[n] - 1) * dilations[n]:
                    return f"needs the window of {op.kind} to fit its padded input"
    return None
