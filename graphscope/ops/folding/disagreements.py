"""Cases where runtimes disagree with each other or with ONNX, so folding would pick a side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from graphscope.ir.records import Op
from graphscope.ir.types import Array, Type

_ORDERING = ("ArgMax", "ArgMin", "MaxPool", "ReduceMax", "ReduceMin", "TopK")


def runtime_disagreement(op: Op, data: Mapping[int, Array], results: Sequence[Type]) -> str | None:
    """What runtimes disagree on when they run this op, or None if nothing is known.

    `data` holds the operands, by position.
    """
    dtypes = {str(type_.dtype) for type_ in results}
    if op.kind in ("Cast", "CastLike") and 0 in data:
        if "string" in dtypes or data[0].dtype == object:
            return "how they convert between numbers and strings"
        if dtypes & {"int2", "int4", "uint2", "uint4"} and "float" in data[0].dtype.name:
            return "how they round to integers of under a byte"
    if op.kind == "Dropout" and any(value is not None for value in op.outputs[1:]):
        return "the mask of a Dropout outside training"
    if op.kind in _ORDERING and 0 in data and data[0].dtype.kind == "f" and np.isnan(data[0]).any():
        return "how they order NaN"
    if op.kind == "Slice" and is_backward_slice_to_max(data):
        return "a backward Slice that ends at the largest integer"
    return None


def is_backward_slice_to_max(data: Mapping[int, Array]) -> bool:
    """Whether a Slice's operands have a negative step that ends at the largest integer.

    ONNX says that this takes nothing, and ONNX Runtime takes everything.
    """
    if 2 not in data or 4 not in data:
        return False
    pairs = zip(data[2].ravel().tolist(), data[4].ravel().tolist(), strict=False)
    return any(step < 0 and end in (2**31 - 1, 2**63 - 1) for end, step in pairs)
