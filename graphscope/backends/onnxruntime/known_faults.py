"""The ops that ONNX Runtime's CPU kernels are known to get wrong, and a way round one of them."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import numpy as np

from graphscope.backends.onnxruntime.session import open_session
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.types import Array
from graphscope.rewrite.editor import Editor

_WINDOWED = ("AveragePool", "Conv", "ConvInteger", "LpPool", "MaxPool", "QLinearConv")
# The positions of the weights and of their zero point.
_INTEGER_PRODUCTS = {
    "ConvInteger": (1, 3),
    "DynamicQuantizeMatMul": (1, 3),
    "MatMulInteger": (1, 3),
    "MatMulIntegerToFloat": (1, 5),
    "QGemm": (3, 5),
    "QLinearConv": (3, 5),
    "QLinearMatMul": (3, 5),
}
_SATURATION_PROBE = """<ir_version: 8, opset_import: ["" : 17]>
probe (uint8[4,64] x, int8[64,16] w) => (int32[4,16] y) { y = MatMulInteger(x, w) }"""


def known_fault(graph: Graph, op: Op) -> str | None:
    """Say what ONNX Runtime would get wrong about this op, or return None if nothing is known."""
    is_dilated = op.qualified_kind in _WINDOWED and max(op.attr("dilations") or [1]) > 1
    if is_dilated and str(op.attr("auto_pad")).startswith("SAME"):
        if "Conv" in op.kind:  # it loads, and fails only when run
            return f"onnxruntime has no dilated {op.kind} with SAME padding"
        return f"onnxruntime ignores the dilations of a {op.kind} with SAME padding"
    if op.qualified_kind == "Resize" and _is_wrongly_copied(graph, op):
        return "onnxruntime copies along an axis that a Resize leaves at its size"
    return None


def _is_wrongly_copied(graph: Graph, op: Op) -> bool:
    """Whether a Resize is known to keep a size while it scales or crops along that axis."""
    before, after = graph.value(op.inputs[0]).shape, graph.value(op.outputs[0]).shape
    if before is None or after is None or len(op.inputs) < 3:
        return False
    axes = list(op.attr("axes") or range(len(before)))
    kept = [isinstance(before[axis], int) and before[axis] == after[axis] for axis in axes]
    roi, scales = (graph.constant(v) if v is not None else None for v in op.inputs[1:3])
    if op.attr("coordinate_transformation_mode") == "tf_crop_and_resize":
        if roi and roi.size == 2 * len(axes):
            starts, ends = roi.array().reshape(2, -1)
            return bool(((starts != 0) | (ends != 1))[kept].any())
    return bool(scales and scales.size == len(axes) and all(kept) and (scales.array() != 1).any())


@cache
def saturates_int8() -> bool:
    """Whether sums of uint8 × int8 products saturate at 16 bits, as on x86 without VNNI."""
    import onnx.parser

    session = open_session(
        onnx.parser.parse_model(_SATURATION_PROBE).SerializeToString(), threads=1
    )
    feeds = {"x": np.full((4, 64), 255, np.uint8), "w": np.full((64, 16), 127, np.int8)}
    return bool((session.run(None, feeds)[0] != 64 * 255 * 127).any())


def would_saturate(graph: Graph, op: Op) -> bool:
    """Whether the op multiplies uint8 by constant int8 weights, on a CPU where that saturates."""
    if op.kind not in _INTEGER_PRODUCTS or graph.value(op.inputs[0]).dtype == "int8":
        return False
    values = [op.inputs[n] for n in _INTEGER_PRODUCTS[op.kind] if n < len(op.inputs)]
    tensors = [graph.constant(value) for value in values if value is not None]
    return all(each and each.dtype == "int8" for each in tensors) and saturates_int8()


def avoid_saturation(graph: Graph) -> None:
    """Give each product that would saturate the same weights as uint8, whose kernel is exact."""
    ops = [op for op in graph.ops() if would_saturate(graph, op)]
    editor = Editor(graph, lambda step: None) if ops else None
    for op in ops:
        assert editor is not None
        positions = _INTEGER_PRODUCTS[op.kind]
        inputs = [*op.inputs, *[None] * (max(positions) + 1 - len(op.inputs))]
        with editor.step("unsigned-weights", op):
            for position in positions:
                tensor = inputs[position] and graph.constant(inputs[position])
                shifted = _as_unsigned(tensor.array() if tensor else np.zeros((), np.int8))
                inputs[position] = editor.builder(op).const(shifted).id
            editor.mutator.put(replace(op, inputs=tuple(inputs)))


def _as_unsigned(array: Array) -> Array:
    """Add 128 to int8 numbers, and return them as uint8."""
    return np.asarray(array.view(np.uint8) ^ np.uint8(128))
